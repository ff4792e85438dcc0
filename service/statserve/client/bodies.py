"""Rows as a request's body. Frames travel as Arrow, unless they are so small that JSON is quicker."""

import io
import json
import os
from collections.abc import Mapping, Sequence
from datetime import date
from math import inf, isnan
from pathlib import Path
from typing import Any, Protocol

ARROW = "application/vnd.apache.arrow.stream"
FEW_CELLS = 1_000


class Frame(Protocol):
    """A pandas or polars frame."""

    @property
    def columns(self) -> Any: ...


Rows = str | os.PathLike[str] | bytes | Frame | Sequence[Mapping[str, Any]] | Mapping[str, Any]


def is_frame(rows: object) -> bool:
    return not isinstance(rows, str | os.PathLike | bytes | Mapping | Sequence)


def body(rows: Rows) -> bytes:
    """Text is a file's path."""
    if isinstance(rows, bytes):
        return rows
    if isinstance(rows, str | os.PathLike):
        return Path(rows).read_bytes()
    if isinstance(rows, Mapping | Sequence):
        return as_json(rows)
    import polars as pl

    frame: Any = rows
    if not isinstance(frame, pl.DataFrame):
        frame = pl.DataFrame([_series(str(name), column) for name, column in frame.items()])
    out = io.BytesIO()
    frame.write_ipc_stream(out)
    return out.getvalue()


def small_frame_as_json(frame: Any) -> bytes | None:
    """None if it is large, or has a value that JSON would change."""
    n_rows, n_columns = frame.shape
    if not 0 < n_rows * n_columns <= FEW_CELLS:
        return None
    rows = frame.to_numpy(dtype=object).tolist() if hasattr(frame, "iloc") else frame.rows()
    if not all(_is_plain(cell) for row in rows for cell in row):
        return None
    data = [[None if type(cell) is float and isnan(cell) else cell for cell in row] for row in rows]
    return as_json({"columns": [str(name) for name in frame.columns], "data": data})


def _is_plain(cell: object) -> bool:
    if type(cell) is float:
        return abs(cell) != inf
    return cell is None or type(cell) in (int, str, bool, date)


def as_json(value: Any) -> bytes:
    """Numpy's numbers and arrays, ranges and dates are welcome too."""
    return json.dumps(value, default=_plain).encode()


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.isoformat() if hasattr(value, "isoformat") else list(value)


def _series(name: str, column: Any) -> Any:
    """Of pandas, without `polars.from_pandas`, which would need pyarrow."""
    import polars as pl

    values = column.to_numpy()
    kind = values.dtype.kind
    if kind in "Mm":  # dates and durations
        return pl.Series(name, values.astype(f"{kind}8[us]"))
    if kind in "biuf":
        return pl.Series(name, values)
    return pl.Series(name, column.astype(object).where(column.notna(), None).tolist(), strict=False)
