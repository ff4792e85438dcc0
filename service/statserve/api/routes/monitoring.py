"""Health, and Prometheus metrics."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from pydantic import Field

import statserve
from statserve.api.context import Context, Ctx
from statserve.api.http.policy import open_route
from statserve.errors import Unavailable
from statserve.operations.health import faults
from statserve.operations.service import Service
from statserve.runtime.metrics import REGISTRY, of_all_workers
from statserve.storage.disk import free_bytes
from statserve.storage.jobs import UNFINISHED
from statserve.values import Value

router = APIRouter(tags=["Operations"])

GAUGE_SECONDS = 1


def _worker_gauge(name: str, description: str, *labels: str) -> Gauge:
    return Gauge(f"statserve_{name}", description, labels, registry=REGISTRY, multiprocess_mode="livesum")


_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60)
_REQUESTS = Counter("statserve_requests", "Requests answered.", ["method", "route", "status"], registry=REGISTRY)
_SECONDS = Histogram(
    "statserve_request_seconds", "Time to answer.", ["method", "route"], buckets=_BUCKETS, registry=REGISTRY
)
_MEMORY_RESERVED = _worker_gauge("memory_reserved_bytes", "Working memory that requests and jobs have reserved.")
_MEMORY_LIMIT = _worker_gauge("memory_limit_bytes", "Working memory that may be reserved.")
_CACHE = _worker_gauge("cache_bytes", "Datasets and models held in memory.")
_CACHE_LIMIT = _worker_gauge("cache_limit_bytes", "What the cache may hold.")
_QUEUE_DEPTH = _worker_gauge("queue_depth", "Requests waiting for a thread, by lane.", "lane")


class Health(Value):
    status: Literal["ok", "degraded"]
    version: str
    detail: str | None = Field(None, description="What is wrong. Models that are loaded go on predicting.")


class _Series(NamedTuple):
    requests: Counter
    durations: Histogram


class _ServerGauges(Collector):
    """Figures that are the same for every worker."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[GaugeMetricFamily]:
        service = self._service
        free = free_bytes(service.store.root)
        yield GaugeMetricFamily("statserve_disk_free_bytes", "Free in the data directory.", value=free)
        yield GaugeMetricFamily("statserve_degraded", "1 while /health says so.", value=int(bool(faults(service))))
        with suppress(Unavailable):  # the other figures matter most when the database is down
            yield from self._counts()

    def _counts(self) -> Iterator[GaugeMetricFamily]:
        catalogue = self._service.store.catalogue
        jobs = GaugeMetricFamily("statserve_jobs", "Jobs, by status.", labels=["status"])
        for status, count in (dict.fromkeys(UNFINISHED, 0) | catalogue.jobs.counts()).items():
            jobs.add_metric([status], count)
        yield jobs
        yield GaugeMetricFamily("statserve_datasets", "Stored datasets.", value=catalogue.datasets.count())
        yield GaugeMetricFamily("statserve_models", "Stored models.", value=catalogue.models.count())
        yield GaugeMetricFamily("statserve_aliases", "Stored aliases.", value=catalogue.aliases.count())


@cache
def _series(method: str, route: str, status: int) -> _Series:
    return _Series(_REQUESTS.labels(method, route, status), _SECONDS.labels(method, route))


def count(method: str, route: str, status: int, seconds: float) -> None:
    """`route` is a template, so no user's text becomes a label."""
    series = _series(method, route, status)
    series.requests.inc()
    series.durations.observe(seconds)


def set_gauges(context: Context) -> None:
    """Only one worker is asked for the metrics, so each sets its own every GAUGE_SECONDS."""
    service = context.service
    _MEMORY_RESERVED.set(service.budget.total - service.budget.free)
    _MEMORY_LIMIT.set(service.budget.total)
    _CACHE.set(service.cache.size)
    _CACHE_LIMIT.set(service.cache.budget)
    for lane in context.lanes:
        _QUEUE_DEPTH.labels(lane.name).set(lane.waiting)


@router.get("/health")
@open_route
async def health(context: Ctx) -> Health:
    """Answers 200 once requests can be served at full speed. Needs no key."""
    detail = " ".join(faults(context.service)) or None
    return Health(status="degraded" if detail else "ok", version=statserve.__version__, detail=detail)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(context: Ctx) -> Response:
    """Prometheus metrics, summed over all workers."""
    set_gauges(context)
    registry = CollectorRegistry()
    registry.register(of_all_workers())
    registry.register(_ServerGauges(context.service))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
