"""Whether rows have moved from the training rows, and what that does to the mean prediction."""

from typing import NamedTuple

import numpy as np

from statserve.insights.attribution import Attribution, attribution_of, output_of, profile_of
from statserve.insights.changes import column_changes
from statserve.insights.results import Drift
from statserve.methods.paths import inverse_link
from statserve.models.input_profile import sampled_rows
from statserve.models.model import Model
from statserve.numerics.arrays import Floats
from statserve.preprocessing.inputs import InputColumns
from statserve.runtime.control import reserve
from statserve.values import Note, counted, defined

FEW_ROWS = 50
COPIES = 6  # of the sampled rows' contributions, on the way to the shifts


class _Predictions(NamedTuple):
    """For the prediction, or each class's probability."""

    mean: Floats
    shifts: dict[str, Floats]  # by input


def drift(model: Model, columns: InputColumns, label: str | None = None) -> Drift:
    """Of more than two classes, it follows the one whose mean probability has moved most, unless `label` names one."""
    profile = profile_of(model)
    classes = model.schema.classes or []
    now = _predictions(model, columns)
    if label is not None:
        output = output_of(model, label)
        k = output if len(classes) > 2 else -1
    elif len(classes) > 2:
        k = int(np.nan_to_num(np.abs(now.mean - profile.mean_scores)).argmax())
    else:
        k = -1
    rows = column_changes(profile.inputs, columns, {name: shift[k] for name, shift in now.shifts.items()})
    message = f"With only {counted(columns.n, 'row')}, only a gross change can be told from chance."
    return Drift(
        model=model.info.id,
        n=columns.n,
        drifted=any(row.drifted for row in rows),
        label=classes[k] if classes else None,
        mean_prediction_before=profile.mean_scores[k],
        mean_prediction_now=defined(now.mean[k]),
        rows=rows,
        notes=[Note(code="few_rows", message=message)] if columns.n < FEW_ROWS else [],
    )


@np.errstate(all="ignore")  # a broken feed may hold anything
def _predictions(model: Model, columns: InputColumns) -> _Predictions:
    """An input's shift is the mean prediction, less what it would be if the input's contributions averaged 0 again."""
    attribution = attribution_of(model)
    schema = model.schema
    width = max(attribution.importance.size, len(columns.types))
    sample = columns.take(sampled_rows(columns.n, width))
    reserve(8 * COPIES * sample.n * (width + schema.row_size) + 8 * sample.n * model.pipeline.preprocessor.p)
    values = schema.values(sample)
    exposures = np.ones(sample.n)
    if schema.exposure is not None:
        exposures = schema.column(schema.exposure, sample)
        exposures = np.where(exposures >= 0, exposures, np.nanmean(exposures))
    weights = exposures / sample.n

    contributions = attribution.contributions(values)
    moves = _by_input(model, attribution, contributions.mean(axis=0))
    mean = weights @ model.pipeline.score(values).values[:, 0]
    if attribution.link == "identity":
        shifts = moves
    elif attribution.link == "log":
        shifts = -mean * np.expm1(-moves)
    else:
        linear = attribution.baseline + contributions.sum(axis=1)
        alternatives = linear[:, np.newaxis] - np.vstack([np.zeros_like(moves[:1]), moves])
        probabilities = inverse_link(alternatives, attribution.link, len(mean)).mean(axis=0)
        shifts = probabilities[0] - probabilities[1:]
    moved = {name for j in {j for group in attribution.groups for j in group} for name in _sources(model)[j]}
    by_input = {name: shift for name, shift in zip(schema.inputs, shifts, strict=True) if name in moved}
    return _Predictions(mean, by_input)


def _by_input(model: Model, attribution: Attribution, means: Floats) -> Floats:
    """A pair's mean contribution, or a derived column's, is shared equally among the inputs behind it."""
    places = {name: i for i, name in enumerate(model.schema.inputs)}
    sources = _sources(model)
    moves = np.zeros((len(places), means.shape[1]))
    for group, mean in zip(attribution.groups, means, strict=True):
        inputs = {places[name] for j in group for name in sources[j]}
        for i in inputs:
            moves[i] += mean / len(inputs)
    return moves


def _sources(model: Model) -> list[list[str]]:
    """The inputs behind each feature."""
    memo = profile_of(model).memo
    if "sources" not in memo:
        memo["sources"] = [model.schema.derivations.sources([feature.source]) for feature in model.schema.features]
    sources: list[list[str]] = memo["sources"]
    return sources
