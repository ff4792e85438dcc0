"""Health, Prometheus metrics and the log of requests."""

import logging
import os
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from pydantic import Field

import statserve
from statserve.api.context import Ctx
from statserve.api.http.policy import open_route
from statserve.operations.service import Service
from statserve.values import Value

router = APIRouter(tags=["Operations"])
logger = logging.getLogger("statserve")

_OWN = CollectorRegistry()
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60)
_REQUESTS = Counter("statserve_requests", "Requests answered.", ["method", "route", "status"], registry=_OWN)
_SECONDS = Histogram(
    "statserve_request_seconds", "Time to answer.", ["method", "route"], buckets=_BUCKETS, registry=_OWN
)


class Health(Value):
    status: Literal["ok", "degraded"]
    version: str
    detail: str | None = Field(None, description="Why jobs cannot run. Predictions and fits carry on.")


class _Catalogue(Collector):
    """Figures that are the same for every worker."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[GaugeMetricFamily]:
        jobs = GaugeMetricFamily("statserve_jobs", "Jobs, by status.", labels=["status"])
        for status, count in ({"queued": 0, "running": 0} | self._service.jobs.counts()).items():
            jobs.add_metric([status], count)
        yield jobs
        for kind in ("datasets", "models", "aliases"):
            (count,) = self._service.store.db.execute(f"SELECT count(*) FROM {kind}").fetchone()
            yield GaugeMetricFamily(f"statserve_{kind}", f"Stored {kind}.", value=count)


@cache
def _series(method: str, route: str, status: int) -> tuple[Any, Any]:
    return _REQUESTS.labels(method, route, status), _SECONDS.labels(method, route)


def count(method: str, route: str, status: int, seconds: float) -> None:
    """`route` is a template, so no user's text becomes a label."""
    requests, durations = _series(method, route, status)
    requests.inc()
    durations.observe(seconds)


@router.get("/health")
@open_route
async def health(context: Ctx) -> Health:
    """Answers 200 once requests can be served at full speed. Needs no key."""
    trouble = context.service.jobs.trouble()
    return Health(status="degraded" if trouble else "ok", version=statserve.__version__, detail=trouble)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(context: Ctx) -> Response:
    """Prometheus metrics, summed over all workers."""
    registry = CollectorRegistry()
    registry.register(MultiProcessCollector(None) if "PROMETHEUS_MULTIPROC_DIR" in os.environ else _OWN)
    registry.register(_Catalogue(context.service))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
