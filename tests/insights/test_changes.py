"""The tests behind drift, apart from any model."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

from statserve.insights.changes import column_changes, kuiper_p, level_test
from statserve.models.input_profile import InputProfile
from statserve.preprocessing.inputs import InputColumns


def inputs(table):
    cells = {cells.name: cells for cells in pl.DataFrame(table, nan_to_null=True)}
    types = {name: "category" if column.dtype == pl.String else "number" for name, column in cells.items()}
    return InputColumns.of_cells(cells, types, len(next(iter(cells.values()))))


def changes(before, now):
    return {row.column: row for row in column_changes(InputProfile.of(inputs(before)), inputs(now), {})}


def awkward(rng, n):
    return {
        "normal": rng.normal(size=n),
        "heavy": rng.standard_cauchy(n),
        "mostly zero": rng.poisson(0.1, n) * 0.1,
        "constant": np.full(n, 7.3),
        "gappy": np.where(rng.random(n) < 0.8, np.nan, rng.random(n)),
        "town": rng.choice(["north", "south", "east"], n, p=[0.6, 0.38, 0.02]),
        "name": rng.zipf(1.3, n).astype(str),
    }


@pytest.mark.parametrize(("n_before", "n_now"), [(30, 30), (2000, 1), (2000, 25), (40, 2000), (400, 400)])
def test_chance_alone_seldom_raises_an_alarm(n_before, n_now):
    rng = np.random.default_rng(0)
    calls = [changes(awkward(rng, n_before), awkward(rng, n_now)) for _ in range(100)]
    assert sum(any(row.drifted for row in rows.values()) for rows in calls) <= 3


@pytest.mark.parametrize(
    ("column", "damage"),
    [
        ("normal", lambda x, rng: x + 0.6),
        ("normal", lambda x, rng: 1.6 * x),
        ("normal", lambda x, rng: np.where(rng.random(len(x)) < 0.03, -999, x)),
        ("normal", lambda x, rng: np.where(rng.random(len(x)) < 0.1, np.nan, x)),
        ("normal", lambda x, rng: x * np.nan),
        ("constant", lambda x, rng: x + 1),
        ("gappy", lambda x, rng: np.nan_to_num(x, nan=0)),
        ("town", lambda x, rng: rng.choice(["north", "south"], len(x), p=[0.3, 0.7])),
        ("town", lambda x, rng: np.where(rng.random(len(x)) < 0.04, "North", x)),
    ],
)
def test_a_damaged_column_is_named_alone(column, damage):
    rng = np.random.default_rng(1)
    before, now = awkward(rng, 2000), awkward(rng, 800)
    now[column] = damage(now[column], rng)
    assert [name for name, row in changes(before, now).items() if row.drifted] == [column]


def test_a_sure_but_slight_change_does_not_matter_and_nor_does_single_precision():
    rng = np.random.default_rng(2)
    before, now = awkward(rng, 30_000), awkward(rng, 30_000)
    now |= {"normal": now["normal"] + 0.15} | {name: now[name].astype("f4") for name in ("mostly zero", "constant")}
    rows = changes(before, now)
    assert rows["normal"].p_value < 1e-6
    assert not any(row.drifted for row in rows.values())


def test_the_figures_follow_their_definitions():
    rng = np.random.default_rng(3)
    x, shifted = rng.normal(size=900), rng.normal(0.3, 1.5, 500)
    one_sided = [stats.ks_2samp(x, shifted, alternative=side, method="asymp").statistic for side in ("less", "greater")]
    assert changes({"x": x}, {"x": shifted})["x"].distance == approx(sum(one_sided), abs=1 / 128)

    town = changes({"town": ["a"] * 50 + ["b"] * 40 + [None] * 10}, {"town": ["a"] * 20 + ["c"] * 30})["town"]
    assert (town.gaps_before, town.gaps_now, town.new_level_share, town.new_levels) == (0.1, 0, 0.6, ["c"])
    assert town.distance == approx(0.6)

    table = np.array([[50.0, 30, 20], [30, 35, 15]])
    assert level_test(*table)[1] == approx(stats.chi2_contingency(table).pvalue)
    # Stephens's critical values of the scaled statistic.
    assert kuiper_p(np.array([1.747, 2.001]) / 1e4, np.full(2, 1e8)) == approx([0.05, 0.01], rel=0.01)
