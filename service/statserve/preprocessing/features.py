"""Which columns are the features."""

from collections import defaultdict
from collections.abc import Mapping

from statserve.errors import InvalidInput
from statserve.expressions.ratios import denominators
from statserve.preprocessing.derived import Derivations
from statserve.preprocessing.specs import ColumnSpec
from statserve.tables.identifiers import are_codes, has_few_repeats, is_identifier, is_mostly_empty
from statserve.tables.table import Table, find
from statserve.values import Note, listed, quoted

NAMES_LISTED = 100


def choose_features(
    table: Table,
    spec: ColumnSpec,
    derivations: Derivations,
    target: str,
    reserved: Mapping[str, str],
    in_terms: list[str],
    *,
    dates: bool = False,
) -> tuple[list[str], list[Note]]:
    """Those asked for, or else all that can serve. `reserved` says why other columns have another use.

    Only a method that stays flat beyond its training range should have `dates` among the defaults.
    """
    excluded = {find(name, derivations.names) for name in spec.exclude}
    if spec.features is None:
        candidates = [name for name in derivations.names if name != target and name not in excluded]
        reasons = _reasons_to_leave_out(candidates, table, derivations, target, reserved, dates=dates)
    else:
        candidates = list(dict.fromkeys(find(name, derivations.names) for name in spec.features))
        used = {*derivations.behind([*candidates, target, *reserved, *in_terms]), *excluded}
        reasons = {name: "it is derived but not listed" for name in derivations.expressions if name not in used}
    features = [name for name in candidates if name not in reasons and name not in excluded]
    notes = _notes({name: reason for name, reason in reasons.items() if name not in in_terms})
    if not (features or in_terms):
        cause = " ".join(note.message for note in notes) or "The dataset needs another column."
        raise InvalidInput("no_features", f"No column is left to predict {quoted(target)} from. {cause}")
    return features, notes


def _reasons_to_leave_out(
    candidates: list[str],
    table: Table,
    derivations: Derivations,
    target: str,
    reserved: Mapping[str, str],
    *,
    dates: bool,
) -> dict[str, str]:
    columns = table.columns
    revealing = _revealing_columns(target, derivations, list(columns))
    behind_reserved = {name: reason for column, reason in reserved.items() for name in derivations.behind([column])}
    reasons = {}
    for name in candidates:
        if revealing.intersection([name] if name in columns else derivations.behind([name])):
            reasons[name] = "it would give the target away"
        elif name in behind_reserved:
            reasons[name] = behind_reserved[name]
        elif name in columns and (reason := _why_unfit(name, table, dates=dates)):
            reasons[name] = reason
    return reasons


def _revealing_columns(target: str, derivations: Derivations, columns: list[str]) -> set[str]:
    """The target and what it is computed from, less a ratio's denominator: an area does not reveal `price / area`."""
    harmless = denominators(target, derivations.expressions, columns)
    behind = derivations.behind([target])
    return {name for name in behind if not (harmless and harmless.issuperset(derivations.sources([name])))}


def _why_unfit(name: str, table: Table, *, dates: bool) -> str | None:
    cells = table.columns[name]
    kind = table.types[name]
    if name in table.identifiers or is_identifier(cells):
        return "it names the rows"
    if name.startswith("true_"):
        return "it holds the population's truth"
    if not cells.count():
        return "it has no values"
    if kind == "date":
        return None if dates else "it is a date, which only the additive model takes by default"
    if name in table.mixed_columns:
        # Otherwise it is a measurement with a mistake in it, which the fit will name.
        if are_codes(cells):
            return "it holds codes that mix letters and numbers"
        return "it is mostly empty, and mixes words and numbers" if is_mostly_empty(cells) else None
    if kind == "category" and has_few_repeats(cells):
        return "its text differs in most rows, like an identifier's"
    return None


def _notes(reasons: dict[str, str]) -> list[Note]:
    columns = defaultdict(list)
    for name, reason in reasons.items():
        columns[reason].append(name)
    remedy = "To use it, list it with the others in `features`."
    return [
        Note(code="left_out", message=f"Not a feature, as {why}: {listed(names, NAMES_LISTED)}. {remedy}")
        for why, names in columns.items()
    ]
