"""A cluster's events, kept for programs that follow it. The manager forgets an event once the shadow has it.

A feed is a file of JSON lines: the number of jobs, then the events. The shadow adds to a feed if there is one,
before it tells the manager, so a crash can repeat an event or tear a line but lose nothing.
"""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from idlepool.durable import private_folder, sync_file, write_file
from idlepool.formats.userlog import LogEvent
from idlepool.home import Home
from idlepool.protocol.api import Delivery

log = logging.getLogger(__name__)

_KEPT_SECONDS = 7 * 86400


class Entry(msgspec.Struct, frozen=True, array_like=True):
    proc: int
    number: int
    at: float
    event: LogEvent


def begin(home: Home, cluster: int, size: int) -> None:
    """Before the manager hears of the cluster."""
    private_folder(_folder(home))
    write_file(_path(home, cluster), b"%d\n" % size)


def discard(home: Home, cluster: int) -> None:
    with suppress(OSError):
        _path(home, cluster).unlink()


def discard_old(home: Home, queued: Container[int]) -> None:
    for path in _folder(home).glob("[0-9]*"):
        with suppress(OSError, ValueError):
            if int(path.name) not in queued and path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()


def add(home: Home, deliveries: Iterable[Delivery]) -> None:
    by_cluster: defaultdict[int, list[Entry]] = defaultdict(list)
    for each in deliveries:
        by_cluster[each.job.cluster].append(Entry(each.job.proc, each.number, each.at, each.event))
    for cluster, entries in by_cluster.items():
        try:
            with suppress(FileNotFoundError), _path(home, cluster).open("r+b") as file:
                file.seek(0, os.SEEK_END)
                file.write(b"\n" + msgspec.json.Encoder().encode_lines(entries))
                file.flush()
                sync_file(file.fileno())
        except OSError as failure:  # Results matter more. A follower notices once the jobs have left the queue.
            log.warning("Cannot keep the events of cluster %d: %s", cluster, failure)


class Reader:
    def __init__(self, home: Home, cluster: int) -> None:
        """Raises FileNotFoundError if the cluster has no feed."""
        self._path = _path(home, cluster)
        with self._path.open("rb") as file:
            self.size = int(file.readline())
            self._offset = file.tell()
        self._read_through: dict[int, int] = {}

    def fresh(self) -> list[Entry]:
        """Those not given before."""
        text = b""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._offset)
            text = file.read()
        text = text[: text.rfind(b"\n") + 1]
        self._offset += len(text)
        entries = []
        for line in text.splitlines():
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                entry = msgspec.json.decode(line, type=Entry)
                if entry.number > self._read_through.get(entry.proc, -1):
                    self._read_through[entry.proc] = entry.number
                    entries.append(entry)
        return entries


def _folder(home: Home) -> Path:
    return home.shadow_folder / "feeds"


def _path(home: Home, cluster: int) -> Path:
    return _folder(home) / str(cluster)
