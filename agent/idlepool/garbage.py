"""Keeping Python's collector of cycles from work that is in vain."""

import atexit
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_SEARCH_SECONDS = 0.1
_OBJECTS_BETWEEN_SEARCHES, _OBJECTS_BETWEEN_RARE_SEARCHES = 7000, 100_000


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


@contextmanager
def loading_for_good() -> Iterator[None]:
    """For imports in a process of our own. No search looks at what it has made so far, during the block or later."""
    with collector_paused():
        yield
        gc.freeze()


def keep_searches_short() -> None:
    """What has outlived a long search is left out of later ones, until `thaw`. A million jobs take seconds to search.

    Such objects are still freed once nothing refers to them. Only those in a cycle must wait.
    """
    began = 0.0

    def watch(phase: str, details: dict[str, int]) -> None:
        nonlocal began
        if phase == "start":
            began = time.thread_time()
        elif time.thread_time() - began > _LONGEST_SEARCH_SECONDS:
            gc.freeze()

    gc.callbacks.append(watch)


def search_seldom(*, is_pool_large: bool) -> None:
    """A burst of reports makes thousands of objects that are gone again at the next commit."""
    gc.set_threshold(_OBJECTS_BETWEEN_RARE_SEARCHES if is_pool_large else _OBJECTS_BETWEEN_SEARCHES)


def thaw() -> None:
    gc.unfreeze()


def skip_last_collection() -> None:
    """As it exits, Python searches every module for cycles, which takes a sixth of a short command's time."""
    atexit.register(gc.freeze)
