"""When Python looks for garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

YOUNG_OBJECTS = 2_000  # as from Python 3.13; with 700, a table of thousands of columns sets off scans of every object


@contextmanager
def starting_up() -> Iterator[None]:
    """What is made meanwhile lasts as long as the process, so it is never scanned. That saves a fifth of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS)
        gc.enable()
