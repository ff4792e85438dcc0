"""Getting rows in: from a body, a stored dataset or a population."""

import re
import secrets
from typing import Any

import msgspec

from statserve.operations.service import Service
from statserve.runtime.control import checkpoint, reserve
from statserve.simulation.populations import drawn
from statserve.simulation.specs import SampleSpec
from statserve.storage.datasets import DatasetInfo
from statserve.storage.store import new_id
from statserve.tables.reading import binary_format, is_json, read_table
from statserve.tables.table import Expected, ReadOptions, Table

LARGE_JSON = 2**20  # parsing holds the GIL, so beyond this it is done in another process

_REFERENCE = re.compile(rb'\s*\{\s*"dataset"\s*:\s*("[ !#-\[\]-~]*")\s*\}\s*')


def read(service: Service, body: bytes, options: ReadOptions, expected: Expected = None) -> Table:
    if binary_format(body) or (len(body) > LARGE_JSON and is_json(body)):
        # A route's own subclass would have the child import the whole server.
        plain = ReadOptions.model_construct(**{name: getattr(options, name) for name in ReadOptions.model_fields})
        table: Table = service.sandbox.run("statserve.tables.reading:read_table", body, plain, expected)
        return table
    # A cell takes 16 bytes as text and 8 as a number, however short it is.
    head = body[:65_536]
    cells = sum(map(head.count, (b",", b";", b"\t", b"|", b" ", b"\n"))) * len(body) // max(len(head), 1)
    reserve(3 * len(body) + 32 * cells)
    return read_table(body, options, expected)


def referenced(body: bytes) -> str | None:
    """The id in a body that is `{"dataset": id}`."""
    found: Any = _REFERENCE.fullmatch(body)
    return found and str(msgspec.json.decode(found[1]))


def upload(service: Service, body: bytes, options: ReadOptions, name: str | None) -> DatasetInfo:
    service.store.require_room()
    table = read(service, body, options)
    checkpoint()
    return service.datasets.add(new_id("ds"), table, name)


def sample(service: Service, spec: SampleSpec, dataset_id: str | None = None) -> DatasetInfo:
    seed = secrets.randbits(32) if spec.seed is None else spec.seed
    table = drawn(spec.population, spec.n, seed, with_truth=spec.truth)
    checkpoint()
    return service.datasets.add(dataset_id or new_id("ds"), table, spec.name, seed)
