"""What is wrong with this server, if anything. Asking never waits, so the event loop may."""

from statserve.errors import InsufficientStorage
from statserve.jobs.status import PoolStatus
from statserve.operations.service import Service
from statserve.storage.disk import require_room
from statserve.values import counted


def faults(service: Service) -> list[str]:
    """A sentence for each. Anyone may read them, so they name no alias, model or address; the log does."""
    sentences = [service.store.unavailable_reason()]
    if PoolStatus(service.store.scratch).unavailable_reason():
        sentences.append("The Dask cluster cannot run jobs. The log says why.")
    try:
        require_room(service.store.root)
    except InsufficientStorage as no_room:
        sentences.append(no_room.detail)
    if damaged := service.audit.damaged_models():
        sentences.append(f"Aliases point at {counted(len(damaged), 'damaged model file')}. The log says which.")
    return [sentence for sentence in sentences if sentence]
