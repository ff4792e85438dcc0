"""Values on their way between two of our processes. A large one goes by file, many times quicker than by pipe."""

import pickle
from pathlib import Path
from typing import Any

import polars as pl

LARGE_BYTES = 2**20

Package = bytes | Path


def pack(value: Any, scratch: Path) -> Package:
    """Any files are named after `scratch`."""
    pieces = _Pieces()
    _Packer(pieces, scratch).dump(value)
    if sum(memoryview(piece).nbytes for piece in pieces) < LARGE_BYTES:
        return b"".join(pieces)
    with scratch.open("wb") as file:
        file.writelines(pieces)
    return scratch


def unpack(package: Package) -> Any:
    if isinstance(package, bytes):
        return pickle.loads(package)
    with package.open("rb") as file:
        package.unlink()
        return pickle.load(file)


def packed_size(scratch: Path) -> int:
    """Of the files, which is about the memory that unpacking takes."""
    return sum(path.stat().st_size for path in _files(scratch))


def discard(scratch: Path) -> None:
    for path in _files(scratch):
        path.unlink(missing_ok=True)


def _files(scratch: Path) -> list[Path]:
    return list(scratch.parent.glob(f"{scratch.name}*"))


class _Pieces(list[Any]):
    """Takes a pickle without copying its large parts."""

    write = list.append


class _Packer(pickle.Pickler):
    """Writes each large frame straight to a file of its own: pickling would copy it three times."""

    def __init__(self, pieces: _Pieces, scratch: Path) -> None:
        super().__init__(pieces, protocol=5)
        self._scratch = scratch
        self._n_frames = 0

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, pl.DataFrame) or value.estimated_size() < LARGE_BYTES:
            return NotImplemented
        self._n_frames += 1
        path = self._scratch.with_suffix(f".{self._n_frames}.arrows")
        with path.open("wb") as file:
            value.write_ipc_stream(file)
        return pl.read_ipc_stream, (path,)
