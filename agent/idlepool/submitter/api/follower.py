"""Reading a cluster's feed as the public events. The manager is asked only now and then, in case it has stalled."""

import logging
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from idlepool import events
from idlepool.formats import userlog
from idlepool.home import Home
from idlepool.protocol.api import Selection
from idlepool.protocol.fairness import prospects
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import JobId, JobPattern
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import feeds
from idlepool.submitter.api.exceptions import RefusedError, in_public_terms
from idlepool.submitter.summon import summon_shadow

log = logging.getLogger("idlepool")

READ_SECONDS = 0.05
CHECK_SECONDS = 3.0


class Follower:
    def __init__(self, home: Home, cluster: int, procs: set[int] | None = None) -> None:
        try:
            self._reader = feeds.Reader(home, cluster)
        except FileNotFoundError:
            cause = "they are kept for a week, and only for what Pool.submit queued from this home"
            raise RefusedError(f"there are no events of cluster {cluster}: {cause}") from None
        self.cluster = cluster
        self.unfinished = set(range(self._reader.size)) if procs is None else procs
        if (last := max(self.unfinished)) >= self._reader.size:
            raise RefusedError(f"there is no job {cluster}.{last}")
        self.is_gone = False
        """The manager has none of its jobs, so the feed will grow no more."""

    def fresh(self) -> list[events.Event]:
        found = []
        for entry in self._reader.fresh():
            if entry.proc in self.unfinished and (event := _public(entry, self.cluster)):
                found.append(event)
                if isinstance(event, events.Finished | events.Removed):
                    self.unfinished.remove(entry.proc)
        return found


class Lookout:
    """Keeps the shadow alive, and says once of each thing that would make a wait endless."""

    def __init__(self, home: Home, client: PoolClient) -> None:
        self._home, self._client = home, client
        self._said: set[str] = set()

    def check(self, followers: list[Follower]) -> None:
        with in_public_terms():
            summon_shadow(self._home)
            try:
                for follower in followers:
                    self._check(follower)
            except Unreachable as obstacle:
                self.say(f"{obstacle.cause}. Still waiting.")

    def say(self, sentence: str) -> None:
        if sentence not in self._said:
            self._said.add(sentence)
            log.warning("%s", sentence)

    def _check(self, follower: Follower) -> None:
        batches = self._client.batches(Selection([JobPattern(follower.cluster)]))
        follower.is_gone = not batches
        for batch in batches:
            if batch.delivery_problem:
                self.say(f"Results wait in the pool: {batch.delivery_problem}")
            if batch.idle and not batch.running:
                with suppress(IndexError):
                    job = self._client.jobs(Selection([JobPattern(*batch.first)]))[0]
                    if not (outlook := prospects(self._client, job)).suitable:
                        self.say(f"A job waits until a machine matches it. {outlook.sentence}")


def _public(entry: feeds.Entry, cluster: int) -> events.Event | None:
    common: dict[str, Any] = {"job": JobId(cluster, entry.proc), "time": datetime.fromtimestamp(entry.at, UTC)}
    match entry.event:
        case userlog.Submitted():
            return events.Submitted(**common)
        case userlog.Executing(host=host):
            return events.Started(**common, machine=host)
        case userlog.Suspended():
            return events.Suspended(**common)
        case userlog.Unsuspended():
            return events.Resumed(**common)
        case userlog.Evicted(reason=reason) | userlog.Requeued(reason=reason):
            return events.Evicted(**common, reason=reason)
        case userlog.Held(reason=reason, code=code):
            return events.Held(**common, reason=reason, code=code)
        case userlog.Released():
            return events.Released(**common)
        case userlog.Terminated(exit_code=exit_code, signal=signal):
            return events.Finished(**common, exit_code=None if signal else exit_code, signal=signal or None)
        case userlog.Aborted(reason=reason):
            return events.Removed(**common, reason=reason)
    return None
