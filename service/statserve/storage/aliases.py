"""Names that point at models, with the history of their moves."""

import logging
import re
from collections.abc import Callable
from functools import partial

from statserve.errors import Conflict, InvalidInput, NotFound
from statserve.models.compatibility import breaking_change
from statserve.models.info import ModelInfo
from statserve.storage.catalogue.aliases import Move
from statserve.storage.catalogue.listing import Listing
from statserve.storage.datasets import EXAMPLES
from statserve.storage.models import Models
from statserve.storage.store import Store, now
from statserve.values import Value, quoted

HISTORY_SHOWN = 100

# Is given the model that the alias points at, or None, inside the transaction. It raises to prevent the change.
Precondition = Callable[[str | None], object]

logger = logging.getLogger(__name__)


class Alias(Value):
    """`history` has the latest move first."""

    name: str
    model: str
    history: list[Move]


def _unconditional(current: str | None) -> None:
    pass


class Aliases:
    def __init__(self, store: Store, models: Models) -> None:
        self._store = store
        self._rows = store.catalogue.aliases
        self._models = models

    def get(self, name: str) -> Alias:
        if not (aliases := self._named([name])):
            raise NotFound("unknown_alias", f"There is no alias {quoted(name)}. GET /v1/aliases lists them.")
        return aliases[0]

    def page(self, limit: int, cursor: int | None, search: str = "") -> Listing[Alias]:
        names, following = self._rows.page(limit, cursor, search)
        return Listing(self._named(names), following)

    def point(self, name: str, ref: str, *, force: bool = False, precondition: Precondition = _unconditional) -> Alias:
        check_name(name)
        with self._store.catalogue.transaction():
            precondition(self._models.find(name))
            self.move(name, self._models.info(ref), force=force)
            return self.get(name)

    def move(self, name: str, model: ModelInfo, *, force: bool = False) -> None:
        """Within a transaction."""
        if (current := self._models.find(name)) == model.id:
            return
        if current and not force and (change := breaking_change(self._models.info(current), model)):
            remedy = f'If they are ready, fit without alias, and PUT /v1/aliases/{name} with "force": true.'
            raise Conflict("breaking_move", f"Moving {name} would break its callers: the new model {change}. {remedy}")
        self._rows.move(name, Move(model=model.id, at=now()))
        self._announce(name, model.id)

    def roll_back(self, name: str, expected: str | None, *, precondition: Precondition = _unconditional) -> Alias:
        """Undo moves, back to the latest other model that still exists."""
        with self._store.catalogue.transaction():
            current = self.get(name).model
            precondition(current)
            if expected is not None and expected != current:
                raise Conflict("alias_moved", f"{name} points at {current} now, not {quoted(expected)}. Look again.")
            if not self._rows.roll_back(name, current):
                raise Conflict("no_history", f"{name} has no earlier model that still exists. PUT it to another.")
            alias = self.get(name)
            self._announce(name, alias.model)
            return alias

    def delete(self, name: str, *, precondition: Precondition = _unconditional) -> None:
        with self._store.freeing():
            precondition(self.get(name).model)
            self._rows.remove(name)
            self._store.refs_changed()

    def _named(self, names: list[str]) -> list[Alias]:
        histories = self._rows.histories(names, HISTORY_SHOWN)
        return [
            Alias(name=name, model=histories[name][0].model, history=histories[name])
            for name in names
            if name in histories
        ]

    def _announce(self, name: str, model_id: str) -> None:
        """A rollback takes moves out of the history, but not out of the log."""
        self._store.refs_changed()
        facts = {"alias": name, "model": model_id}
        self._store.catalogue.after_commit(partial(logger.info, "alias moved", extra={"facts": facts}))


def check_name(name: str) -> None:
    if name in (*EXAMPLES, "import"):
        raise InvalidInput("invalid_alias", f"{quoted(name)} cannot be an alias, as /v1/models/{name} is taken.")
    if re.match(r"(m|ds|job)_", name) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise InvalidInput(
            "invalid_alias",
            f"{quoted(name)} cannot be an alias. Use up to 64 letters, digits and _ . -, starting with a letter or"
            " digit, and unlike an id (m_…, ds_…, job_…).",
        )
