"""Whether rows have moved from the training rows, and what that does to the mean prediction."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from statserve.insights.attribution import Attribution, attribution_of, output_of, profile_of
from statserve.insights.changes import column_changes
from statserve.insights.results import Drift
from statserve.methods.paths import inverse_link
from statserve.models.input_profile import profiled_rows
from statserve.models.model import Model
from statserve.numerics.arrays import FLOAT_BYTES, Floats
from statserve.preprocessing.inputs import InputColumns
from statserve.runtime.control import reserve
from statserve.values import Note, counted, defined

FEW_ROWS = 50
QUICK_INPUTS = 50
QUICK_VALUES = 50_000
QUICK_LEVELS = 1_000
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
    k = _followed_score(model, label, now.mean - profile.mean_scores)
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


def _followed_score(model: Model, label: str | None, moves: Floats) -> int:
    """Its place among the scores: the last is a number's prediction, or the positive one of two classes."""
    asked = None if label is None else output_of(model, label)
    if len(moves) <= 2:
        return -1
    return int(np.nan_to_num(np.abs(moves)).argmax()) if asked is None else asked


def is_quick(model: Model, columns: InputColumns) -> bool:
    """Whether it takes a millisecond or two. Partial dependence does not, when it is first worked out."""
    profile = profile_of(model)
    n_levels = sum(len(levels.counts) for levels in profile.inputs.categories)
    n_values = columns.numbers.size * len(profile.mean_scores)
    is_small = len(columns.types) <= QUICK_INPUTS and n_values <= QUICK_VALUES and n_levels <= QUICK_LEVELS
    return is_small and profile.background is None


@np.errstate(all="ignore")  # a broken feed may hold anything
def _predictions(model: Model, columns: InputColumns) -> _Predictions:
    """An input's shift is the mean prediction, less what it would be if the input's contributions averaged 0 again."""
    attribution = attribution_of(model)
    schema = model.schema
    width = max(attribution.importance.size, len(columns.types))
    sample = columns.take(profiled_rows(columns.n, width))
    reserve(FLOAT_BYTES * sample.n * (COPIES * (width + schema.row_size) + model.pipeline.preprocessor.p))
    values = schema.values(sample)
    exposures = np.ones(sample.n)
    if schema.exposure is not None:
        exposures = schema.column(schema.exposure, sample)
        exposures = np.where(exposures >= 0, exposures, np.nanmean(exposures))
    weights = exposures / sample.n

    contributions = attribution.contributions(values)
    shares = _shares(model, attribution)
    moves = shares @ contributions.mean(axis=0)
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
    by_input = zip(schema.inputs, shifts, np.diff(shares.indptr) > 0, strict=True)
    return _Predictions(mean, {name: shift for name, shift, contributes in by_input if contributes})


def _shares(model: Model, attribution: Attribution) -> sparse.csr_array:
    """Inputs × groups: a pair's contribution, or a derived column's, is shared equally among the inputs behind it."""
    memo = profile_of(model).memo
    if "shares" not in memo:
        schema = model.schema
        places = {name: i for i, name in enumerate(schema.inputs)}
        shares = sparse.lil_array((len(places), len(attribution.groups)))
        for g, group in enumerate(attribution.groups):
            inputs = schema.derivations.sources([schema.features[j].source for j in group])
            for name in inputs:
                shares[places[name], g] = 1 / len(inputs)
        memo["shares"] = shares.tocsr()
    return memo["shares"]
