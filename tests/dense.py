"""A slow, obvious Gaussian process, written from the equations, and random problems for it."""

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import invgamma, multivariate_normal, norm, t

import longpkit as lk

FORMULAS = {
    "age": "se(age)",
    "dose": "se(dose)",
    "season": "periodic(season, period=7)",
    "onset": "warped(onset, steepness=0.4, center=1)",
    "group": "binary(group, on='case')",
    "site": "categorical(site)",
    "diet": "zerosum(diet)",
    "id": "categorical(id)",
}
TERMS = [
    *FORMULAS,
    *["age*id", "age*group", "age*site", "age*diet", "onset*id", "season*group", "age*dose"],
    *["group*site", "site*id", "age*group*diet", "season*id", "age*dose*id"],
]


def formula(terms):
    return " + ".join("*".join(FORMULAS[name] for name in term.split("*")) for term in terms)


def random_study(rng, subjects=7):
    """Ragged or shared visits, single visits, gaps, changing labels, and shuffled rows."""
    rows, on_schedule = [], rng.random() < 0.4
    for subject in range(subjects):
        visits = 1 if subject == 2 else 4 if on_schedule else rng.integers(3, 7)
        ages = 6.0 * np.arange(visits) if on_schedule else rng.uniform(0, 30, visits)
        case, onset = subject % 2, rng.uniform(5, 25)
        for age in ages:
            rows.append(
                {
                    "id": f"s{subject}",
                    "age": age,
                    "dose": rng.normal() if rng.random() > 0.15 else np.nan,
                    "season": rng.uniform(0, 20),
                    "onset": age - onset if case else np.nan,
                    "group": "case" if case else "control",
                    "site": rng.choice(["north", "south", "east", None]),
                    "diet": "abc"[(subject + (age > 15)) % 3],
                }
            )
    samples = pd.DataFrame(rows).sample(frac=1, random_state=rng)
    y = 20 + 3 * np.sin(samples["age"] / 6) + 2 * rng.normal(size=len(samples))
    y.iloc[:2] = np.nan
    return lk.Study(samples, pd.DataFrame({"y": y}), subject="id", time="age")


def factor(name, a, b, fitted, lengthscale):
    """One covariate's kernel between the rows of a and of b."""
    x, other = a[name].to_numpy()[:, None], b[name].to_numpy()[None, :]
    present = a[name].notna().to_numpy()[:, None] & b[name].notna().to_numpy()[None, :]
    if name in ("age", "dose"):
        k = np.exp(-(((x - other) / fitted[name].std()) ** 2) / (2 * lengthscale**2))
    elif name == "onset":

        def warp(since):
            return 1 / (1 + np.exp(-0.4 * (since - 1)))

        distance = (warp(x) - warp(other)) / warp(fitted[name]).std()
        k = np.exp(-(distance**2) / (2 * lengthscale**2))
    elif name == "season":
        k = np.exp(-2 * np.sin(np.pi * (x - other) / 7) ** 2 / lengthscale**2)
    elif name == "group":
        k = (x == "case") & (other == "case")
    elif name == "diet":
        k = np.where(x == other, 1, -1 / (fitted[name].nunique() - 1))
    else:
        k = x == other
    return np.where(present, k, 0.0)


class Dense:
    """The model with known hyperparameters, by name."""

    def __init__(self, study, terms, theta, noise=1.0):
        measured = study.targets["y"].notna()
        self.rows, values = study.samples[measured], study.targets["y"][measured]
        self.center, self.scale = values.mean(), values.std()
        self.y = ((values - self.center) / self.scale).to_numpy()
        self.terms, self.theta = terms, theta
        self.K = self.kernel(terms, self.rows, self.rows)
        self.K += theta["noise_variance"] * noise * np.eye(len(self.y))

    def kernel(self, terms, a, b):
        total = np.zeros((len(a), len(b)))
        for term in terms:
            k = self.theta[f"{term}_variance"]
            for name in term.split("*"):
                shared = self.theta.get(f"{term}_lengthscale")
                lengthscale = self.theta.get(f"{term}_{name}_lengthscale", shared)
                k = k * factor(name, a, b, self.rows, lengthscale)
            total += k
        return total

    def log_likelihood(self, keep=slice(None)):
        return multivariate_normal(cov=self.K[keep][:, keep]).logpdf(self.y[keep])

    def folds(self, scheme):
        labels = np.arange(len(self.y)) if scheme == "loo" else self.rows["id"].to_numpy()
        return [labels == label for label in sorted(set(labels))]

    def left_out(self, scheme):
        """Each row's density after a real refit without its fold."""
        density = np.empty(len(self.y))
        for out in self.folds(scheme):
            gain = np.linalg.solve(self.K[~out][:, ~out], self.K[~out][:, out]).T
            variance = np.diag(self.K[out][:, out] - gain @ self.K[~out][:, out])
            density[out] = norm.logpdf(self.y[out], gain @ self.y[~out], np.sqrt(variance))
        return density

    def posterior(self, terms, rows=None):
        """Mean and covariance of a sum of terms, in the target's units."""
        rows = self.rows if rows is None else rows
        cross = self.kernel(terms, rows, self.rows)
        covariance = self.kernel(terms, rows, rows) - cross @ np.linalg.solve(self.K, cross.T)
        return self.scale * cross @ np.linalg.solve(self.K, self.y), self.scale**2 * covariance


def dense_log_factor(dense, terms):
    """Each term's expected variance over the rows, after seeing the data and before."""
    total, centre = 0.0, np.eye(len(dense.y)) - 1 / len(dense.y)
    for term in terms:
        mean, covariance = dense.posterior([term])
        after = (mean @ centre @ mean + np.trace(centre @ covariance)) / dense.scale**2
        total += np.log(after / np.trace(centre @ dense.kernel([term], dense.rows, dense.rows)))
    return total


def random_problem(seed, including=()):
    """A study, some terms, and values for their hyperparameters."""
    rng = np.random.default_rng(seed)
    study = random_study(rng)
    terms = [str(term) for term in rng.choice(TERMS, rng.integers(1, 7), replace=False)]
    terms = list(dict.fromkeys([*including, *terms]))
    names = lk.Model(formula(terms)).parameters
    theta = {name: float(np.exp(rng.normal(-0.6, 1.0))) for name in names}
    return study, terms, theta


def fixed(theta):
    return {name: {"family": "fixed", "value": value} for name, value in theta.items()}


def known_fit(study, terms, theta, **options):
    """The product's fit of LonGP's model, with priors that leave no choice of hyperparameters."""
    return lk.fit(study, "y", formula(terms), priors=fixed(theta), preset="longp", **options)


class Quadrature:
    """`categorical(id)` under LonGP's priors, integrated over a grid of its two parameters."""

    def __init__(self, study):
        dense = Dense(study, ["id"], {"id_variance": 1.0, "noise_variance": 0.0})
        self.y, self.same, self.folds = dense.y, dense.K, dense.folds
        grid = np.meshgrid(np.linspace(-13, 5, 110), np.linspace(-7, 2.5, 110))
        self.logs = np.array(grid).reshape(2, -1)
        self.level, self.noise = np.exp(self.logs)
        self.log_prior = t(4).logpdf(self.level) + invgamma(0.5, scale=0.005).logpdf(self.noise)
        self.log_prior += self.logs.sum(0)

    def _given(self, keep):
        """Each grid point's posterior weight given these rows, and K's eigensystem for them."""
        values, vectors = np.linalg.eigh(self.same[keep][:, keep])
        spectrum = self.level[:, None] * values + self.noise[:, None]
        misfit = (self.y[keep] @ vectors) ** 2 / spectrum + np.log(spectrum)
        return softmax(self.log_prior - misfit.sum(1) / 2), spectrum, vectors

    def log_moments(self):
        """Posterior means and SDs of the log subject variance and the log noise variance."""
        weights = self._given(slice(None))[0]
        mean = self.logs @ weights
        return mean, np.sqrt(self.logs**2 @ weights - mean**2)

    def left_out(self, scheme):
        """Each row's density after the hyperparameters too are refitted without its fold."""
        density = np.empty(len(self.y))
        for out in self.folds(scheme):
            weights, spectrum, vectors = self._given(~out)
            cross = self.same[out][:, ~out] @ vectors
            level, noise = self.level[:, None], self.noise[:, None]
            mean = level * (self.y[~out] @ vectors / spectrum) @ cross.T
            variance = level + noise - level**2 / spectrum @ cross.T**2
            density[out] = np.log(weights @ norm.pdf(self.y[out], mean, np.sqrt(variance)))
        return density
