"""Keeping Python's collector of cycles from work that is in vain."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a stretch that makes many objects and keeps them, such as an import."""
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def skip_last_collection() -> None:
    """As it exits, Python searches every module for cycles, which takes a sixth of a short command's time."""
    atexit.register(gc.freeze)
