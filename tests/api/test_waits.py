"""Nothing light waits behind something heavy, and every wait ends."""

import asyncio
import signal
import socket
import threading
from http.client import HTTPResponse

import numpy as np
import pytest

from statserve.api.lanes import BoundedExecutor
from statserve.errors import TooManyRequests
from statserve.settings import Limits
from tests.servers import accepted, arrow, eventually, refusal, server

MEMORY = 200 * 10**6


@pytest.fixture(scope="module")
def small():
    with server(max_memory_bytes=MEMORY, max_wait_seconds=0.2, processes=1) as api:
        api.large = api.upload(arrow({"x": np.arange(2_000_000) * 1e12, "y": np.zeros(2_000_000)}))
        yield api


def unread_download(api):
    """A caller that asks for 32 MB and reads only the head."""
    connection = socket.create_connection(("127.0.0.1", api.port), timeout=60)
    head = "Host: localhost\r\nAccept: application/vnd.apache.arrow.stream"
    connection.sendall(f"GET /v1/datasets/{api.large}/rows HTTP/1.1\r\n{head}\r\n\r\n".encode())
    reply = HTTPResponse(connection)
    reply.begin()
    connection.close()  # the reply keeps it open
    return reply


def test_with_memory_taken_heavy_work_gets_a_429_and_light_work_goes_on(small):
    downloads = [unread_download(small) for _ in range(4)]
    try:
        assert [download.status for download in downloads] == [200, 200, 200, 429]
        sample = {"population": {"kind": "function", "truth": "x1"}, "n": 1_500_000}
        busy = small.post("/v1/datasets/sample", json=sample)
        assert "MAX_MEMORY_BYTES" in refusal(busy, 429)
        assert busy.headers["retry-after"]
        assert "MAX_MEMORY_BYTES" in refusal(small.post("/v1/models", json={"features": ["xy"] * 1_600_000}), 429)
        assert small.post("/v1/models/example-classes/predict", content=b"x1,x2\n0,1\n").is_success
        assert len(accepted(small.get(f"/v1/datasets/{small.large}/rows"))["rows"]) == 100
        fit = {"dataset": small.large, "target": "y", "method": {"kind": "ols"}}
        for _ in range(5):
            job = small.submit(fit, "/v1/models", headers={"prefer": "respond-async"})
            assert small.delete(f"/v1/jobs/{job}").is_success
        assert len(downloads[0].read()) > 32 * 10**6
    finally:
        for download in downloads:
            download.close()
    assert eventually(lambda: small.post("/v1/datasets/sample", json=sample).is_success)


def test_a_page_of_rows_is_bounded_in_bytes(small):
    dataset = small.upload(arrow({"n" * 5000: np.arange(100_000)}))
    assert "MAX_MEMORY_BYTES" in refusal(small.get(f"/v1/datasets/{dataset}/rows?limit=100000"), 413)


def test_a_queue_that_has_stopped_gives_up_on_those_that_wait_and_not_on_the_one_that_runs(monkeypatch):
    monkeypatch.setattr("statserve.settings._limits", Limits(max_wait_seconds=0.01))
    lane = BoundedExecutor("test", 1, new_reservation=None)
    started = threading.Event()
    finish = threading.Event()

    async def both():
        running = lane.start(lambda: started.set() or finish.wait(60))
        started.wait(60)
        first = asyncio.create_task(lane.result(running))
        with pytest.raises(TooManyRequests, match="MAX_WAIT_SECONDS"):
            await lane.result(lane.start(pytest.fail))
        finish.set()
        return await first

    assert asyncio.run(both())
    assert lane.load == 0


def test_an_unread_reply_is_cut_off_and_a_request_open_at_shutdown_gets_a_503():
    with server(max_stall_seconds=3, shutdown_seconds=1, processes=1) as api:
        api.large = api.upload(arrow({"x": np.zeros(2_000_000), "y": np.zeros(2_000_000)}))
        with unread_download(api) as download:
            eventually(lambda: 'route="/v1/datasets/{id}/rows"' in api.get("/metrics").text)
            assert len(download.fp.read()) < 32 * 10**6
        with socket.create_connection(("127.0.0.1", api.port), timeout=60) as connection:
            connection.sendall(b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999\r\n\r\n")
            api.get("/health")  # by now the server has read the head
            api.process.send_signal(signal.SIGTERM)
            connection.settimeout(0.1)

            def reply():
                try:
                    return connection.recv(1000)
                except TimeoutError:
                    connection.sendall(b"1")  # so that it does not stall

            head = eventually(reply)
        assert head.startswith(b"HTTP/1.1 503 ")
        assert b"retry-after" in head
