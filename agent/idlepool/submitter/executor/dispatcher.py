"""The Executor's one thread: it submits calls in clusters, settles their futures, and removes what is not wanted."""

import logging
import os
import shutil
import tempfile
import threading
from collections import deque
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from idlepool import clock, events
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Action, Selection
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import JobId, JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import following
from idlepool.submitter.api import queueing
from idlepool.submitter.api.exceptions import Error, SubmitError, UnreachableError, job_error
from idlepool.submitter.api.follower import CHECK_SECONDS, READ_SECONDS, Follower, Lookout
from idlepool.submitter.executor.calls import Call, collect
from idlepool.submitter.executor.recipe import Recipe
from idlepool.submitter.holds import needs_releasing
from idlepool.submitter.summon import summon_shadow
from idlepool.submitter.tenancy import Tenancy, clear_abandoned

log = logging.getLogger("idlepool")

_LARGEST_CLUSTER = 2000
_LONGEST_GATHERING_SECONDS = 1.0
_RETRY_SECONDS = 1.0
_LEAVING_SECONDS = 10.0
_REASON = "its call was cancelled, or has failed"


@dataclass
class _Batch:
    folder: Path
    calls: dict[int, Call]
    """By proc, until each job is over."""
    follower: Follower


class Dispatcher:
    def __init__(self, home: Home, client: PoolClient, recipe: Recipe) -> None:
        self._home, self._client, self._recipe = home, client, recipe
        self._lookout = Lookout(home, client)
        self._changed = threading.Condition()
        self._unsent: deque[Call] = deque()
        self._open: set[Call] = set()
        self._is_closing = False
        self._has_ended = threading.Event()
        self._process = os.getpid()
        # The rest belong to the thread.
        self._batches: dict[int, _Batch] = {}
        self._in_doubt: _Batch | None = None
        """The connection broke while it was being submitted."""
        self._removed: set[JobId] = set()
        self._newly_held: dict[JobId, Call] = {}
        self._has_unwanted = False
        self._thread = threading.Thread(target=self._run, name="idlepool.Executor", daemon=True)

    def add(self, calls: list[Call]) -> None:
        with self._changed:
            if self._is_closing:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._open.update(calls)
            for call in calls:
                self._watch(call)
            self._unsent.extend(calls)
            if self._thread.ident is None:
                self._thread.start()
            self._changed.notify()

    def close(self) -> None:
        """It goes on until every future is done."""
        with self._changed:
            self._is_closing = True
            self._changed.notify()

    def cancel(self, *, running_too: bool) -> None:
        with self._changed:
            calls = list(self._open)
        for call in calls:
            if running_too or not call.future.running():
                call.future.cancel()

    def join(self) -> None:
        """Not `Thread.join`, which before Python 3.13 takes the thread for ended once Ctrl-C has interrupted it."""
        is_started_here = self._thread.ident is not None and os.getpid() == self._process  # A fork has no thread.
        if is_started_here and self._thread is not threading.current_thread():
            while not self._has_ended.wait(0.2):  # On Windows, Ctrl-C does not end an endless wait.
                pass

    def _watch(self, call: Call) -> None:
        def forget(future: Future[Any]) -> None:
            with self._changed:
                self._open.discard(call)
                self._has_unwanted |= future.cancelled()
                self._changed.notify()

        call.future.add_done_callback(forget)

    def _run(self) -> None:
        with closing(self._client):
            try:
                self._tenancy = Tenancy.begin(self._home)
                try:
                    self._serve()
                finally:
                    self._leave()
            except BaseException as failure:  # No future may wait for a thread that has gone.
                self.close()
                for call in list(self._open):
                    call.fail(Error(str(failure)) if isinstance(failure, UserError) else failure)
            finally:
                self._has_ended.set()

    def _serve(self) -> None:
        with suppress(Unreachable):
            clear_abandoned(self._home, self._client)
        check_at, retry_at = clock.steady() + CHECK_SECONDS, 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._open or self._batches or self._is_closing)
                if self._is_closing and not self._open:
                    return
                self._changed.wait(READ_SECONDS)
            for batch in list(self._batches.values()):
                self._read(batch)
            try:
                if clock.steady() >= retry_at:
                    self._resolve_doubt()
                    self._judge_holds()
                    self._remove_unwanted()
                    self._send(self._gather())
            except (Unreachable, UnreachableError) as obstacle:
                self._lookout.say(f"{obstacle} The calls wait for it.")
                retry_at = clock.steady() + _RETRY_SECONDS
            if clock.steady() >= check_at:
                self._lookout.check([batch.follower for batch in self._batches.values()])
                check_at = clock.steady() + CHECK_SECONDS

    def _gather(self) -> list[Call]:
        """While calls keep coming, so that a loop of submits makes one cluster."""
        until = clock.steady() + _LONGEST_GATHERING_SECONDS
        with self._changed:
            seen = 0
            while seen < (seen := len(self._unsent)) < _LARGEST_CLUSTER and clock.steady() < until:
                self._changed.wait_for(lambda: self._is_closing, READ_SECONDS)
            taken = [self._unsent.popleft() for _ in range(min(len(self._unsent), _LARGEST_CLUSTER))]
        return [call for call in taken if not call.future.done()]

    def _send(self, calls: list[Call]) -> None:
        if not calls:
            return
        folder, numbers = Path(tempfile.mkdtemp(dir=self._tenancy.folder)), []

        def note(cluster: int) -> None:
            numbers.append(cluster)
            self._tenancy.note_feed(cluster)

        try:
            source = self._recipe.lay_out(calls, folder, self._tenancy.name)
            queueing.queue(self._home, self._client, source, self._lookout.say, note)
        except UnreachableError:
            if numbers:
                self._in_doubt = _Batch(folder, dict(enumerate(calls)), Follower(self._home, numbers[0]))
            else:
                self._put_back(calls, folder)
            raise
        except (SubmitError, OSError) as mistake:
            for cluster in numbers:
                self._tenancy.discard_feed(cluster)
            shutil.rmtree(folder, ignore_errors=True)
            for call in calls:
                call.fail(SubmitError(str(mistake).replace(f"{folder / 'requirements.txt'}", "packages")))
        else:
            self._adopt(_Batch(folder, dict(enumerate(calls)), Follower(self._home, numbers[0])))

    def _resolve_doubt(self) -> None:
        if batch := self._in_doubt:
            try:
                following.is_queued(self._client, JobPattern(batch.follower.cluster))
                self._adopt(batch)
            except following.NoSuchJob:
                self._tenancy.discard_feed(batch.follower.cluster)
                self._put_back(list(batch.calls.values()), batch.folder)
            self._in_doubt = None

    def _put_back(self, calls: list[Call], folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        with self._changed:
            self._unsent.extendleft(reversed(calls))

    def _adopt(self, batch: _Batch) -> None:
        self._batches[batch.follower.cluster] = batch
        self._has_unwanted = True  # Some may have been cancelled meanwhile.
        for proc, call in batch.calls.items():
            call.function = call.arguments = b""
            (batch.folder / f"{proc}.calls").unlink()

    def _read(self, batch: _Batch) -> None:
        for event in batch.follower.fresh():
            call = batch.calls[event.job.proc]
            match event:
                case events.Started() | events.Evicted():
                    call.future.is_on_a_machine = isinstance(event, events.Started)
                case events.Held():
                    call.future.is_on_a_machine = False
                    self._newly_held[event.job] = call
                case events.Removed():
                    call.fail(job_error(event.job, "was removed", event.reason))
                case events.Finished() if not call.future.done():
                    call.settle(collect(batch.folder, event, call.count, self._recipe.packages))
            if isinstance(event, events.Removed | events.Finished):
                del batch.calls[event.job.proc]
                self._removed.discard(event.job)
        if not batch.calls or batch.follower.is_gone:
            for proc, call in batch.calls.items():
                call.fail(job_error(JobId(batch.follower.cluster, proc), "has left the queue with no result"))
            del self._batches[batch.follower.cluster]
            self._tenancy.discard_feed(batch.follower.cluster)
            shutil.rmtree(batch.folder, ignore_errors=True)

    def _judge_holds(self) -> None:
        if not self._newly_held:
            return
        for ad in self._client.jobs(Selection([JobPattern(*job) for job in self._newly_held])):
            job, reason = JobId(ad["ClusterId"], ad["ProcId"]), ad.get("HoldReason", "")
            if needs_releasing(ad):
                self._newly_held[job].fail(job_error(job, "was held", reason))
                self._has_unwanted = True
            elif ad["JobStatus"] == JobStatus.HELD:
                self._lookout.say(f"A job is held until its periodic_release frees it: {reason}")
        self._newly_held.clear()

    def _remove_unwanted(self) -> None:
        with self._changed:
            has_unwanted, self._has_unwanted = self._has_unwanted, False
        if not has_unwanted:
            return
        jobs = {
            JobId(cluster, proc)
            for cluster, batch in self._batches.items()
            for proc, call in batch.calls.items()
            if call.future.done()
        } - self._removed
        try:
            if jobs:
                self._client.act(Action("remove", Selection([JobPattern(*job) for job in jobs]), _REASON))
        except Unreachable:
            self._has_unwanted = True
            raise
        self._removed |= jobs

    def _leave(self) -> None:
        """Waits a little for the last jobs to leave the queue, so that the folder outlasts their deliveries."""
        ours = Selection(constraint=self._tenancy.constraint)
        with suppress(UserError):
            self._has_unwanted = True
            self._remove_unwanted()
            summon_shadow(self._home)
            self._client.wait(ours, _LEAVING_SECONDS)
        try:
            self._tenancy.end(self._client, _REASON)
        except UserError as obstacle:
            log.warning("%s. Any jobs that are left will be removed once it answers.", obstacle.cause)
