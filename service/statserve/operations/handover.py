"""Values on their way between two of our processes. A large one goes by file, many times quicker than by pipe."""

import pickle
from pathlib import Path
from typing import Any

import polars as pl

LARGE = 2**20


def packed(value: Any, scratch: Path) -> bytes | Path:
    pieces = _Pieces()
    _Packer(pieces, scratch).dump(value)
    if sum(memoryview(piece).nbytes for piece in pieces) < LARGE:
        return b"".join(pieces)
    with scratch.open("wb") as file:
        file.writelines(pieces)
    return scratch


def unpacked(package: bytes | Path) -> Any:
    if isinstance(package, bytes):
        return pickle.loads(package)
    with package.open("rb") as file:
        package.unlink()
        return pickle.load(file)


def discard(scratch: Path) -> None:
    for path in (scratch, scratch.with_suffix(".arrows")):
        path.unlink(missing_ok=True)


class _Pieces(list[Any]):
    """Takes a pickle without copying its large parts."""

    write = list.append


class _Packer(pickle.Pickler):
    """Writes a value's one large frame straight to a file of its own: pickling would copy it three times."""

    def __init__(self, pieces: _Pieces, scratch: Path) -> None:
        super().__init__(pieces, protocol=5)
        self._path = scratch.with_suffix(".arrows")

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, pl.DataFrame) or value.estimated_size() < LARGE:
            return NotImplemented
        with self._path.open("xb") as file:
            value.write_ipc_stream(file)
        return pl.read_ipc_stream, (self._path,)
