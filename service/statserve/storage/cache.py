"""What is held in memory. Items never change, so the only question is which to keep."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from statserve.runtime.control import keep_waiting

BRIEF_WAIT_SECONDS = 0.1  # for another thread's load, before asking whether this work may go on waiting


class Entry(NamedTuple):
    item: Any
    size: int


class Cache:
    """Past its budget the least recently used items leave, and are loaded again when asked for."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.size = 0
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._lock = threading.Lock()
        self._loading: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def get(self, key: str) -> Any:
        """The item or None. It takes no lock, so a prediction never waits here."""
        try:
            self._entries.move_to_end(key)
            return self._entries[key].item
        except KeyError:
            return None

    def load(self, key: str, loader: Callable[[], Entry]) -> Any:
        """The item, loaded once however many ask for it at the same time."""
        if (item := self.get(key)) is not None:
            return item
        with self._lock:
            loading = self._loading.setdefault(key, threading.Lock())
        while not loading.acquire(timeout=BRIEF_WAIT_SECONDS):
            keep_waiting()
        try:
            if (item := self.get(key)) is not None:
                return item
            entry = loader()
            self.put(key, entry)
            return entry.item
        finally:
            loading.release()

    def put(self, key: str, entry: Entry) -> None:
        with self._lock:
            self._forget(key)
            self._entries[key] = entry
            self.size += entry.size
            while self.size > self.budget and len(self._entries) > 1:
                _, evicted = self._entries.popitem(last=False)
                self.size -= evicted.size

    def drop(self, key: str) -> None:
        with self._lock:
            self._forget(key)

    def _forget(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self.size -= entry.size
