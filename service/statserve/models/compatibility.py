"""Whether one model can take another's place behind an alias."""

from statserve.models.model import ModelInfo
from statserve.values import listed, quoted


def breaking_change(old: ModelInfo, new: ModelInfo) -> str | None:
    """What the new model does that would break the old one's callers, as the rest of "the new model …"."""
    if added := [name for name, kind in new.inputs.items() if old.inputs.get(name) != kind]:
        return f"needs the column {listed(added)}, which is new or has another type"
    if new.task != old.task:
        return f"does {new.task}, not {old.task}"
    if new.classes != old.classes:
        return f"has the classes {listed(new.classes or ())}, not {listed(old.classes or ())}"
    if new.target != old.target:
        return f"predicts {quoted(new.target)}, not {quoted(old.target)}"
    if old.imputes and not new.imputes:
        return "would refuse missing values, as it does not impute them"
    for name, levels in new.levels.items():
        if name not in old.levels:
            return f"would refuse new levels of {quoted(name)}, which were welcome"
        if lost := set(old.levels[name]) - set(levels):
            return f"would refuse {listed(sorted(lost))} in {quoted(name)}, which its training did not see"
    if len(new.inputs) == len(old.inputs) and list(new.inputs) != list(old.inputs):
        return f"takes its columns in another order, so tensors would be misread (it was {listed(old.inputs)})"
    return None
