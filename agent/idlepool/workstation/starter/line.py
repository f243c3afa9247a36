"""Lets a few threads work at once, in the order in which they came."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOOK_SECONDS = 0.25


class Line:
    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._places: list[threading.Event] = []
        self._lock = threading.Lock()

    @contextmanager
    def turn(self, waiting: Callable[[], None]) -> Iterator[None]:
        """`waiting` is called now and then, and may raise to leave the line."""
        place = threading.Event()
        try:
            self._change(self._places.append, place)
            while not place.wait(_LOOK_SECONDS):
                waiting()
            yield
        finally:
            self._change(self._places.remove, place)

    def _change(self, change: Callable[[threading.Event], None], place: threading.Event) -> None:
        with self._lock:
            change(place)
            for first in self._places[: self._at_once]:
                first.set()
