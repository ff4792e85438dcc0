"""From input columns to a prediction: the one way, which every protocol decodes to and encodes from."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from statserve.models.model import Model
from statserve.models.predicting import Prediction, PredictOptions, check_options, predict_values
from statserve.numerics.arrays import FLOAT_BYTES, Floats
from statserve.preprocessing.inputs import InputColumns
from statserve.preprocessing.screening import Finding, merged
from statserve.runtime.control import reserve
from statserve.runtime.threads import CORES, blocks, parallel
from statserve.tables.table import Table

BLOCK_BYTES = 2**25  # of working memory, for the rows that one thread predicts at once


def predict(model: Model, columns: InputColumns, options: PredictOptions) -> Prediction:
    """Many rows go a block at a time, so that only the inputs and the outputs need memory for them all."""
    check_options(model, options)
    if (size := columns.n * row_bytes(model)) <= BLOCK_BYTES:
        reserve(size)
        prediction, findings = _predict_block(model, columns, options)
    else:
        reserve(memory_held(columns, n_outputs(model, options)))
        parts = parallel(lambda rows: _predict_block(model, columns.part(rows), options), row_blocks(model, columns.n))
        prediction = _joined([part for part, _ in parts])
        findings = merged(finding for _, in_part in parts for finding in in_part)
    prediction.findings = findings
    prediction.notes += model.screen.notes(findings)
    return prediction


def columns_of(model: Model, table: Table) -> InputColumns:
    reserve(int(table.frame.estimated_size()) + 2 * FLOAT_BYTES * table.frame.height * len(model.schema.inputs))
    return model.schema.columns(table)


def screened_values(model: Model, columns: InputColumns, options: PredictOptions) -> tuple[Floats, list[Finding]]:
    values = model.schema.unchecked_values(columns)
    average = (options.unseen or model.schema.unseen) == "average"
    findings = model.screen.findings(columns, values, average=average, show_levels=options.show_levels)
    if model.redundancy_check:
        findings += model.redundancy_check.findings(values, columns.rows_before)
    return values, findings


def n_outputs(model: Model, options: PredictOptions) -> int:
    """The values in the reply for each row."""
    if options.probabilities:
        return 1 + len(model.schema.classes or ())
    return 3 if options.interval else 1


def row_bytes(model: Model) -> int:
    """The working memory for one row."""
    return FLOAT_BYTES * model.row_size


def row_blocks(model: Model, n: int) -> list[slice]:
    return blocks(n, BLOCK_BYTES // row_bytes(model))


def memory_held(columns: InputColumns, n_outputs: int) -> int:
    """By the rows, as a table and as columns; by the outputs, in parts and joined; and by a block on each core."""
    return 2 * FLOAT_BYTES * columns.n * (len(columns.types) + n_outputs) + CORES * BLOCK_BYTES


def _predict_block(model: Model, columns: InputColumns, options: PredictOptions) -> tuple[Prediction, list[Finding]]:
    values, findings = screened_values(model, columns, options)
    return predict_values(model, values, options, model.schema.exposures(columns), columns.rows_before), findings


def _joined(parts: list[Prediction]) -> Prediction:
    def stacked(arrays: Sequence[Any]) -> Any:
        if isinstance(arrays[0], list):
            return list(chain.from_iterable(arrays))
        return None if arrays[0] is None else np.concatenate(arrays)

    return replace(
        parts[0],
        predictions=stacked([part.predictions for part in parts]),
        lower=stacked([part.lower for part in parts]),
        upper=stacked([part.upper for part in parts]),
        probabilities=stacked([part.probabilities for part in parts]),
    )
