"""Intervals cover fresh rows as often as they say, overall and in each subgroup."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from statserve.errors import InvalidInput
from statserve.models import archive
from tests.direct import answer, fit

OLS, RIDGE, KNN = {"kind": "ols"}, {"kind": "ridge", "lambda": 1}, {"kind": "knn", "k": 30}


def draw(world, rng, n):
    """Rows, and the subgroups in which coverage must hold."""
    x, z, hour = rng.uniform(size=n), rng.normal(size=n), rng.integers(24, size=n)
    shop, noise = rng.choice(["kiosk", "store", "mall"], n, p=[0.5, 0.35, 0.15]), rng.normal(size=n)
    rush = np.isin(hour, (8, 17, 18))
    y = {
        "even": 5 * x + z + noise,
        "skewed": 5 * x + z + rng.exponential(size=n),
        "fanning": 10 * x + (0.2 + 3 * x**2) * noise,
        "by level": 5 * x + noise * np.where(shop == "mall", 4, 1),
        "rush hour": 5 * x + rush * 8 + noise * np.where(rush, 3, 1),
        "prices": np.exp(3 * x + noise / 3),
    }[world]
    rows = pl.DataFrame({"x": x, "z": z, "hour": hour, "shop": shop, "y": y})
    return rows, [x < 0.15, x > 0.85, shop == "mall", shop == "kiosk", rush, ~rush]


def misses(model, rows, level=0.9):
    reply, y = answer(model, rows, interval="prediction", level=level), rows["y"].to_numpy()
    return y < reply["lower"], y > reply["upper"]


@pytest.mark.parametrize("method", [OLS, RIDGE, KNN], ids=str)
@pytest.mark.parametrize("world", ["even", "skewed", "fanning", "by level", "rush hour", "prices"])
def test_coverage_holds_in_every_subgroup_and_in_each_tail(world, method):
    rng, tails, subgroups = np.random.default_rng(0), [], []
    for _ in range(3):
        model = archive.load(archive.dump(fit(draw(world, rng, 2500)[0], method)))
        fresh, groups = draw(world, rng, 3000)
        below, above = misses(model, fresh)
        tails.append([below.mean(), above.mean()])
        subgroups.append([1 - (below | above)[group].mean() for group in groups])
    assert np.mean(tails, axis=0) == approx([0.05, 0.05], abs=0.012)
    assert np.mean(subgroups, axis=0) == approx([0.9] * 6, abs=0.06)


@pytest.mark.parametrize("n", [30, 150])
def test_a_learned_spread_costs_no_coverage_on_few_rows(n):
    rng = np.random.default_rng(0)
    missed = [
        np.logical_or(*misses(fit(draw("fanning", rng, n)[0], RIDGE), draw("fanning", rng, 200)[0])) for _ in range(80)
    ]
    assert 0.89 < 1 - np.mean(missed) < 0.93


@pytest.mark.parametrize(
    ("world", "n", "methods"),
    [
        ("even", 3000, ["t", "conformal"]),
        ("fanning", 499, ["t", "conformal"]),
        ("fanning", 500, ["conformal", "t"]),
        ("skewed", 1000, ["conformal", "t"]),
    ],
)
def test_least_squares_keeps_t_intervals_unless_many_rows_clearly_break_them(world, n, methods):
    for seed in range(8):
        assert fit(draw(world, np.random.default_rng(seed), n)[0], OLS).info.interval_methods == methods


@pytest.mark.parametrize("method", [OLS, RIDGE], ids=str)
def test_a_log_target_s_intervals_are_in_its_own_units(method):
    rng = np.random.default_rng(0)
    model, (fresh, groups) = fit(draw("prices", rng, 3000)[0], method, transform="log"), draw("prices", rng, 6000)
    missed = np.logical_or(*misses(model, fresh))
    assert [missed[group].mean() for group in groups] == approx([0.1] * 6, abs=0.03)


def test_a_level_that_the_residuals_cannot_support_is_refused():
    rows = draw("even", np.random.default_rng(0), 40)[0]
    with pytest.raises(InvalidInput, match=r"at most 0\.97561"):
        answer(fit(rows, RIDGE), rows, interval="prediction", level=0.99)
