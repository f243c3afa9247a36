"""A caller who goes on asking while something else is measured."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def waits_meanwhile(ask: Callable[[list[float], threading.Event], None]) -> Iterator[list[float]]:
    """`ask` runs in a thread, and adds each of its waits to the list until the event is set."""
    waits: list[float] = []
    is_over = threading.Event()
    with ThreadPoolExecutor(1) as asker:
        asking = asker.submit(ask, waits, is_over)
        try:
            yield waits
        finally:
            is_over.set()
        asking.result()
