"""What the manager and the agent share as long-running programs."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from idlepool.durable import private_folder
from idlepool.errors import UserError
from idlepool.locks import try_lock
from idlepool.relaunch import LOG_VARIABLE
from idlepool.text import printable

if TYPE_CHECKING:
    import asyncio

_LOG_FILE_BYTES = 1 << 20
_CONSOLE_CLOSED, _SHUTTING_DOWN = 2, 6
_CONSOLE_GRACE_SECONDS = 20

_stop_requested = threading.Event()
_on_stop: list[Callable[[], object]] = []


class _OneLineEach(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _RotatingStderr(logging.StreamHandler[TextIO]):
    """Copies and then empties the file, since whatever started us holds it open too, and would not follow a rename."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = Path(path)
        self._rotate_if_full()

    def emit(self, record: logging.LogRecord) -> None:
        self._rotate_if_full()
        super().emit(record)

    def _rotate_if_full(self) -> None:
        with suppress(OSError):
            stderr = os.fstat(2)
            if stderr.st_size < _LOG_FILE_BYTES or not os.path.samestat(stderr, self._path.stat()):
                return
            with suppress(OSError), self._path.open("rb") as log:  # On a full disk it is emptied all the same.
                log.seek(max(stderr.st_size - 2 * _LOG_FILE_BYTES, 0))
                Path(f"{self._path}.1").write_bytes(log.read())
            os.ftruncate(2, 0)
            os.lseek(2, 0, os.SEEK_SET)


def log_to_stderr(otherwise: Path | None = None) -> None:
    """A windowless program has no stderr, and logs to the file `otherwise`."""
    its_file = os.environ.pop(LOG_VARIABLE, None)
    handler: logging.Handler = _RotatingStderr(its_file) if its_file else logging.StreamHandler()
    if otherwise and sys.__stderr__ is None:
        from logging.handlers import RotatingFileHandler

        private_folder(otherwise.parent)
        handler = RotatingFileHandler(otherwise, maxBytes=_LOG_FILE_BYTES, backupCount=1, encoding="utf-8")
    handler.setFormatter(_OneLineEach("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("idlepool").setLevel(logging.INFO)


@contextmanager
def sole_instance(folder: Path, role: str) -> Iterator[None]:
    if (lock := try_lock(private_folder(folder) / "lock")) is None:
        raise UserError(
            f"this home's {role} is already running", fix="For a second one, set IDLEPOOL_HOME to another folder."
        )
    with lock:
        yield


def request_stop() -> None:
    """From any thread, and even before anything waits in `stop_requests`."""
    _stop_requested.set()
    for tell in _on_stop:
        with suppress(RuntimeError):  # That loop has closed.
            tell()


def stop_requests() -> "asyncio.Event":
    """Set by `request_stop` and, for a loop on the main thread, by signals."""
    import asyncio  # The shadow has no other use for it.

    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    _on_stop.append(lambda: loop.call_soon_threadsafe(stop.set))
    if _stop_requested.is_set():
        stop.set()
    if threading.current_thread() is not threading.main_thread():
        return stop
    if sys.platform == "win32":
        import win32api

        for number in stop_signals():
            signal.signal(number, lambda *_: request_stop())
        win32api.SetConsoleCtrlHandler(_hear_console, True)
    else:
        for number in stop_signals():
            loop.add_signal_handler(number, stop.set)
    return stop


def stop_signals() -> list[signal.Signals]:
    if sys.platform == "win32":
        return [signal.SIGINT, signal.SIGTERM, signal.SIGBREAK]
    # Under nohup, a closed terminal is no request to stop.
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]


def hear_signals_aside(then: Callable[[], None] = request_stop) -> None:
    """For a main thread that is about to vanish into a toolkit's loop, where Python's handlers never run."""
    button, bell = socket.socketpair()
    button.setblocking(False)
    signal.set_wakeup_fd(button.detach())
    for number in (numbers := stop_signals()):
        signal.signal(number, lambda *_: None)

    def listen() -> None:
        while heard := bell.recv(1):
            if heard[0] in numbers:
                then()

    threading.Thread(target=listen, name="signals", daemon=True).start()


def _hear_console(event: int) -> bool:
    if event not in (_CONSOLE_CLOSED, _SHUTTING_DOWN):
        return False
    request_stop()
    time.sleep(_CONSOLE_GRACE_SECONDS)  # Windows ends the process as soon as this returns.
    return True
