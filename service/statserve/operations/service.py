"""One worker's collaborators."""

from statserve.runtime.cgroups import available_memory
from statserve.runtime.memory import Budget
from statserve.runtime.periodic import Periodic
from statserve.runtime.sandbox import Sandbox
from statserve.settings import Settings
from statserve.storage.aliases import Aliases
from statserve.storage.audit import AliasAudit
from statserve.storage.cache import Cache
from statserve.storage.datasets import Datasets
from statserve.storage.jobs import JobStore
from statserve.storage.models import Models
from statserve.storage.opening import open_store

# Of the machine's or container's memory, where no limit is set.
WORKING_SHARE = 0.5
CACHE_SHARE = 0.25
AUDIT_SECONDS = 2
FIRST_AUDIT_SECONDS = 0.5  # as long as the start is held up, so that the first health check knows of any damage


class Service:
    """The memory settings are for the whole server, so each worker takes an equal share."""

    def __init__(self, settings: Settings) -> None:
        memory = available_memory()
        self.settings = settings
        self.budget = Budget((settings.max_memory_bytes or int(WORKING_SHARE * memory)) // settings.workers)
        self.cache = Cache((settings.max_cache_bytes or int(CACHE_SHARE * memory)) // settings.workers)
        self.store = open_store(settings, settings.data_dir)
        self.datasets = Datasets(self.store, self.cache)
        self.models = Models(self.store, self.cache)
        self.aliases = Aliases(self.store, self.models)
        self.jobs = JobStore(self.store)
        self.audit = AliasAudit(self.store)
        self.sandbox = Sandbox(self.store.scratch, preload="statserve.tables.reading")
        self._auditing = Periodic("audit", AUDIT_SECONDS, self.audit.run)

    def start(self) -> None:
        """Begin the upkeep that runs beside requests."""
        self.store.start()
        self._auditing.start()
        self._auditing.ran_once.wait(FIRST_AUDIT_SECONDS)

    def stop(self) -> None:
        self._auditing.stop()
        self.store.close()
