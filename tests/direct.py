"""The layers below HTTP, called directly."""

import numpy as np
import polars as pl
from hypothesis import strategies as st

from statserve.models.fitting import fit_model
from statserve.models.predicting import PredictOptions
from statserve.models.specs import FitSpec
from statserve.operations.predicting import predict
from statserve.simulation.plan import plan
from statserve.simulation.running import Simulation
from statserve.simulation.specs import SimulationSpec
from statserve.tables.reading import read_table
from statserve.tables.table import ReadOptions, Table

generators = st.integers(0, 2**32).map(np.random.default_rng)


def read(data, expected=None, **options):
    return read_table(data.encode() if isinstance(data, str) else data, ReadOptions(**options), expected)


def frame(X, y=None):
    table = pl.DataFrame({f"x{j + 1}": X[:, j] for j in range(X.shape[1])})
    return table if y is None else table.with_columns(y=pl.Series(y))


def as_table(rows):
    return rows if isinstance(rows, Table) else Table(pl.DataFrame(rows))


def fit(rows, method, target="y", test_rows=None, **spec):
    spec = FitSpec.model_validate({"dataset": "ds_0", "target": target, "method": method, **spec})
    return fit_model("m_0", as_table(rows), spec, None if test_rows is None else as_table(test_rows))


def prediction(model, rows, **options):
    return predict(model, model.schema.columns(as_table(rows)), PredictOptions(**options))


def answer(model, rows, **options):
    """A prediction's fields by name, with whatever training did not see averaged."""
    predicted = prediction(model, rows, unseen="average", **options)
    return {name: getattr(predicted, name) for name in predicted.__slots__}


def scores(model, rows):
    """Predictions, or a classifier's probabilities."""
    classifies = model.schema.classes is not None
    return answer(model, rows, probabilities=classifies)["probabilities" if classifies else "predictions"]


def coefficients(model):
    """The intercept, then the others."""
    return np.array([model.info.intercept, *model.info.coefficients.values()])


def codes(notes):
    return [note.code for note in notes]


def run(work):
    gatherer = work.gatherer()
    for index in range(work.total):
        gatherer.add(index, work.run(index))
    return gatherer.result()


def simulate(table=None, **spec):
    return run(Simulation(plan(SimulationSpec.model_validate(spec), table)))
