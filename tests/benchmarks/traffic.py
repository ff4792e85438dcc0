"""Predictions on a fixed schedule. Each is timed from when it was due, so a stall counts in full."""

import asyncio
import json
import re
import time

import numpy as np
import uvloop

CONNECTIONS = 64
ROW = {f"x{j + 1}": j / 7 for j in range(20)}
POPULATION = {"kind": "function", "truth": "sin(3*x1)", "dimension": 10}
STUDY = {"population": POPULATION, "n_train": 1_000, "methods": [{"kind": "knn", "k": [1, 10]}, {"kind": "ridge"}]}

_BODY = json.dumps({"rows": [ROW]})
_HEAD = f"POST /v1/models/live/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(_BODY)}"
_REQUEST = f"{_HEAD}\r\n\r\n{_BODY}".encode()
_LENGTH = re.compile(rb"(?i)content-length: (\d+)")
_WORTH_RETRYING = (None, 502, 503)


class Connection:
    def __init__(self, port):
        self._port = port
        self._streams = None

    async def open(self):
        self._streams = await asyncio.open_connection("127.0.0.1", self._port)

    async def predict(self):
        """The status, or None if the connection was lost."""
        try:
            if self._streams is None:
                await self.open()
            reader, writer = self._streams
            writer.write(_REQUEST)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(_LENGTH.search(head)[1]))
        except OSError, asyncio.IncompleteReadError:
            self.close()
            return None
        if b"connection: close" in head.lower():
            self.close()
        return int(head[9:12])

    def close(self):
        if self._streams:
            self._streams[1].close()
        self._streams = None


async def _predict(port, seconds, rate, retry_seconds):
    latencies, due, retries = np.full(rate * seconds, np.inf), asyncio.Queue(), 0

    async def caller():
        nonlocal retries
        connection = Connection(port)
        await connection.open()
        while (i := await due.get()) is not None:
            deadline = time.perf_counter() + retry_seconds
            while (status := await connection.predict()) in _WORTH_RETRYING and time.perf_counter() < deadline:
                retries += 1
                await asyncio.sleep(0.02)
            if status == 200:
                latencies[i] = 1000 * (time.perf_counter() - (began + i / rate))
        connection.close()

    callers = [asyncio.create_task(caller()) for _ in range(CONNECTIONS)]
    await asyncio.sleep(0.5)
    began = time.perf_counter()
    for i in range(len(latencies)):
        while time.perf_counter() < began + i / rate:
            await asyncio.sleep(0.001)
        due.put_nowait(i)
    for _ in callers:
        due.put_nowait(None)
    await asyncio.wait(callers, timeout=10 + retry_seconds)
    return latencies, retries


def predictions(port, seconds, rate, retry_seconds=0):
    """Each one's latency in milliseconds, infinite if it failed; and the number of retries."""
    return uvloop.run(_predict(port, seconds, rate, retry_seconds))


def percentiles(latencies):
    p50, p99, p999 = np.percentile(latencies, [50, 99, 99.9], method="higher")
    return f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, p99.9 {p999:.1f} ms, longest {latencies.max():.0f} ms"
