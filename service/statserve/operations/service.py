"""One worker's collaborators."""

from contextlib import suppress
from pathlib import Path

import psutil

from statserve.runtime.memory import Budget
from statserve.runtime.sandbox import Sandbox
from statserve.settings import Settings
from statserve.storage.aliases import Aliases
from statserve.storage.cache import Cache
from statserve.storage.datasets import Datasets
from statserve.storage.jobs import JobStore
from statserve.storage.models import Models
from statserve.storage.store import Store


class Service:
    """The memory settings are for the whole server, so each worker takes an equal share."""

    def __init__(self, settings: Settings) -> None:
        memory = available_memory()
        self.settings = settings
        self.budget = Budget((settings.max_memory_bytes or memory // 2) // settings.workers)
        self.cache = Cache((settings.max_cache_bytes or memory // 4) // settings.workers)
        self.store = Store(settings.data_dir)
        self.datasets = Datasets(self.store, self.cache)
        self.models = Models(self.store, self.cache)
        self.aliases = Aliases(self.store, self.models)
        self.jobs = JobStore(self.store)
        self.sandbox = Sandbox(self.store.scratch, preload="statserve.tables.reading")


def available_memory() -> int:
    """The machine's, or the container's if that is less."""
    sizes = [psutil.virtual_memory().total]
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path(limit).read_text()))
    return min(sizes)
