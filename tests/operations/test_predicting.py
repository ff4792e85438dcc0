"""Many rows are predicted in blocks, within the memory that was reserved."""

import tracemalloc

import numpy as np
import pytest
from pytest import approx

from statserve.errors import InvalidInput
from statserve.models.predicting import PredictOptions
from statserve.operations import predicting
from statserve.runtime.control import Supervisor, supervised
from tests.direct import as_table, fit, frame, prediction

OLS = {"kind": "ols"}


def trips(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return {"x": x.tolist(), "town": rng.choice(list("abc"), n).tolist(), "y": x + rng.normal(size=n)}


@pytest.fixture
def small_blocks(monkeypatch):
    return lambda: monkeypatch.setattr(predicting, "BLOCK_BYTES", 1000)


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ({}, {"interval": "prediction"}),
        ({"target": "up", "derived": {"up": "y > 0"}, "task": "classification"}, {"probabilities": True}),
    ],
)
def test_blocks_change_neither_predictions_nor_notes(small_blocks, spec, options):
    model = fit(trips(100), OLS, missing="impute", **spec)
    rows = trips(100, seed=1)
    for i in range(3, 100, 12):
        rows["x"][i] = None
        rows["town"][i + 1 if i < 99 else 0] = f"new {i}"
    rows["x"][70] = 50
    whole = prediction(model, rows, unseen="average", **options)
    small_blocks()
    assert len(predicting.row_blocks(model, 100)) > 5
    parted = prediction(model, rows, unseen="average", **options)
    for name in ("predictions", "lower", "upper", "probabilities"):
        assert getattr(parted, name) == approx(getattr(whole, name))
    notes = {note.code: note.message for note in parted.notes}
    assert notes == {note.code: note.message for note in whole.notes}
    assert "'x' (rows 4, 16, 28, 40, 52 and 4 more)" in notes["imputed"]
    assert "'x' (row 71)" in notes["outside_training_range"]
    assert {each.code: each.n_rows for each in parted.findings} == {
        "imputed": 9,
        "unseen_levels": 9,
        "outside_training_range": 1,
    }


@pytest.mark.parametrize(("name", "cell"), [("x", None), ("x", 1e200), ("x", -1.0), ("town", "new")])
def test_a_refusal_in_a_later_block_names_the_row_of_the_request(small_blocks, name, cell):
    model = fit(trips(100), OLS, derived={"root": "sqrt(x)"})
    rows = trips(100)
    rows[name][86] = cell
    small_blocks()
    with pytest.raises(InvalidInput, match="row 87"):
        prediction(model, rows)


class Ledger(Supervisor):
    held = 0
    most_reserved = 0

    def reserve(self, size):
        self.most_reserved = max(self.most_reserved, size)

    def hold(self, size):
        self.held += size


def many_classes():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    return fit(frame(X, [f"c{i % 500}" for i in range(1000)]), {"kind": "knn", "k": 3})


def many_derived_columns():
    derived = {"d0": "x1"} | {f"d{j}": f"d{j - 1} + x2" for j in range(1, 500)}
    X = np.random.default_rng(0).normal(size=(50, 3))
    return fit(frame(X[:, :2], X[:, 2]), OLS, derived=derived, features=["d499"])


@pytest.mark.parametrize("fitted", [many_classes, many_derived_columns])
def test_memory_does_not_grow_with_rows_times_width_and_was_reserved(monkeypatch, fitted):
    """All at once, either would take 20,000 × 500 × 8 bytes = 80 MB, or several times that."""
    monkeypatch.setattr(predicting, "BLOCK_BYTES", 2**22)
    monkeypatch.setattr("statserve.runtime.threads.CORES", 2)
    model = fitted()
    columns = model.schema.columns(as_table(frame(np.random.default_rng(1).normal(size=(20_000, 2)))))
    tracemalloc.start()
    with supervised(ledger := Ledger()):
        predicted = predicting.predict(model, columns, PredictOptions())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(predicted.predictions) == 20_000
    assert peak < min(ledger.held + ledger.most_reserved, 12 * 10**6)


def redundancy_note(model, rows):
    return next((note.message for note in prediction(model, rows).notes if note.code == "broken_redundancy"), None)


@pytest.mark.parametrize(
    ("method", "offset", "unit"),
    [
        *((method, *scale) for method in (OLS, {"kind": "logistic"}) for scale in [(0, 1), (1e4, 1e-3), (0, 1e8)]),
        (OLS | {"degree": 2}, 3, 1),
        (OLS | {"degree": 2}, 1e4, 1e-3),
    ],
    ids=str,
)
def test_a_row_that_breaks_a_redundancy_is_noted_and_no_other(method, offset, unit):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    y = a + noise > 0 if method["kind"] == "logistic" else a + noise
    rows = {"a": (a + offset) * unit, "b": b * unit}
    rows["total"] = rows["a"] + rows["b"]
    model = fit(rows | {"y": y}, method)
    assert redundancy_note(model, rows) is None
    assert redundancy_note(model, {name: cells.astype("f4") for name, cells in rows.items()}) is None
    rows["total"][6] += unit / 2
    assert "'total' (row 7)" in redundancy_note(model, rows)


def test_levels_that_never_met_in_training_are_noted():
    rows = {"shop": list("aaaabb"), "day": list("xxyyxx"), "y": [1, 2, 4, 5, 7, 9]}
    model = fit(rows, OLS, terms=["shop:day"])
    assert redundancy_note(model, rows) is None
    assert "'shop:day' (row 2)" in redundancy_note(model, {"shop": ["b", "b"], "day": ["x", "y"]})


def test_held_out_rows_do_not_widen_the_training_range():
    model = fit({"x": [0, 1, 2, 100], "y": [0, 1, 3, 9]}, OLS, test={"where": "row == 4"})
    assert [note.code for note in prediction(model, {"x": [50]}).notes] == ["outside_training_range"]
