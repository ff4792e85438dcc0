"""Which columns are the features."""

import polars as pl

from statserve.errors import InvalidInput
from statserve.preprocessing.derived import Derivations
from statserve.preprocessing.specs import ColumnSpec
from statserve.tables.table import Table, find, type_of
from statserve.values import Note, listed, quoted


def choose_features(
    table: Table, spec: ColumnSpec, derivations: Derivations, target: str, dividers: list[str]
) -> tuple[list[str], list[Note]]:
    """Those asked for, or else all that can serve. `dividers` are the columns behind `test` and `cv`."""
    excluded = {find(name, derivations.names) for name in spec.exclude}
    if spec.features is not None:
        features = list(dict.fromkeys(find(name, derivations.names) for name in spec.features))
        if target in derivations.behind(features):
            raise InvalidInput(
                "target_as_feature", f"The target {quoted(target)} cannot be a feature, or be used by one."
            )
        used = {*derivations.behind([*features, target, *dividers]), *excluded}
        unused = [name for name in derivations.expressions if name not in used]
        left_out: dict[str | None, list[str]] = {"it is derived but not listed": unused} if unused else {}
    else:
        given = {cells.name: cells for cells in table.frame.get_columns()}
        behind_target, behind_dividers = set(derivations.behind([target])), set(derivations.behind(dividers))
        left_out = {None: []}
        for name in derivations.names:
            if name == target or name in excluded:
                continue
            reason = _unfit(given[name], table) if name in given else None
            if name in behind_dividers:
                reason = "it decides the test rows or the folds"
            if name in behind_target or (name not in given and behind_target.intersection(derivations.behind([name]))):
                reason = "it would give the target away"
            left_out.setdefault(reason, []).append(name)
        features = left_out.pop(None)
    notes = [
        Note(code="left_out", message=f"Not a feature, as {reason}: {listed(names, 100)}. `features` can add it.")
        for reason, names in left_out.items()
    ]
    if not (features := [name for name in features if name not in excluded]):
        reasons = " ".join(note.message for note in notes) or "The dataset needs another column."
        raise InvalidInput("no_features", f"No column is left to predict {quoted(target)} from. {reasons}")
    return features, notes


def _unfit(cells: pl.Series, table: Table) -> str | None:
    kind = type_of(cells.dtype)
    if cells.name in table.identifiers:
        return "it names the rows"
    if cells.name.startswith("true_"):
        return "it holds the population's truth"
    if kind == "date":
        return "it is a date"
    if not cells.count():
        return "it has no values"
    if (
        kind == "category"
        and cells.name not in table.mixed_columns
        and cells.drop_nulls().n_unique() > max(20, len(cells) / 2)
    ):
        return "its text differs in most rows, like an identifier's"
    return None
