"""Ctrl-C during calls to the manager, each of which runs finalisers and takes locks.

Python drops a KeyboardInterrupt that is raised in a finaliser. One that is raised within `threading` may leave a lock
held for good.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def interrupts_noted() -> Iterator[Callable[[], None]]:
    """Gives a call that raises one that was dropped or put off. A program's own handlers are left alone."""
    noted: list[int] = []

    def raise_if_interrupted() -> None:
        if noted:
            raise KeyboardInterrupt

    def note(number: int, frame: FrameType | None) -> None:
        must_wait = not noted and frame is not None and frame.f_globals is vars(threading)
        noted.append(number)
        if not must_wait:
            raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    usual = [each for each in signal.Signals if is_main and signal.getsignal(each) is signal.default_int_handler]
    try:
        for number in usual:
            signal.signal(number, note)
        yield raise_if_interrupted
        raise_if_interrupted()
    finally:
        for number in usual:
            signal.signal(number, signal.default_int_handler)
