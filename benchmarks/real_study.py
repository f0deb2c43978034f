"""What a finished run of the Liu study found, beside the LonGP paper and lgpr.

longpkit run ../shared/data/liu/analysis.toml -o out
python benchmarks/real_study.py out ../shared/data/liu/lgpr-relevances.csv
"""

from pathlib import Path

import pandas as pd
import typer

import longpkit as lk

PAPER_FINDINGS = {"Q7LGC8": "group", "P07602": "seroAge", "Q14982": "seroAge"}
# The terms that lgpr's model has, by the terms of ours that stand for them.
COUNTERPARTS = {
    "age": ["age"],
    "age*id": ["id", "age*id"],
    "seroAge": ["seroAge"],
    "group": ["group"],
    "age*gender": ["age*gender"],
    "noise": ["noise"],
}


def main(folder: Path, relevances: Path) -> None:
    run = lk.open_run(folder)
    table = run.table
    print(table["status"].value_counts(), table["convergence"].value_counts(), sep="\n")
    print(f"Bulk ESS under 400: {(table['ess'] < 400).sum()}; least {table['ess'].min():.0f}")
    counts = {
        name: {
            "selected": table[f"selected_{name}"].sum(),
            "p ≤ 0.01": (table[f"p_{name}"] <= 0.01).sum(),
            "q ≤ 0.1": (table[f"q_{name}"] <= 0.1).sum(),
            "q ≤ 0.05": (table[f"q_{name}"] <= 0.05).sum(),
        }
        for name in run.covariates
    }
    print(pd.DataFrame(counts).T)
    for target, name in PAPER_FINDINGS.items():
        print(target, table.loc[target, [f"{k}_{name}" for k in ("selected", "p", "q")]].to_dict())

    kept = [table[f"selected_{n}"][table[f"q_{n}"] <= 0.1].mean() for n in run.covariates]
    print("Share of hits at q ≤ 0.1 that are in their model:", kept)
    print(run.screen.factor_table.head(), run.screen.noisy_samples, sep="\n")

    shares, theirs = run.dataset["variance_explained"].to_pandas(), pd.read_csv(relevances)
    agreement = {}
    for term, ours in COUNTERPARTS.items():
        own = pd.Series(shares.reindex(columns=ours).sum(axis=1).to_numpy())
        modelled = own > 0
        agreement[term] = {
            "correlation": own.corr(theirs[term]),
            "modelled": modelled.sum(),
            "correlation there": own[modelled].corr(theirs[term]),
            "mean, longpkit": own.mean(),
            "mean, lgpr": theirs[term].mean(),
        }
    print(pd.DataFrame(agreement).T.round(3).to_string())


if __name__ == "__main__":
    typer.run(main)
