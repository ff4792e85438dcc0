"""Finding damage to the models that aliases point at, before a restart makes it an outage."""

import logging
import time
from contextlib import suppress

from statserve.errors import Unavailable
from statserve.storage.store import Store

RECHECK_SOUND_SECONDS = 3600
RECHECK_DAMAGED_SECONDS = 5

logger = logging.getLogger(__name__)


class AliasAudit:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._due: dict[str, float] = {}
        self._damaged: frozenset[str] = frozenset()

    def run(self) -> None:
        """Check the files that are new, that are due again, or that a request could not read."""
        targets = self._store.refs.targets()
        self._due = {model_id: self._due.get(model_id, 0.0) for model_id in targets.values()}
        self._damaged = self._damaged.intersection(self._due)
        with suppress(Unavailable):
            for model_id, due in list(self._due.items()):
                if time.monotonic() >= due or model_id in self._store.reported_damage:
                    self._check(model_id, targets)

    def damaged_models(self) -> frozenset[str]:
        """Of those that an alias points at now. It never waits."""
        suspects = self._damaged | self._store.reported_damage
        if not suspects:
            return frozenset()
        return suspects.intersection(self._store.refs.targets().values())

    def _check(self, model_id: str, targets: dict[str, str]) -> None:
        damaged = self._store.is_damaged("models", model_id)
        if damaged and model_id not in self._damaged:
            aliases = [name for name, target in targets.items() if target == model_id]
            logger.error("a model's file is damaged", extra={"facts": {"model": model_id, "aliases": aliases}})
        self._damaged = self._damaged | {model_id} if damaged else self._damaged - {model_id}
        self._store.reported_damage.discard(model_id)
        self._due[model_id] = time.monotonic() + (RECHECK_DAMAGED_SECONDS if damaged else RECHECK_SOUND_SECONDS)
