"""The course of a prediction, whatever protocol it arrives in: decode, predict, encode."""

import types
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, Protocol

from fastapi import Request, Response

from statserve.api.context import offload
from statserve.api.http.bodies import Body, receive_body
from statserve.api.http.call import call_of
from statserve.api.http.policy import Role
from statserve.api.lanes import BoundedExecutor
from statserve.api.protocols.tensors import EXPANSION
from statserve.errors import InvalidInput
from statserve.models.model import Model
from statserve.models.predicting import Prediction, PredictOptions
from statserve.operations import rows
from statserve.operations.predicting import columns_of, memory_held, n_outputs, predict
from statserve.operations.service import Service
from statserve.operations.traffic import count_rows
from statserve.preprocessing.inputs import InputColumns
from statserve.runtime.control import reserve
from statserve.settings import limits
from statserve.tables.table import Table
from statserve.values import Note, listed

# Up to these, a prediction takes a few milliseconds at most, and stays on the event loop.
INLINE_BYTES = 2**20
INLINE_EFFORT = 2 * 10**6
# Up to these, it does not wait behind uploads and fits.
LIGHT_BYTES = 2**18
LIGHT_EFFORT = 10**10  # for each byte of the body
PLAIN_BYTES = 6 * 2**20  # decoding plain rows holds the GIL, so a larger body goes to the table reader

_NUMBER_BYTES = 24  # at most, as text
_COPIES_OF_A_REPLY = 3  # its pieces, the whole, and what the socket has yet to send
_FEWER_ROWS = "Send fewer rows, or accept CSV or Arrow."


class ProtocolAdapter(Protocol):
    """One request in some protocol. Decoding may settle `options` and `as_json`."""

    options: PredictOptions
    as_json: bool

    def decode_plain(self, model: Model, body: bytes) -> InputColumns | None:
        """The rows, if they need no table reader."""

    def read_table(self, service: Service, model: Model, body: Body) -> Table: ...

    def encode(self, prediction: Prediction) -> Response: ...


Answer = Callable[[Model, InputColumns, list[Note]], Response]  # from the rows, and the notes on reading them


async def serve(
    request: Request,
    ref: str,
    adapter: ProtocolAdapter,
    answer: Answer | None = None,
    *,
    may_inline: Callable[[Model, InputColumns], bool] | None = None,
) -> Response:
    """`answer` does something other than predict. If it can take far longer, `may_inline` says when it does not."""
    prepare = partial(_predicted, adapter, ref) if answer is None else partial(_deferred, answer)
    body = await receive_body(request)
    await _yield_to_loop()
    model = await model_of(request, ref)
    decodes_inline = body.size <= INLINE_BYTES and body.file is None and body.charset is None
    decoded = adapter.decode_plain(model, body.data) if decodes_inline else None
    if decoded and decoded.n * model.effort <= INLINE_EFFORT and (may_inline is None or may_inline(model, decoded)):
        await _yield_to_loop()
        encode = prepare(model, decoded, [])
        await _yield_to_loop()
        reply = encode()
        await _yield_to_loop()
        return reply

    def work() -> Response:
        columns = decoded
        if not decodes_inline and body.size <= PLAIN_BYTES and body.charset is None:
            reserve(EXPANSION * body.size)
            columns = adapter.decode_plain(model, body.read())
        if columns is not None:
            return prepare(model, columns, [])()
        table = adapter.read_table(call_of(request).context.service, model, body)
        return prepare(model, columns_of(model, table), table.notes)()

    return await offload(request, work, lane_for(request, model, body))


def lane_for(request: Request, model: Model, body: Body) -> BoundedExecutor:
    """A few rows do not wait behind uploads and fits. A stored dataset may have any number."""
    context = call_of(request).context
    is_light = body.size <= LIGHT_BYTES and body.size * model.effort < LIGHT_EFFORT
    return context.light if is_light and rows.referenced(body.data) is None else context.heavy


async def model_of(request: Request, ref: str) -> Model:
    """A request gets its model once, so an alias that moves cannot mix two. Loading one leaves the event loop."""
    context = call_of(request).context
    model_id = context.resolve(ref)
    held = context.service.models.held(model_id) if model_id else None
    return held or await offload(request, lambda: context.service.models.get(ref), context.light)


def may_see_levels(request: Request) -> bool:
    """The predict key may not read training data, not even out of a refusal."""
    return call_of(request).role is Role.ADMIN


def refuse_options(names: list[str], where: str) -> None:
    """For a protocol that has none of /v1's options, so that none is silently ignored."""
    if names:
        raise InvalidInput(
            "unsupported_option",
            f"This protocol takes no {where} {listed(names)}. A fit can store `unseen` and `threshold`,"
            " and /v1/models/{ref}/predict has every option.",
        )


def reply_headers(prediction: Prediction) -> dict[str, str]:
    """For a reply whose body has no place for the model's id or the notes."""
    headers = {"statserve-model": prediction.model}
    if prediction.interval_method:
        headers["statserve-interval-method"] = prediction.interval_method
    if prediction.notes:
        headers["statserve-notes"] = ", ".join(dict.fromkeys(note.code for note in prediction.notes))
    return headers


def _predicted(
    adapter: ProtocolAdapter, ref: str, model: Model, columns: InputColumns, notes: list[Note]
) -> Callable[[], Response]:
    """Predict now, and return the step that encodes the prediction."""
    outputs = n_outputs(model, adapter.options)
    check_reply_values(adapter, columns.n * outputs)
    prediction = predict(model, columns, adapter.options)

    def encode() -> Response:
        prediction.notes[:0] = notes
        reserve_reply(adapter, columns, outputs, prediction)
        reply = adapter.encode(prediction)
        count_rows(ref, prediction)  # last, as work that runs short of memory is begun again
        return reply

    return encode


def _deferred(answer: Answer, model: Model, columns: InputColumns, notes: list[Note]) -> Callable[[], Response]:
    return partial(answer, model, columns, notes)


def check_reply_values(adapter: ProtocolAdapter, n_values: int) -> None:
    if adapter.as_json:
        limits().check("max_reply_values", n_values, "values", _FEWER_ROWS)


def reserve_reply(adapter: ProtocolAdapter, columns: InputColumns, outputs: int, prediction: Prediction) -> None:
    """For so many `outputs` in each row."""
    size = columns.n * outputs * (_NUMBER_BYTES if adapter.as_json else 8)
    if prediction.classes and isinstance(prediction.classes[0], str):
        size += _text_bytes(prediction.predictions)
    if adapter.as_json:
        limits().check("max_reply_bytes", size, "bytes in the reply", _FEWER_ROWS)
    if size > INLINE_BYTES:
        reserve(memory_held(columns, outputs) + _COPIES_OF_A_REPLY * size)


def _text_bytes(labels: Any) -> int:
    sizes = {label: len(label.encode()) for label in set(labels)}
    return sum(map(sizes.__getitem__, labels))


@types.coroutine
def _yield_to_loop() -> Generator[None]:
    """Let the other requests catch up. Under load each step then runs many times over, from the processor's caches."""
    yield
