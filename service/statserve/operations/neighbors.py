"""The training rows behind a KNN model's predictions."""

from typing import Annotated, TypedDict

import numpy as np
from pydantic import Field

from statserve.errors import InvalidInput
from statserve.models.model import Model
from statserve.models.predicting import PredictOptions
from statserve.numerics.arrays import Floats
from statserve.operations.predicting import memory_held, row_blocks, screened_values
from statserve.preprocessing.inputs import InputColumns
from statserve.preprocessing.screening import merged
from statserve.runtime.control import checkpoint, reserve
from statserve.settings import limits
from statserve.values import Label, Note

_BYTES_PER_VALUE = 24  # as JSON
_HELD_PER_VALUE = 100  # bytes, as Python objects


class Neighbor(TypedDict):
    row: Annotated[int, Field(description="Its `offset` in the training dataset.")]
    distance: float | None
    weight: float | None
    target: Label
    values: dict[str, float]


def neighbors(model: Model, columns: InputColumns, options: PredictOptions) -> tuple[list[list[Neighbor]], list[Note]]:
    """For each row, its neighbours, nearest first."""
    fitted = model.pipeline.path.neighbors
    if fitted is None:
        raise InvalidInput("wrong_method", f"Only a knn model has neighbours, and this is {model.info.method['kind']}.")
    n_neighbors = 0
    lists = []
    findings = []
    for rows in row_blocks(model, columns.n):
        values, in_block = screened_values(model, columns.part(rows), options)
        findings += in_block
        _make_room(model, columns, columns.n * fitted.ks[0])
        for query in model.pipeline.preprocessor.transform(values).dense():
            checkpoint()
            lists.append(_behind(model, query))
            n_neighbors += len(lists[-1])
            if n_neighbors > columns.n * fitted.ks[0]:  # by ties
                _make_room(model, columns, n_neighbors)
    return lists, model.screen.notes(merged(findings))


def _make_room(model: Model, columns: InputColumns, n_neighbors: int) -> None:
    terms = model.pipeline.preprocessor.columns.names
    n_values = n_neighbors * (len(terms) + len(Neighbor.__annotations__) - 1)
    limits().check("max_reply_values", n_values, "values in the reply", "Send fewer rows.")
    text = sum(map(len, terms)) + max(len(str(label)) for label in model.schema.classes or [0])
    size = n_values * _BYTES_PER_VALUE + n_neighbors * text
    limits().check("max_reply_bytes", size, "bytes in the reply", "Send fewer rows.")
    reserve(memory_held(columns, 0) + n_values * _HELD_PER_VALUE + 2 * size)


def _behind(model: Model, query: Floats) -> list[Neighbor]:
    fitted = model.pipeline.path.neighbors
    assert fitted is not None
    assert model.training_rows is not None
    rows, distances, weights = fitted.index.behind(query, fitted.ks[0], by_distance=fitted.by_distance)
    targets = model.labels[fitted.y[rows].astype(np.int64)] if fitted.n_classes else fitted.y[rows]
    if model.pipeline.path.smearing is not None:
        targets = np.exp(targets)
    columns = (model.training_rows[rows].astype(np.int64), distances, weights, targets, fitted.X[rows])
    return [
        Neighbor(
            row=row,
            distance=distance,
            weight=weight,
            target=y,
            values=dict(zip(model.pipeline.preprocessor.columns.names, x, strict=True)),
        )
        for row, distance, weight, y, x in zip(*(column.tolist() for column in columns), strict=True)
    ]
