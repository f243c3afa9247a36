"""The shadow: a home's one background process, which brings results home and goes when none is awaited."""

import importlib
import logging
import os
import sqlite3
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

from idlepool import clock
from idlepool.daemon import log_to_stderr
from idlepool.database import DiskFull
from idlepool.errors import UserError
from idlepool.full_disk import is_for_want_of_room
from idlepool.garbage import skip_last_collection
from idlepool.home import Home
from idlepool.locks import try_lock
from idlepool.protocol.api import Delivery, DeliveryRequest
from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import JobId
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import feeds, notices, tenancy
from idlepool.submitter.courier import Receipt, deliver
from idlepool.submitter.dag.liaison import Liaison
from idlepool.submitter.ledger import Ledger
from idlepool.submitter.lingering import await_more_jobs
from idlepool.submitter.local.runner import LocalRunner
from idlepool.submitter.serving import serving_files
from idlepool.submitter.summon import AHEAD, note_loaded
from idlepool.submitter.writing import enclosed_or

log = logging.getLogger("idlepool.shadow")

_POLL_SECONDS = 30.0
_GLANCE_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 30
_FOR_A_DAG = ("idlepool.submitter.dag.runner", "idlepool.formats.submit.submit_file")


class _Rounds:
    """Reads the home's events in order. A job that fails is passed over until the next round from the top."""

    def __init__(self, client: PoolClient, ledger: Ledger, local: LocalRunner, dags: Liaison) -> None:
        self._client, self._ledger, self._local, self._dags = client, ledger, local, dags
        self._cursor = 0
        self._is_first = True
        self._receipt = Receipt()
        self._passed_over: set[JobId] = set()
        self._retry_at = 0.0
        self._delays = retry_delays(_LONGEST_RETRY_SECONDS)

    def step(self) -> bool:
        """False once the home has no job left in the queue, and no DAG to clear up after."""
        if self._passed_over and clock.steady() >= self._retry_at:
            self._cursor, self._passed_over = 0, set()
        patience = min(max(self._retry_at - clock.steady(), 0), _POLL_SECONDS) if self._passed_over else _POLL_SECONDS
        if self._is_first:  # Local jobs that an earlier shadow was told of are no news, and would not end the poll.
            self._is_first, patience = False, 0
        tenancy.clear_abandoned(self._ledger.home, self._client)
        # Read before asking: a cluster that is confirmed meanwhile is missing from the answer, but not finished.
        confirmed = self._ledger.confirmed()
        acknowledged = list(self._receipt.delivered.items()), list(self._receipt.failed.items())
        answer = self._client.deliveries(DeliveryRequest(self._cursor, patience, *acknowledged))
        if self._ledger.endings.catch_up(self._client, answer):
            self._cursor, self._receipt, self._is_first = 0, Receipt(), True
            self._local.repeat_reports()
            self._dags.repeat_reports()
            return True
        self._local.follow(self._dags.follow(self._client, answer, confirmed))
        if unconfirmed := set(answer.open_clusters) - confirmed:
            self._ledger.confirm(unconfirmed)
        gone = (confirmed | self._ledger.never_confirmed(time.time())) - {*answer.open_clusters, *self._dags.unfinished}
        if gone:
            self._ledger.forget(gone)
            self._dags.note_forgotten(gone & confirmed)

        due = [delivery for delivery in answer.deliveries if delivery.job not in self._passed_over]
        self._receipt = deliver(due, self._ledger, enclosed_or(self._client.download, answer.enclosed))
        self._announce(due)
        if self._receipt.failed and not self._passed_over:
            self._retry_at = clock.steady() + 1 + next(self._delays)
        if any(delivery.abandoned and delivery.job in self._passed_over for delivery in answer.deliveries):
            self._retry_at = 0
        self._passed_over |= self._receipt.failed.keys()
        self._cursor = answer.deliveries[-1].cursor if answer.deliveries else self._cursor
        if self._dags.unfinished and not answer.open_clusters:
            time.sleep(_GLANCE_SECONDS)  # With no job in the queue, the manager answers at once.
        return bool(answer.open_clusters or self._dags.unfinished)

    def _announce(self, deliveries: list[Delivery]) -> None:
        on_disk = [each for each in deliveries if each.number <= self._receipt.delivered.get(each.job, -1)]
        self._dags.hear(on_disk, self._receipt.failed)
        feeds.add(self._ledger.home, on_disk)
        self._ledger.endings.note(on_disk)
        for notice in self._ledger.watchlist.hear((each.job, each.event) for each in on_disk):
            notices.show(notice)


def _serve(home: Home, ledger: Ledger) -> None:
    delays = retry_delays(10)
    last_obstacle = ""
    local, dags = LocalRunner(home), Liaison(ledger)
    while True:
        try:
            with closing(PoolClient(home)) as client:
                rounds = _Rounds(client, ledger, local, dags)
                while rounds.step():
                    delays, last_obstacle = retry_delays(10), ""
            local.finish()
            dags.finish()
            return
        except (Unreachable, sqlite3.OperationalError, OSError) as obstacle:
            if isinstance(obstacle, OSError) and not is_for_want_of_room(obstacle):
                raise
            if str(obstacle) != last_obstacle:
                log.warning("%s", last_obstacle := str(obstacle))
            if isinstance(obstacle, DiskFull | OSError):
                _report_full_disk(home)
            time.sleep(next(delays))


def _report_full_disk(home: Home) -> None:
    """The shadow's log is on that very disk, so only the manager can tell the user."""
    problem = f"cannot write in {home.shadow_folder}: its disk is full"
    with suppress(Unreachable), closing(PoolClient(home)) as client:
        due = client.deliveries(DeliveryRequest(0, 0)).deliveries
        client.deliveries(DeliveryRequest(0, 0, [], list({each.job: problem for each in due}.items())))


def _settle_in(home: Home) -> Ledger:
    """Waits for as long as there is no room."""
    delays = retry_delays(10)
    while True:
        try:
            (home.shadow_folder / "pid").write_text(str(os.getpid()))
            return Ledger(home)
        except (DiskFull, OSError) as obstacle:
            if isinstance(obstacle, OSError) and not is_for_want_of_room(obstacle):
                raise
            _report_full_disk(home)
            time.sleep(next(delays))


def _take_lock(home: Home) -> BinaryIO | None:
    for _ in range(10):  # A client that looks for us holds it for a moment.
        if lock := try_lock(home.shadow_folder / "lock"):
            return lock
        time.sleep(0.05)
    return None


def run_shadow(home: Home, *, came_ahead: bool = False) -> None:
    """Unless it `came_ahead`, an empty ledger means that a restored manager has jobs which have ended here."""
    if not Ledger.exists(home):
        return
    while lock := _take_lock(home):
        with ExitStack() as held:
            try:
                ledger = held.enter_context(closing(_settle_in(home)))
                if not (came_ahead and ledger.is_empty()):  # The submit that it came for may have had a mistake.
                    with serving_files(home):
                        _serve(home, ledger)
                        while await_more_jobs(ledger):
                            _serve(home, ledger)
            finally:
                (home.shadow_folder / "pid").unlink(missing_ok=True)
                lock.close()
            # A submit that found the lock still held has left its jobs to us.
            if not ledger.confirmed():
                return


if __name__ == "__main__":
    skip_last_collection()
    log_to_stderr()
    if came_ahead := AHEAD in os.environ:
        for module in _FOR_A_DAG if os.environ.pop(AHEAD) == "dag" else ():
            importlib.import_module(module)
        sys.stdin.buffer.read()
    note_loaded(summoned_for := Home.at(Path(sys.argv[1])))
    try:
        run_shadow(summoned_for, came_ahead=came_ahead)
    except UserError as obstacle:
        log.error("Stopping: %s", obstacle)
