"""Garbage in cycles is freed only by a collection, which stops every request for milliseconds."""

import asyncio
import gc
from contextlib import ExitStack

from statserve.api.app import application
from statserve.api.context import Context
from statserve.api.http.middleware import RequestMiddleware
from statserve.operations.startup import seed_examples
from tests.storage.services import open_service


class Exchange:
    """As a server's, whose channels lead back to the scope."""

    def __init__(self):
        path = "/v1/models/example-classes/predict"
        self.scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": []}

    async def receive(self):
        return {"type": "http.request", "body": b'[{"x1": 0, "x2": 1}]'}

    async def send(self, message):
        assert message.get("status", 200) == 200


def test_a_prediction_leaves_nothing_for_the_collector(tmp_path):
    async def garbage_of(count):
        gc.collect()
        for _ in range(count):
            exchange = Exchange()
            await app(exchange.scope, exchange.receive, exchange.send)
        return gc.collect()

    with ExitStack() as stack:
        service, built = open_service(stack, tmp_path), application()
        seed_examples(service)
        app = RequestMiddleware(built.app, built.table, Context(service))
        asyncio.run(garbage_of(1))
        gc.disable()
        stack.callback(gc.enable)
        assert asyncio.run(garbage_of(200)) < 200
