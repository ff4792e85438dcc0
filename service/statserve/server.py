"""One HTTP worker: what it is made of, and its life from start to shutdown."""

import asyncio
import gc
import signal
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from types import FrameType

from fastapi import FastAPI

from statserve.api.app import application
from statserve.api.context import Context
from statserve.api.http import stalls
from statserve.api.http.middleware import RequestMiddleware
from statserve.api.routes import monitoring
from statserve.operations.compiling import prepare_kernels
from statserve.operations.service import Service
from statserve.operations.startup import seed_examples
from statserve.runtime.allocator import IDLE_SECONDS, IdleTrimmer, reuse_freed_memory
from statserve.runtime.periodic import Periodic
from statserve.runtime.processes import ahead_of_need
from statserve.settings import Limits, Settings, enforce
from statserve.web import app as workbench

GIL_SWITCH_SECONDS = 0.0005  # the longest that a prediction waits for a thread that holds the GIL


def create_app(settings: Settings) -> RequestMiddleware:
    """The store has been prepared."""
    tempfile.tempdir = str(settings.data_dir / "tmp")
    reuse_freed_memory()
    prepare_kernels()
    service = Service(settings)
    enforce(Limits(min_free_disk_bytes=0))  # the examples are small, and must exist whatever the limits
    seed_examples(service)
    enforce(settings)
    context = Context(service, error_page=workbench.error_page)
    gauging = Periodic("gauges", monitoring.GAUGE_SECONDS, partial(monitoring.set_gauges, context))
    trimming = Periodic("trimming", IDLE_SECONDS, IdleTrimmer(service.budget))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        for number in (signal.SIGINT, signal.SIGTERM):
            _end_waits_on(number, context)
        service.start()
        gauging.start()
        trimming.start()
        context.runner.start()
        preparing = ahead_of_need(service.sandbox.prepare)
        sys.setswitchinterval(GIL_SWITCH_SECONDS)
        gc.freeze()  # no prediction waits for a scan of start-up's objects
        sweeping = asyncio.create_task(stalls.sweep())
        yield
        sweeping.cancel()
        preparing.cancel()
        await asyncio.to_thread(context.runner.stop)
        await asyncio.to_thread(service.sandbox.close)
        trimming.stop()
        gauging.stop()
        service.stop()

    built = application(workbench.router, lifespan)
    return RequestMiddleware(built.app, built.table, context)


def _end_waits_on(number: signal.Signals, context: Context) -> None:
    """The server finishes open requests before it stops, so those that wait for a job must be told."""
    stop_server = signal.getsignal(number)

    def stop(number: int, frame: FrameType | None) -> None:
        context.stopping = True
        if callable(stop_server):
            stop_server(number, frame)

    signal.signal(number, stop)
