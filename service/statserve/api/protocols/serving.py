"""The course of a prediction, whatever protocol it arrives in."""

import asyncio
from collections.abc import Awaitable
from typing import Any, Protocol

from fastapi import Request, Response

from statserve.api.context import offload
from statserve.api.http.bodies import receive_body
from statserve.api.http.call import call_of
from statserve.models.cautions import UNEVEN
from statserve.models.model import Model
from statserve.models.predicting import PredictOptions, predict, values_of
from statserve.numerics.arrays import Floats
from statserve.operations.service import Service
from statserve.settings import limits
from statserve.tables.table import Table
from statserve.values import Note

INLINE_BYTES = 2**20  # up to these, a prediction takes a few milliseconds at most, and stays on the event loop
INLINE_EFFORT = 2 * 10**6
LEAN_BYTES = 6 * 2**20  # the lean way holds the GIL


class ProtocolAdapter(Protocol):
    """One request in some protocol."""

    ask: PredictOptions
    unseen_allowed: bool
    as_json: bool

    def values(self, model: Model[Any], body: bytes) -> Floats | None:
        """The model's values, if the body is plain enough for the lean way."""

    def table(self, service: Service, model: Model[Any], body: bytes) -> Table: ...

    def reply(self, model: Model[Any], outputs: dict[str, Any], table: Table | None, notes: list[Note]) -> Response: ...


async def serve(request: Request, ref: str, exchange: ProtocolAdapter) -> Response:
    """A request resolves its model once, so an alias that moves meanwhile cannot mix two models."""
    context = call_of(request).context
    body = await receive_body(request)
    await _in_step()
    service = context.service
    model = service.models.held(context.resolve(ref) or "")
    model = model or await offload(request, lambda: service.models.get(ref), context.light)

    def finish(values: Floats, table: Table | None, notes: list[Note]) -> Response:
        if exchange.as_json and len(values) * 1003 > limits().max_reply_values:
            width = (
                len(model.schema.classes or ()) + 1 if exchange.ask.probabilities else 3 if exchange.ask.interval else 1
            )
            limits().check(
                "max_reply_values", len(values) * width, "values", "Send fewer rows, or accept CSV or Arrow."
            )
        if exchange.ask.interval:
            notes = notes + [note for note in model.info.notes if note.code == UNEVEN]
        return exchange.reply(model, predict(model, values, exchange.ask), table, notes)

    tried = body.size <= INLINE_BYTES and body.file is None
    lean = exchange.values(model, body.data) if tried else None
    if lean is not None and len(lean) * model.effort <= INLINE_EFFORT:
        reply = finish(lean, None, [])
        await _in_step()
        return reply

    def work() -> Response:
        data = body.read()
        values = lean if tried or body.size > LEAN_BYTES else exchange.values(model, data)
        if values is not None:
            return finish(values, None, [])
        table = exchange.table(service, model, data)
        values, notes = values_of(model, table, exchange.unseen_allowed)
        return finish(values, table, table.notes + notes)

    slight = body.size <= INLINE_BYTES // 4 and body.size * model.effort < 10**10 and b'"dataset"' not in body.data[:99]
    return await offload(request, work, context.light if slight else context.heavy)


def _in_step() -> Awaitable[None]:
    """Let the other requests catch up. Under load each step then runs many times over, from the processor's caches."""
    return asyncio.sleep(0)
