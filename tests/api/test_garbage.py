"""Garbage in cycles is freed only by a collection, which stops every request for milliseconds."""

import asyncio
import gc
import json
from contextlib import ExitStack

import pytest

from statserve.api.app import application
from statserve.api.context import Context
from statserve.api.http.middleware import RequestMiddleware
from statserve.operations.startup import seed_examples
from statserve.preprocessing.inputs import InputColumns
from tests.storage.services import open_service


class Exchange:
    """As a server's, whose channels lead back to the scope."""

    def __init__(self, path, body):
        self.scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": []}
        self.status = None
        self._unread = [{"type": "http.request", "body": json.dumps(body).encode()}]

    async def receive(self):
        return self._unread.pop() if self._unread else await asyncio.Future()

    async def send(self, message):
        self.status = self.status or message["status"]


@pytest.fixture
def post(tmp_path):
    """Gives the statuses of so many requests, during which nothing is collected."""

    async def post(path, body, count):
        statuses = set()
        for _ in range(count):
            exchange = Exchange(path, body)
            await app(exchange.scope, exchange.receive, exchange.send)
            statuses.add(exchange.status)
        return statuses

    with ExitStack() as stack:
        service, built = open_service(stack, tmp_path), application()
        seed_examples(service)
        app = RequestMiddleware(built.app, built.table, Context(service))
        gc.collect()
        gc.disable()
        stack.callback(gc.enable)
        yield lambda *request: asyncio.run(post(*request))


def test_a_prediction_leaves_nothing_for_the_collector(post):
    assert post("/v1/models/example-classes/predict", [{"x1": 0, "x2": 1}], 500) == {200}
    assert gc.collect() < 500


def test_a_refused_prediction_lets_go_of_its_rows_at_once(post):
    def held():
        return sum(type(each) is InputColumns for each in gc.get_objects())

    before = held()
    rows = [{"x1": 0, "x2": 1}, {"x1": 1e200, "x2": 1}]
    assert post("/v1/models/example-classes/predict", rows * 30_000, 3) == {422}
    assert held() == before
