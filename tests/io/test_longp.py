"""Projects of the original LonGP."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from clean_study import SAMPLES, TARGETS, assert_clean, says
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import longpkit as lk
from longpkit.batch.longp_tables import write_longp_tables
from longpkit.core.gp.model.prior_families import LONGP_PRIORS
from longpkit.core.selection.candidates import Candidates
from longpkit.io.longp.syntax import parse_lines
from longpkit.options import Options

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

WHO = np.repeat(np.arange(6), 4)
X = SAMPLES[["age"]].assign(onset=SAMPLES["age"] - 5 - 2 * WHO, group=WHO % 2, id=WHO + 1)
FILES = {
    "study/out/input.para.txt": """# A comment
inputX=./study/X.txt\tisCol=1
inputY=.\\study\\my Y.txt\tisCol=1
resDir=./study/out
nConVar=2
nBinVar=2
priorFile=./conf/prior.txt
kernelFile=./conf/kernel.txt
varIndex=1 varName=age interaction=1 selected=1 kernelType=1
varIndex=2 varName=onset interaction=1 selected=0 kernelType=2 a=0.25 b=-2 c=40
varIndex=3 varName=group interaction=1 selected=0 kernelType=5  # cases are 1
varIndex=4 varName=id interaction=1 selected=1 kernelType=4
delInterTerms=group*age
discreteCovariateInteraction=1
looCutOff=0.7
scvCutOff=0.9
nBBSample=500
maxRunTime=Inf
""",
    "conf/kernel.txt": """
kernelType=1 kernelName=se kernelFunc=gpcf_sexp() lengthScale_prior=1 magnSigma2_prior=2
kernelType=1 kernelName=se_inter kernelFunc=gpcf_sexp() lengthScale_prior=3 magnSigma2_prior=3
kernelType=2 kernelName=ns kernelFunc=gpcf_sexp() lengthScale=0.7 lengthScale_prior=5 magnSigma2_prior=2 a=NaN
kernelType=3 kernelName=co kernelFunc=gpcf_constant() constSigma2_prior=3
kernelType=4 kernelName=ca kernelFunc=gpcf_cat()
kernelType=5 kernelName=bi kernelFunc=gpcf_mask()
kernelType=6 kernelName=lik kernelFunc=lik_gaussian() sigma2_prior=4
""",  # noqa: E501
    "conf/prior.txt": """
priorID=1 priorFunc=prior_loggaussian() mu=0.5 s2=4
priorID=2 priorFunc=prior_sqrtt() mu=0 s2=9 nu=10
priorID=3 priorFunc=prior_gamma() sh=2 is=3
priorID=4 priorFunc=prior_sinvchi2() s2=0.04 nu=2
priorID=5 priorFunc=prior_fixed()
""",
}


@pytest.fixture
def project(save):
    def project(old="", new="", x_in_columns=True, y_in_columns=True):
        paths = []
        for name, text in FILES.items():
            text = text.replace("X.txt\tisCol=1", f"X.txt\tisCol={x_in_columns:d}")
            text = text.replace("Y.txt\tisCol=1", f"Y.txt\tisCol={y_in_columns:d}")
            paths.append(save(text.replace(old, new) if old else text, name))
        for table, name, upright in ((X, "X", x_in_columns), (TARGETS, "my Y", y_in_columns)):
            layout = {"index": not upright, "header": upright, "sep": "\t", "na_rep": "NaN"}
            save(table if upright else table.T, f"study/{name}.txt", **layout)
        return paths[0]

    return project


@pytest.mark.parametrize("x", [True, False])
@pytest.mark.parametrize("y", [True, False])
def test_both_orientations(x, y, project):
    assert_clean(lk.read_study(project(x_in_columns=x, y_in_columns=y)), X)


def test_every_model_setting_is_honoured(project):
    analysis = lk.read_analysis(project())
    options = analysis.select_options()
    flags = {"interact": True, "force": False}
    assert options.pop("covariates") == {
        "age": {"kernel": "se", "interact": True, "force": True},
        "onset": {"kernel": "warped", "steepness": 0.25, "center": -2, **flags},
        "group": {"kernel": "binary", **flags},
        "id": {"kernel": "categorical", "interact": True, "force": True},
    }
    assert options.pop("priors") == {
        "lengthscale": {"family": "log_normal", "mu": 0.5, "sigma": 2},
        "variance": {"family": "sqrt_half_t", "df": 10, "scale": 3},
        "discrete_variance": {"family": "gamma", "shape": 2, "rate": 3},
        "noise_variance": {"family": "scaled_inv_chi2", "df": 2, "scale": 0.04},
        "onset_lengthscale": {"family": "fixed", "value": 0.7},
        "onset*group_lengthscale": {"family": "fixed", "value": 0.7},
    }
    assert options == {
        "preset": "longp",
        "loo_threshold": 0.7,
        "scv_threshold": 0.9,
        "bootstrap_draws": 500,
        "prune_below": 0,
        "barred": ["group*age"],
        "discrete_products": True,
    }
    offer = Candidates(analysis.read_study(), Options(**options | {"discrete_products": False}))
    assert (
        offer.model(analysis.covariates).name == "age + onset + group + id + age*id + onset*group"
    )
    for ignored in ("resDir", "maxRunTime", "_inter", "warp's c"):
        assert says(analysis.ignored, ignored)


def test_a_renamed_project_is_still_found(project):
    folder = project().parents[1]
    moved = folder.rename(folder.with_name("copy"))
    analysis = lk.read_analysis(moved / "out" / "input.para.txt")
    assert_clean(analysis.read_study(), X)
    assert says(analysis.ignored, "inputX", "copy")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("looCutOff=0.7", "looCutOff=system('ls')", "Line 15 of input.para.txt: .* not a number"),
        ("a=0.25 ", "", "Line 10 .*a=NaN is not a number"),
        ("nConVar=2", "nConVar=3", "2 continuous"),
        ("0 kernelType=5", "0 kernelType=9", "kernelType=9"),
        ("varIndex=3", "varIndex=2", "number the covariates"),
        ("group*age", "grup*age", "Did you mean 'group'"),
        ("varName=onset", "varName=onst", "Did you mean 'onset'"),
        ("prior_gamma()", "prior_unif()", r"Line 4 of prior.txt: prior_unif\(\) is not supported"),
        ("sigma2_prior=4", "sigma2_prior=8", "no priorID=8"),
        ("conf/prior.txt", "conf/gone.txt", "gone.txt is not in"),
        ("nBinVar=2", "disp hello", "not a setting"),
    ],
)
def test_mistakes_name_their_line(old, new, message, project):
    with pytest.raises(lk.InputError, match=message):
        lk.read_study(project(old, new))


KEYS = st.text("abcXYZ", min_size=1, max_size=8)
VALUES = st.text("aé09 ./\\()*,-", max_size=10).map(str.strip)


@given(
    st.lists(st.dictionaries(KEYS, VALUES, min_size=1, max_size=4), max_size=4),
    st.sampled_from([" ", "\t", "  \t"]),
    st.sampled_from(["\n", "\r\n", "  # why=this\n\n"]),
)
def test_written_settings_parse_back(lines, gap, end):
    text = end.join(gap.join(f"{key}={value}" for key, value in line.items()) for line in lines)
    assert [line.values for line in parse_lines(text, "a")] == lines


WORDS = sorted({word for text in FILES.values() for word in text.split()})


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(WORDS),
    st.text("a1 .*,=/\\#'(\n\0é", max_size=6) | st.sampled_from(["0", "-1", "1e999", "NaN", "''"]),
    st.booleans(),
)
def test_a_damaged_project_is_read_or_refused_but_never_crashes(project, word, junk, keep_key):
    damaged = word.partition("=")[0] + "=" + junk if keep_key else junk
    with suppress(lk.InputError):
        assert lk.read_analysis(project(word, damaged)).from_longp


def test_the_originals_own_projects(shared_data):
    analysis = lk.read_analysis(shared_data / "longp" / "example" / "input.para.txt")
    study = analysis.read_study()
    assert study.targets.shape == (260, 2)
    assert study.target("y2").iloc[0] == -3.76641754651950
    assert analysis.covariates["diseAge"]["center"] == -5.4
    # The original's template files hold the priors of the preset.
    assert analysis.priors == {role: prior.as_table() for role, prior in LONGP_PRIORS.items()}
    study = lk.read_study(shared_data / "longp" / "test" / "output" / "input.para.txt")
    assert study.samples.shape == (70, 3)


def test_the_originals_tables(project, tmp_path):
    path = project()
    y_file = path.parents[1] / "my Y.txt"
    y_file.write_bytes(y_file.read_bytes().replace(b"P03", b"=P03"))
    analysis, out = lk.read_analysis(path), tmp_path / "out"
    options = {"covariates": {"age": {"kernel": "se", "force": True, "interact": False}}}
    result = lk.select(analysis.read_study(), "=P03", **options)
    for _ in range(2):
        write_longp_tables(out, analysis, [("=P03", result)])

    table = pd.read_excel(out / "finalResult.xlsx")
    assert list(table) == ["targetID", "targetName", "modelName", "convergeFlag", *X]
    assert table.iloc[0].tolist() == [1, "P01", "none", 0, 0, 0, 0, 0]
    assert table.iloc[2].tolist() == [3, "=P03", "model 0 ~ age+id", 2, 1, 0, 0, 1]
    *empty, shares = (out / "varExplained.txt").read_text(encoding="utf-8").splitlines()
    percent = [float(share.rstrip("%")) for share in shares.split("\t")]
    assert empty == ["", ""]
    assert percent == pytest.approx(
        100 * result.fit.variance_explained[["age", "id", "noise"]], abs=0.05
    )
    summary = (out / "Results/3/summary.txt").read_text(encoding="utf-8")
    assert summary == "final variables: age,id\nfinal model: model 0 ~ age+id\n"
    y = TARGETS["P03"].dropna()
    np.testing.assert_allclose(
        np.loadtxt(out / "Results/3/rawData.pred.txt").sum(1), y - y.mean(), atol=1e-4
    )
    spread = np.loadtxt(out / "Results/3/rawData.pred.std.txt")
    np.testing.assert_allclose(spread.T, result.fit.components["sd"], rtol=1e-5)

    (out / "varExplained.txt").write_text("my notes", encoding="utf-8")
    with pytest.raises(lk.InputError, match="varExplained"):
        write_longp_tables(out, analysis, [])
    assert (out / "varExplained.txt").read_text(encoding="utf-8") == "my notes"
