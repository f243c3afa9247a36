"""Python drops a KeyboardInterrupt that is raised in a finaliser, and a command that waits runs many."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def interrupts_noted() -> Iterator[Callable[[], None]]:
    """Gives a call that raises such an interrupt again. Handlers that a program has of its own are left alone."""
    noted: list[int] = []

    def raise_if_interrupted() -> None:
        if noted:
            raise KeyboardInterrupt

    def note(number: int, _: object) -> None:
        noted.append(number)
        raise KeyboardInterrupt

    ours = signal.valid_signals() if threading.current_thread() is threading.main_thread() else ()
    usual = [each for each in ours if signal.getsignal(each) is signal.default_int_handler]
    try:
        for number in usual:
            signal.signal(number, note)
        yield raise_if_interrupted
        raise_if_interrupted()
    finally:
        for number in usual:
            signal.signal(number, signal.default_int_handler)
