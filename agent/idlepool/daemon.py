"""What the manager and the agent share as long-running programs."""

import asyncio
import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from idlepool.durable import private_folder
from idlepool.errors import UserError
from idlepool.locks import try_lock
from idlepool.text import printable


class _OneLineEach(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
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


def stop_requests() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a closed terminal is no request to stop.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
