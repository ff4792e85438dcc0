"""Whether one model can take another's place behind an alias."""

from collections.abc import Iterator

import numpy as np

from statserve.models.info import ModelInfo
from statserve.numerics.arrays import Floats
from statserve.selection.decisions import cost_matrix
from statserve.values import listed, quoted


def breaking_change(old: ModelInfo, new: ModelInfo) -> str | None:
    """What the new model does that would break the old one's callers, as the rest of "the new model …"."""
    for changes in (_in_columns, _in_meaning, _in_what_it_accepts):
        if change := next(changes(old, new), None):
            return change
    return None


def _in_columns(old: ModelInfo, new: ModelInfo) -> Iterator[str]:
    if added := [name for name, kind in new.inputs.items() if old.inputs.get(name) != kind]:
        yield f"needs the column {listed(added)}, which is new or has another type"
    if dropped := [name for name in old.inputs if name not in new.inputs]:
        yield f"no longer takes the column {listed(dropped)}, so rows sent by position would be refused"
    if list(new.inputs) != list(old.inputs):
        yield f"takes its columns in another order, so tensors would be misread (it was {listed(old.inputs)})"


def _in_meaning(old: ModelInfo, new: ModelInfo) -> Iterator[str]:
    if new.task != old.task:
        yield f"does {new.task}, not {old.task}"
    if new.classes != old.classes:
        yield f"has the classes {listed(new.classes or ())}, not {listed(old.classes or ())}"
    if new.target != old.target:
        yield f"predicts {quoted(new.target)}, not {quoted(old.target)}"
    if _formula(new).replace(" ", "") != _formula(old).replace(" ", ""):
        yield f"takes {quoted(new.target)} to be {quoted(_formula(new))}, not {quoted(_formula(old))}"
    if new.threshold != old.threshold:
        yield f"decides with the threshold {new.threshold}, not {old.threshold}"
    if not np.array_equal(_costs(new), _costs(old)):
        yield "decides by other costs"


def _in_what_it_accepts(old: ModelInfo, new: ModelInfo) -> Iterator[str]:
    if lost_intervals := [method for method in old.interval_methods if method not in new.interval_methods]:
        consequence = ", so no confidence intervals" if lost_intervals == ["t"] else ""
        yield f"gives no {lost_intervals[0]} intervals{consequence}"
    if new.unseen == "average":
        return
    remedy = 'unless it is fitted with "unseen": "average"'
    if old.unseen == "average":
        yield f"would refuse new levels and gaps, {remedy}"
    if refused := [name for name in old.gaps if name not in new.gaps]:
        yield f"would refuse missing values in {listed(refused)}, {remedy}"
    for name, levels in new.levels.items():
        if name in new.open_levels:
            continue
        if name not in old.levels or name in old.open_levels:
            yield f"would refuse new levels of {quoted(name)}, which were welcome, {remedy}"
        elif lost := set(old.levels[name]) - set(levels):
            yield f"would refuse {listed(sorted(lost))} in {quoted(name)}, which its training did not see, {remedy}"


def _formula(model: ModelInfo) -> str:
    steps = [f"{name} = {source}" for name, source in model.target_formula.items()]
    return "; ".join(steps) or "a column as it is"


def _costs(model: ModelInfo) -> Floats:
    costs = model.spec.costs if model.spec else None
    return cost_matrix(costs or {}, model.classes or [])
