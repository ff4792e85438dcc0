"""Rows as a request's body. Frames travel as Arrow."""

import io
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

ARROW = "application/vnd.apache.arrow.stream"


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
    if values.dtype.kind in "biufMm":
        return pl.Series(name, values.astype(f"{values.dtype.kind}8[us]") if values.dtype.kind in "Mm" else values)
    return pl.Series(name, column.astype(object).where(column.notna(), None).tolist(), strict=False)
