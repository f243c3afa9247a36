"""Following a user log. HTCondor has written a job's first event when its submit returns; here the shadow does."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from idlepool import clock
from idlepool.protocol.ids import JobId

if TYPE_CHECKING:
    from idlepool.formats.submit import Cluster

SUBMITTED, EXECUTING, TERMINATED, ABORTED = 0, 1, 5, 9
LOOK_AGAIN_SECONDS = 0.05
_PATIENCE_SECONDS = 10
_TAIL_BYTES = 1 << 22
_HEADER = re.compile(rb"(\d{3}) \((\d{1,15})\.(\d{1,15})\.\d+\) ")


class Event(NamedTuple):
    number: int
    job: JobId
    text: str


class LogReader:
    """It holds no file open, since the log may be replaced or, on Windows, locked by that."""

    def __init__(self, path: str, *, only_the_tail: bool = False) -> None:
        self._path = path
        self._offset: int | None = None if only_the_tail else 0

    def new_events(self) -> Iterator[Event]:
        """Those that are whole. A missing log has none."""
        with suppress(FileNotFoundError), open(self._path, "rb") as log:
            size = log.seek(0, 2)
            if self._offset is None or self._offset > size:
                self._offset = max(size - _TAIL_BYTES, 0) if self._offset is None else 0
            log.seek(self._offset)
            lines: list[bytes] = []
            for line in log:
                lines.append(line)
                if line in (b"...\n", b"...\r\n"):
                    text, lines = b"".join(lines), []
                    self._offset += len(text)
                    if header := _HEADER.match(text):
                        number, cluster, proc = map(int, header.groups())
                        yield Event(number, JobId(cluster, proc), text.decode(errors="replace"))


def await_submissions(clusters: "list[Cluster]") -> None:
    last = {}
    for cluster in clusters:
        for proc, difference in enumerate(cluster.differences):
            if isinstance(log := difference.get("UserLog", cluster.ad.get("UserLog")), str):
                last[log] = JobId(cluster.id, proc)
    await_mentions(last)


def await_mentions(jobs: Mapping[str, JobId]) -> None:
    """Until each log tells of its job. Not for long: the jobs are queued, whatever becomes of their logs."""
    deadline = clock.steady() + _PATIENCE_SECONDS
    for path, job in jobs.items():
        reader = LogReader(path, only_the_tail=True)
        with suppress(OSError):
            while clock.steady() < deadline and all(event.job != job for event in reader.new_events()):
                time.sleep(LOOK_AGAIN_SECONDS)
