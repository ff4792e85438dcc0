"""Rows with numbers, categories, weights, exposures, groups and a target of every family."""

import numpy as np
import polars as pl

FEATURES = ["a", "b", "colour", "shop"]
FORMULA = " + ".join(FEATURES)


def sales(n=400, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=n)
    b = a / 2 + rng.normal(size=n)
    colour, shop, group = rng.integers(3, size=n), rng.integers(5, size=n), rng.integers(25, size=n)
    years = rng.uniform(0.5, 3, n)
    linear = 0.5 * a - 0.3 * b + 0.4 * (colour == 1) + 0.1 * shop
    mean = years * np.exp(linear)
    return pl.DataFrame(
        {
            "a": a,
            "b": 1e3 * b + 1e5,
            "colour": np.array(["blue", "green", "red"])[colour],
            "shop": np.array(list("pqrst"))[shop],
            "w": rng.integers(1, 4, n),
            "years": years,
            "group": group,
            "gaussian": linear + rng.normal(size=n),
            "poisson": rng.poisson(mean),
            "gamma": rng.gamma(3, mean / 3),
            "tweedie": rng.gamma(rng.poisson(mean), 0.7),
            "binomial": linear + rng.logistic(size=n) > 0.5,
            "multinomial": np.array(list("xyz"))[np.digitize(linear + rng.logistic(size=n), [0, 1])],
        }
    )


def family_spec(family):
    """The fields of a fit whose target is the column of that name."""
    spec = {"target": family, "features": FEATURES}
    return spec | ({"family": family, "exposure": "years"} if family in ("poisson", "gamma", "tweedie") else {})


def column(model, name):
    return np.array([getattr(term, name) for term in model.summary.terms], dtype=float)


def by_name(model, series, name):
    """A figure of each term, beside statsmodels' own."""
    names = [term.term.replace("(intercept)", "Intercept").replace("[", "[T.") for term in model.summary.terms]
    return column(model, name), series[names].to_numpy()
