"""Getting rows in: from a body, a stored dataset or a population."""

import re
import secrets

from statserve.operations.service import Service
from statserve.runtime.control import checkpoint, hold, reserve
from statserve.simulation.populations import drawn
from statserve.simulation.specs import SampleSpec
from statserve.storage.blobs import Content
from statserve.storage.datasets import DatasetInfo
from statserve.storage.store import new_id
from statserve.tables.reading import binary_format, is_json, read_table
from statserve.tables.storing import TableSummary
from statserve.tables.table import Expected, ReadOptions, Table

LARGE_JSON_BYTES = 2**20  # parsing holds the GIL, so beyond this it is done in another process
SAMPLED_BYTES = 2**16
TEXT_COPIES = 2  # beside the body itself
CELL_BYTES = 32  # 16 as text and 8 as a number, however short it is, and room to convert it

_SEPARATORS = (b",", b";", b"\t", b"|", b" ", b"\n")
_REFERENCE = re.compile(rb'\s*\{\s*"dataset"\s*:\s*"([ !#-\[\]-~]*)"\s*\}\s*')  # printable ASCII with no escapes


def read(service: Service, body: bytes, options: ReadOptions, expected: Expected = None) -> Table:
    """The table's memory is held for the rest of the work."""
    if binary_format(body) or (len(body) > LARGE_JSON_BYTES and is_json(body)):
        table: Table = service.sandbox.run("statserve.tables.reading:read_table", body, _for_child(options), expected)
    else:
        reserve(TEXT_COPIES * len(body) + CELL_BYTES * _estimated_cells(body))
        table = read_table(body, options, expected)
    hold(int(table.frame.estimated_size()))
    return table


def referenced(body: bytes) -> str | None:
    """The id in a body that is `{"dataset": id}`."""
    reference = _REFERENCE.fullmatch(body)
    return reference[1].decode() if reference else None


def upload(service: Service, body: Content, options: ReadOptions, name: str | None) -> DatasetInfo:
    service.store.require_room()
    if binary_format(_beginning(body)) == "Parquet":
        table = service.sandbox.run("statserve.tables.storing:read_parquet_upload", body, _for_child(options))
        if isinstance(table, TableSummary):
            checkpoint()
            return service.datasets.add_file(new_id("ds"), body, table, name)
        hold(int(table.frame.estimated_size()))
    else:
        table = read(service, _whole(body), options)
    reserve(int(table.frame.estimated_size()))  # for encoding the file that it is stored as
    checkpoint()
    return service.datasets.add(new_id("ds"), table, name)


def sample(service: Service, spec: SampleSpec) -> DatasetInfo:
    seed = secrets.randbits(32) if spec.seed is None else spec.seed
    table = drawn(spec.population, spec.n, seed, with_truth=spec.truth)
    checkpoint()
    return service.datasets.add(new_id("ds"), table, spec.name, seed)


def _beginning(body: Content) -> bytes:
    if isinstance(body, bytes):
        return body
    with body.open("rb") as file:
        return file.read(SAMPLED_BYTES)


def _whole(body: Content) -> bytes:
    if isinstance(body, bytes):
        return body
    hold(body.stat().st_size)
    return body.read_bytes()


def _for_child(options: ReadOptions) -> ReadOptions:
    """A route's own subclass would have the child import the whole server."""
    return ReadOptions.model_construct(**{name: getattr(options, name) for name in ReadOptions.model_fields})


def _estimated_cells(text: bytes) -> int:
    """From both ends and the middle, as a file's first lines may be unlike the rest."""
    starts = (0, len(text) // 2, len(text) - SAMPLED_BYTES)
    if len(text) <= len(starts) * SAMPLED_BYTES:
        return _count_separators(text)
    excerpt = b"".join(text[start : start + SAMPLED_BYTES] for start in starts)
    return _count_separators(excerpt) * len(text) // len(excerpt)


def _count_separators(text: bytes) -> int:
    return sum(map(text.count, _SEPARATORS))
