"""Reading the result of a simulation or comparison, which with `pointwise` may be hundreds of megabytes."""

from typing import Any

import msgspec
import numpy as np
import orjson

from statserve.errors import Conflict, NotFound
from statserve.operations.service import Service
from statserve.operations.trimming import split, without_pointwise
from statserve.runtime.control import checkpoint, reserve

LARGE_RESULT_BYTES = 2**22  # even skipping over JSON holds the GIL, so beyond this it is done in another process
PARSED_SIZE = 6  # Python's objects over the text that they were parsed from


def require_rows(service: Service, job_id: str) -> None:
    job = service.jobs.get(job_id)
    if job.kind == "fit":
        raise NotFound("no_rows", f"{job_id} is a fit, whose result is a model. Follow the links of that result.")
    if job.status != "succeeded":
        raise Conflict("no_result", f"{job_id} has no result: its status is {job.status}.")


def rows_of(service: Service, job_id: str) -> dict[str, Any]:
    """The result without its figures for each test point."""
    require_rows(service, job_id)
    stored = service.jobs.result(job_id)
    if len(stored) > LARGE_RESULT_BYTES:
        trimmed = service.sandbox.run("statserve.operations.trimming:without_pointwise", stored)
    else:
        trimmed = without_pointwise(stored)
    reserve(PARSED_SIZE * len(trimmed))
    result: dict[str, Any] = orjson.loads(trimmed)
    return result


def result_of(service: Service, job_id: str) -> dict[str, Any]:
    """The whole result, with arrays for its figures at each test point.

    It is parsed a row at a time, which lets other requests in between, and keeps few of Python's objects alive.
    """
    require_rows(service, job_id)
    stored = service.jobs.result(job_id)
    fields, rows = split(stored)
    reserve(len(stored) + PARSED_SIZE * max(map(len, rows), default=0))
    return {name: msgspec.json.decode(value) for name, value in fields.items()} | {"rows": list(map(_row, rows))}


def _row(stored: msgspec.Raw) -> dict[str, Any]:
    checkpoint()
    row: dict[str, Any] = msgspec.json.decode(stored)
    if row.get("pointwise"):
        row["pointwise"] = {name: np.array(values, dtype=float) for name, values in row["pointwise"].items()}
    return row
