"""What rows to be predicted hold that training did not: gaps, new levels, and values far out of range."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from statserve.errors import InvalidInput
from statserve.expressions.functions import is_missing
from statserve.numerics.arrays import Floats, Ints, Mask, Matrix, OutIndex, Vector, tight
from statserve.preprocessing.inputs import InputColumns
from statserve.preprocessing.schema import LARGEST, UNSEEN, Feature, InputSchema, check_range
from statserve.values import Note, counted, listed, quoted

RANGE_MARGIN = 0.5  # a value is well outside the training range when it is beyond it by this share of its width
ROUNDING = 1e-9  # relative; by so much a column that was constant may differ
ROWS_NAMED = 5
COLUMNS_NAMED = 12

Code = Literal["imputed", "unseen_levels", "outside_training_range", "broken_redundancy"]


class Rows(NamedTuple):
    """How many, and the first few of them, counted from 1."""

    n: int
    first: list[int]


class Finding(NamedTuple):
    """Something to note about some rows: how many in all, and which for each feature."""

    code: Code
    n_rows: int
    features: dict[str, Rows]

    @classmethod
    def of(cls, code: Code, places: Mapping[str, Ints], rows_before: int) -> Finding:
        """From each feature's places in a part of a request."""
        features = {
            name: Rows(len(rows), [rows_before + i + 1 for i in rows[:ROWS_NAMED].tolist()])
            for name, rows in places.items()
        }
        first, *others = places.values()
        in_any = np.bincount(np.concatenate([first, *others])).nonzero()[0] if others else first
        return cls(code, len(in_any), features)

    def then(self, later: Finding) -> Finding:
        features = dict(self.features)
        for name, rows in later.features.items():
            earlier = features.get(name, Rows(0, []))
            features[name] = Rows(earlier.n + rows.n, (earlier.first + rows.first)[:ROWS_NAMED])
        return Finding(self.code, self.n_rows + later.n_rows, features)

    def notes(self) -> list[Note]:
        if self.code == "unseen_levels":
            return [unseen_note(name, rows.n) for name, rows in self.features.items()]
        return [Note(code=self.code, message=_MESSAGES[self.code].format(_places(self.features)))]


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One for each code, of those in successive parts of a request."""
    by_code: dict[Code, Finding] = {}
    for finding in findings:
        by_code[finding.code] = by_code[finding.code].then(finding) if finding.code in by_code else finding
    return list(by_code.values())


class Screen:
    """Refuses what a model does not accept, and finds what its predictions should note."""

    def __init__(self, schema: InputSchema) -> None:
        self._schema = schema
        self._low, self._high = np.array([_usual_range(feature) for feature in schema.features]).T.copy()
        self._features = {feature.name: feature for feature in schema.features}
        using_row = schema.derivations.using_row(schema.sources)
        message = (
            f"{listed(using_row)} uses `row`, so each prediction depends on its place in the request."
            " Fit the model again, with the position in a column of the table."
        )
        self._standing_notes = [Note(code="depends_on_row", message=message)] if using_row else []

    def findings(self, columns: InputColumns, values: Floats, *, average: bool, show_levels: bool) -> list[Finding]:
        """`average` accepts what training did not see. `show_levels` lets a refusal list the training levels."""
        schema = self._schema
        is_unusual = np.zeros(len(schema.features), dtype=np.int64)
        if not _mark_unusual(values, self._low, self._high, is_unusual):
            if schema.derived:  # which may hide a gap
                self._check_gaps(columns, average=average)
            return []
        check_range(values, schema.names, columns.rows_before)
        places: dict[Code, dict[str, Ints]] = {}
        for j in is_unusual.nonzero()[0].tolist():
            for code, mask in self._unusual_rows(j, columns, values[:, j]).items():
                if len(rows := mask.nonzero()[0]):
                    places.setdefault(code, {})[schema.names[j]] = rows
        if schema.derived or not all(map(schema.accepts_gap, places.get("imputed", ()))):
            self._check_gaps(columns, average=average)
        if not average:
            self._check_levels(columns, places.get("unseen_levels", {}), show_levels=show_levels)
        return [Finding.of(code, features, columns.rows_before) for code, features in places.items()]

    def notes(self, findings: list[Finding]) -> list[Note]:
        notes = self._standing_notes.copy()
        for finding in findings:
            notes += finding.notes()
        return notes

    def _unusual_rows(self, j: int, columns: InputColumns, values: Floats) -> dict[Code, Mask]:
        feature = self._schema.features[j]
        if feature.levels is None:
            is_outside = (values < self._low[j]) | (values > self._high[j])
            return {"imputed": np.isnan(values), "outside_training_range": is_outside}
        is_unseen = values == UNSEEN
        if feature.column is None and None not in columns.texts[feature.name].labels:
            return {"unseen_levels": is_unseen}
        is_gap = is_missing(self._schema.column(feature.source, columns))
        return {"imputed": is_unseen & is_gap, "unseen_levels": is_unseen & ~is_gap}

    def _check_gaps(self, columns: InputColumns, *, average: bool) -> None:
        if average and self._schema.averages_gaps:
            return
        for name, rows in columns.gaps().items():
            if not self._schema.accepts_gap(name):
                raise self._gap_refusal(name, columns.rows_before + int(rows.argmax()))

    def _check_levels(self, columns: InputColumns, new: Mapping[str, Ints], *, show_levels: bool) -> None:
        for name, rows in new.items():
            feature = self._features[name]
            if feature.accepts_new_levels:
                continue
            cell = self._schema.column(feature.source, columns)[rows[0]]
            choices = f"one of {listed(self._schema.levels[name])}" if show_levels else "a level that it saw"
            raise InvalidInput(
                "unseen_level",
                f"Column {quoted(feature.source)}, row {columns.rows_before + rows[0] + 1:,}, has {quoted(cell)}, which"
                f" training did not see. Use {choices}, or set `unseen` to `average`, here or in the fit.",
            )

    def _gap_refusal(self, name: str, row: int) -> InvalidInput:
        if self._schema.averages_gaps:
            remedy = "set `unseen` to `average`, here or in the fit"
        else:
            remedy = "fit the model again with `missing` set to `impute`"
        return InvalidInput(
            "missing_value", f"Column {quoted(name)}, row {row + 1:,}, has no value. Fill it in, or {remedy}."
        )


# No message gives a training value: the predict key may not read those.
_MESSAGES: dict[Code, str] = {
    "imputed": "Missing values took the effect of a gap, or else were filled in from the training rows, in {}.",
    "outside_training_range": "Values lie well outside the training range, so do not trust their predictions: {}.",
    "broken_redundancy": (
        "In training, other columns determined these, so the fit could not tell their effects apart."
        " Here they do not, so do not trust the predictions: {}."
    ),
}


def unseen_note(name: str, rows: int) -> Note:
    message = f"In {counted(rows, 'row')}, {quoted(name)} had a level that training did not see, and took the average."
    return Note(code="unseen_levels", message=message)


def _places(features: dict[str, Rows]) -> str:
    """Such as: 'age' (row 2), 'fare' (rows 1, 3, 4, 7, 9 and 20 more)."""
    places = []
    for name, rows in list(features.items())[:COLUMNS_NAMED]:
        first = ", ".join(map(str, rows.first))
        others = f" and {rows.n - ROWS_NAMED:,} more" if rows.n > ROWS_NAMED else ""
        places.append(f"{quoted(name)} ({'row' if rows.n == 1 else 'rows'} {first}{others})")
    if len(features) > COLUMNS_NAMED:
        places.append(f"and {counted(len(features) - COLUMNS_NAMED, 'other column')}")
    return ", ".join(places)


def _usual_range(feature: Feature) -> tuple[float, float]:
    if feature.levels is not None:
        return UNSEEN + 1, np.inf
    if feature.range is None:
        return -LARGEST, LARGEST
    low, high = feature.range
    margin = RANGE_MARGIN * (high - low) + ROUNDING * abs(high)
    return max(low - margin, -LARGEST), min(high + margin, LARGEST)


@tight
def _mark_unusual(values: Matrix, low: Vector, high: Vector, is_unusual: OutIndex) -> bool:
    """Mark each column that has a gap, or a value beyond its bounds, and say whether any has."""
    for i in range(len(values)):
        for j in range(len(low)):
            is_unusual[j] |= not ((values[i, j] >= low[j]) & (values[i, j] <= high[j]))
    any_unusual = False
    for j in range(len(low)):
        any_unusual |= is_unusual[j] != 0
    return any_unusual
