"""Where every Prometheus metric is registered. With several workers, /metrics sums each over all of them."""

import os
from pathlib import Path

import psutil
from prometheus_client import CollectorRegistry
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.registry import Collector

REGISTRY = CollectorRegistry()


def of_all_workers() -> Collector:
    if not (folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
        return REGISTRY
    # A worker that was killed leaves its gauges behind.
    for file in Path(folder).glob("gauge_live*.db"):
        if not psutil.pid_exists(pid := int(file.stem.rpartition("_")[2])):
            mark_process_dead(pid)
    return MultiProcessCollector(None)
