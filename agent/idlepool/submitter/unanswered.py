"""Submits that ended without the manager's answer, so that to run one again queues its jobs once.

Each has a file, which its process keeps locked and removes once it has the answer. The name is all that it says.
"""

import hashlib
import itertools
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from idlepool.durable import private_folder
from idlepool.formats.submit import Cluster
from idlepool.home import Home
from idlepool.locks import try_lock
from idlepool.protocol.api import Selection
from idlepool.protocol.https import Refused, Unreachable
from idlepool.protocol.ids import JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import parcels
from idlepool.submitter.parcels import Parcel

Prepare = Callable[[Iterator[str]], tuple[list[Cluster], Parcel]]

_REMEMBERED_SECONDS = 86400
_WHOLE_HISTORY = 10_000_000


class Attempt(NamedTuple):
    command: str
    """A digest of what was asked for."""
    key: str
    contents: str = ""
    """A digest of the jobs and their inputs."""

    @classmethod
    def of(cls, command: object) -> "Attempt":
        return cls(_digest(ascii(command).encode()), secrets.token_hex(12))

    def keys(self) -> Iterator[str]:
        """The same keys give the same cluster numbers."""
        return (f"{self.key}-{number}" for number in itertools.count())

    def holding(self, parcel: Parcel) -> "Attempt":
        return self._replace(contents=_digest(msgspec.json.encode(parcel.clusters)))


def queue_once(
    home: Home, client: PoolClient, command: object, prepare: Prepare, warn: Callable[[str], None]
) -> list[Cluster]:
    attempt = Attempt.of(command)
    if earlier := _take_over(home, attempt.command):
        with _awaiting_answer(home, earlier):
            clusters, parcel = prepare(earlier.keys())
            is_same, fate = earlier.holding(parcel) == earlier, _fate_of(client, clusters[0].id)
            if is_same and not fate:  # The manager may yet take the earlier one, so the numbers stay.
                _send(home, client, parcel)
                return clusters
            if fate and JobStatus.REMOVED not in fate:
                queued = f"This submit was cut short last time, but cluster {clusters[0].id} was queued"
                if is_same:
                    warn(f"{queued}, so it is not queued again. To run the jobs twice, submit once more.")
                    return clusters
                warn(f"{queued}. The jobs or their inputs now differ from it, so these are queued as well.")
    clusters, parcel = prepare(attempt.keys())
    with _awaiting_answer(home, attempt.holding(parcel)):
        _send(home, client, parcel)
    return clusters


def _send(home: Home, client: PoolClient, parcel: Parcel) -> None:
    try:
        parcels.send(home, parcel, partial(parcels.post_for_a_while, client))
    except Unreachable as obstacle:
        fix = "The jobs may have been queued. Run the same command again later: that queues them only if they were not."
        raise Unreachable(obstacle.cause, fix=fix) from None


def _take_over(home: Home, command: str) -> Attempt | None:
    """One like it whose process has gone. No other submit can then have it."""
    for path in _folder(home).glob("*.*.*"):
        with suppress(OSError):
            details, earlier = path.stat(), Attempt(*path.name.split(".", 2))
            if details.st_mtime < time.time() - _REMEMBERED_SECONDS:
                path.unlink()
            elif earlier.command == command and details.st_size and (lock := try_lock(path)):
                with lock:
                    if not os.fstat(lock.fileno()).st_size:
                        continue
                    lock.truncate(0)
                path.unlink()
                return earlier
    return None


@contextmanager
def _awaiting_answer(home: Home, attempt: Attempt) -> Iterator[None]:
    path = private_folder(_folder(home)) / ".".join(attempt)
    lock = try_lock(path)
    assert lock is not None
    with lock:
        lock.truncate(1)  # An empty one is left alone: it may not be locked yet, or no longer.
        try:
            yield
        except Refused:
            _withdraw(lock, path)
            raise
        _withdraw(lock, path)


def _fate_of(client: PoolClient, cluster: int) -> set[JobStatus]:
    """The states of its jobs. Empty if it was never queued."""
    selection = Selection([JobPattern(cluster)], attributes=["JobStatus"])
    return {JobStatus(job["JobStatus"]) for job in client.jobs(selection) + client.history(selection, _WHOLE_HISTORY)}


def _withdraw(lock: BinaryIO, path: Path) -> None:
    with suppress(OSError):
        lock.truncate(0)
        lock.close()
        path.unlink()


def _folder(home: Home) -> Path:
    return home.shadow_folder / "unanswered"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
