"""What is held in memory. Items never change, so the only question is which to keep."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any


class Cache:
    """Past its budget the least recently used items leave, and are loaded again when asked for."""

    def __init__(self, budget: int) -> None:
        self.budget, self.size = budget, 0
        self._items: OrderedDict[str, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()
        self._loading = [threading.Lock() for _ in range(64)]

    def get(self, key: str) -> Any:
        """The item or None. It takes no lock, so a prediction never waits here."""
        try:
            self._items.move_to_end(key)
            return self._items[key][0]
        except KeyError:
            return None

    def load(self, key: str, loader: Callable[[], tuple[Any, int]]) -> Any:
        """The item, loaded once however many ask for it at the same time."""
        if (item := self.get(key)) is None:
            with self._loading[hash(key) % len(self._loading)]:
                if (item := self.get(key)) is None:
                    item, size = loader()
                    self.put(key, item, size)
        return item

    def put(self, key: str, item: Any, size: int) -> None:
        with self._lock:
            self._items[key] = item, size
            self.size += size
            while self.size > self.budget and len(self._items) > 1:
                self.size -= self._items.popitem(last=False)[1][1]

    def drop(self, key: str) -> None:
        with self._lock:
            self.size -= self._items.pop(key, (None, 0))[1]
