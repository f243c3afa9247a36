"""`idlepool.Pool`."""

import math
import os
import time
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, Self

from idlepool import clock
from idlepool.classad import ClassAd, ClassAdSyntaxError, Expr, parse
from idlepool.classad.analysis import is_true
from idlepool.errors import UserError
from idlepool.events import Event
from idlepool.home import Home
from idlepool.protocol.api import Action, Selection
from idlepool.protocol.https import Refused, Unreachable
from idlepool.protocol.ids import JobId
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import following
from idlepool.submitter.api import queueing
from idlepool.submitter.api.describing import Description, Item, source_of
from idlepool.submitter.api.exceptions import RefusedError, SubmitWarning, in_public_terms, job_error
from idlepool.submitter.api.follower import CHECK_SECONDS, READ_SECONDS, Follower, Lookout
from idlepool.submitter.api.jobs import Job, Jobs, Submission, job_of, patterns_of
from idlepool.submitter.summon import summon_shadow
from idlepool.text import printable

_WHOLE_HISTORY = 10_000_000


class Pool:
    """The pool that this account has joined, or that the home in the folder `home` has. Threads may share it."""

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self._home = home_at(home)
        with in_public_terms():
            self._connection: PoolClient | None = PoolClient(self._home)
            queueing.tidy_feeds(self._home)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<idlepool.Pool {f'at {self._connection.addresses[0]}' if self._connection else 'closed'}>"

    def close(self) -> None:
        """Closes the connections. Jobs go on, and their results still come home."""
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def submit(
        self, description: Description, *, count: int | None = None, items: Iterable[Item] | None = None
    ) -> Submission:
        """Queues `count` jobs, or that many for each of `items`: all of them, or none.

        `description` is a mapping of submit commands, the text of a submit file, or its path as a `Path`.
        A mapping's values and the items are plain text. Only a `Template` has macros, such as an item's keys.
        """
        said: list[str] = []
        source = source_of(description, count, items, said.append)
        submission = queueing.queue(self._home, self._client, source, said.append)
        for warning in said:
            warnings.warn(warning, SubmitWarning, stacklevel=2)
        return submission

    def jobs(
        self, jobs: Jobs | None = None, *, constraint: str | Expr | None = None, all_users: bool = False
    ) -> list[Job]:
        """Those in the queue, in order of id. By default, all of yours."""
        with in_public_terms():
            selection = _selection(jobs, constraint, all_users)
            return list(map(job_of, self._client.jobs(selection))) if selection else []

    def history(
        self,
        jobs: Jobs | None = None,
        *,
        constraint: str | Expr | None = None,
        all_users: bool = False,
        limit: int | None = None,
    ) -> list[Job]:
        """Those that have left the queue, latest first. By default, all of yours."""
        if limit is not None and limit < 1:
            raise ValueError(f"limit must be 1 or more, not {limit}")
        with in_public_terms():
            selection, most = _selection(jobs, constraint, all_users), min(limit or _WHOLE_HISTORY, _WHOLE_HISTORY)
            return list(map(job_of, self._client.history(selection, most))) if selection else []

    def machines(self, *, constraint: str | Expr | None = None) -> list[ClassAd]:
        """The ads of the connected machines, in order of name."""
        try:
            test = parse(_text_of(constraint) or "true")
        except ClassAdSyntaxError as fault:
            raise RefusedError(f"the constraint is not an expression: {fault}") from None
        with in_public_terms():
            return [ad for ad in map(ClassAd.from_json, self._client.machines()) if is_true(test.evaluate(ad))]

    def wait(self, jobs: Jobs, *, timeout: float | None = None) -> list[Job]:
        """The jobs in order of id, once each is removed or has completed and its outputs are in place.

        Raises JobError once all that are left need a person, and TimeoutError after `timeout` seconds.
        The manager may restart meanwhile.
        """
        deadline, lookout = _deadline(timeout), Lookout(self._home, self._client)
        with in_public_terms():
            if not (patterns := patterns_of(jobs)):
                return []
            try:
                finished, stuck = following.wait(self._home, self._client, patterns, timeout, lookout.say)
            except UserError as obstacle:
                if isinstance(obstacle, Refused | following.NoSuchJob) or clock.steady() < deadline:
                    raise
                batches = [] if isinstance(obstacle, Unreachable) else self._client.batches(Selection(patterns))
                why = next((f": {each.idle_reason}" for each in batches if each.idle_reason), "")
                why = f": {obstacle.cause}" if isinstance(obstacle, Unreachable) else why
                raise TimeoutError(f"the jobs did not finish within {timeout:g} s{why}") from None
        for job in map(job_of, stuck):
            problem = job.ad.get("DeliveryProblem")
            raise job_error(job.id, "cannot be delivered" if problem else "is held", problem or job.reason)
        return list(map(job_of, finished))

    def events(self, jobs: Jobs, *, timeout: float | None = None) -> Iterator[Event]:
        """Each job's events from its first, in order, until all have finished or been removed.

        The iterator raises TimeoutError if it would have to wait beyond `timeout` seconds from this call.
        The manager may restart meanwhile.
        """
        procs: dict[int, set[int] | None] = {}
        with in_public_terms():
            for cluster, proc in patterns_of(jobs):
                others = procs.get(cluster, set())
                procs[cluster] = None if proc is None or others is None else others | {proc}
        followers = [Follower(self._home, cluster, each) for cluster, each in procs.items()]
        return _follow(followers, Lookout(self._home, self._client), _deadline(timeout))

    def cancel(self, jobs: Jobs, *, reason: str = "") -> list[JobId]:
        """Removes jobs from the queue, running or not. Returns those that were still in it."""
        return self._act("remove", jobs, reason)

    def hold(self, jobs: Jobs, *, reason: str = "") -> list[JobId]:
        """Stops jobs, and keeps them back until they are released. Returns those that this changed."""
        return self._act("hold", jobs, reason)

    def release(self, jobs: Jobs, *, reason: str = "") -> list[JobId]:
        """Lets held jobs run again. Returns those that were held."""
        return self._act("release", jobs, reason)

    @property
    def _client(self) -> PoolClient:
        if (connection := self._connection) is None:
            raise RuntimeError("this Pool is closed")
        return connection

    def _act(self, verb: Literal["remove", "hold", "release"], jobs: Jobs, reason: str) -> list[JobId]:
        with in_public_terms():
            if not (patterns := patterns_of(jobs)):
                return []
            # A mistaken id changes nothing. If a cluster's last job exists, so do those before it.
            in_order = sorted(patterns, key=lambda pattern: pattern.proc or 0)
            for last in {pattern.cluster: pattern for pattern in in_order}.values():
                following.is_queued(self._client, last)
            affected = self._client.act(Action(verb, Selection(patterns), printable(reason)))
            summon_shadow(self._home)
            return affected


def home_at(folder: str | os.PathLike[str] | None) -> Home:
    return Home.current() if folder is None else Home.at(Path(folder))


def _selection(jobs: Jobs | None, constraint: str | Expr | None, all_users: bool) -> Selection | None:
    """None for an empty list, which the manager would take for all."""
    patterns = [] if jobs is None else patterns_of(jobs)
    return Selection(patterns, all_users, constraint=_text_of(constraint)) if patterns or jobs is None else None


def _text_of(constraint: str | Expr | None) -> str:
    if not isinstance(constraint, str | Expr | None):
        raise TypeError(f"a constraint is text, such as 'JobStatus == 5', not {constraint!r}")
    return "" if constraint is None else str(constraint)


def _deadline(timeout: float | None) -> float:
    return clock.steady() + (math.inf if timeout is None else timeout)


def _follow(followers: list[Follower], lookout: Lookout, deadline: float) -> Iterator[Event]:
    check_at = clock.steady() + CHECK_SECONDS
    while True:
        news = [event for follower in followers for event in follower.fresh()]
        yield from news
        if not (followers := [each for each in followers if each.unfinished]):
            return
        if news:
            continue
        for follower in followers:
            if follower.is_gone:
                job = JobId(follower.cluster, min(follower.unfinished))
                raise job_error(job, "is not in the queue, and its last event has not arrived")
        if clock.steady() >= deadline:
            raise TimeoutError(f"{sum(len(each.unfinished) for each in followers)} of the jobs did not finish in time")
        if clock.steady() >= check_at:
            lookout.check(followers)
            check_at = clock.steady() + CHECK_SECONDS
        time.sleep(READ_SECONDS)
