"""Keeps the list of logins up to date, from the best source that the machine has."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from idlepool.workstation.logins.login import Roll, Source

if sys.platform == "win32":
    from idlepool.workstation.windows.logins import list_logins
elif sys.platform == "darwin":
    from idlepool.workstation.macos.logins import list_logins
else:
    from idlepool.workstation.logins.logind import Logind, NoLogind
    from idlepool.workstation.logins.utmp import read_utmp

# logind announces changes, but older ones are silent when a login closes and leaves programs behind.
_RECHECK_SECONDS = 60
_RETRY_SECONDS = 2 if sys.platform == "linux" else 1

_log = logging.getLogger(__name__)


def call_roll(root: Path) -> Roll:
    return next(_rolls(root))


def follow_logins(root: Path, tell: Callable[[Roll], None], stop: threading.Event) -> None:
    """Blocks, so it wants a thread of its own."""
    told = None
    while not stop.is_set():
        for roll in _rolls(root):
            if stop.is_set():
                return
            if roll != told:
                tell(told := roll)
        stop.wait(_RETRY_SECONDS)


def _rolls(root: Path) -> Iterator[Roll]:
    """Ends, after at least one, when there is no logind to announce the next."""
    try:
        if sys.platform == "linux":
            try:
                with closing(Logind(root)) as logind:
                    logind.subscribe()
                    while True:
                        yield Roll(Source.LOGIND, logind.logins())
                        logind.await_change(_RECHECK_SECONDS)
            except NoLogind:
                logins = read_utmp(root)
                yield Roll(Source.NONE) if logins is None else Roll(Source.UTMP, logins)
        else:
            yield Roll(Source.SYSTEM, list_logins())
    except Exception as error:
        _log.debug("listing the logins failed", exc_info=True)
        cause = "logind does not answer" if isinstance(error, TimeoutError) else repr(error)
        yield Roll(Source.NONE, fault=f"Who is logged in cannot be read ({cause}). If this lasts, restart the machine.")
