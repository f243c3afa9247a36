"""The thread on which the shadow runs all of its DAGs.

Every event goes into the journal first, whichever thread has it, and the cores hear only what is read back from
there. So a core that is rebuilt after a crash has heard the same events in the same order.
"""

import logging
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from heapq import heappop, heappush

from idlepool.home import Home
from idlepool.protocol.api import LocalJob
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.dag import events, instructions
from idlepool.submitter.dag.journal import Journal
from idlepool.submitter.dag.reporting import Reporter
from idlepool.submitter.dag.shell import Shell, patiently
from idlepool.submitter.ledger import Ledger

log = logging.getLogger(__name__)

_LONGEST_WAIT_SECONDS = 60
"""A thread's timer may stand still while the machine sleeps, and the wall clock may be set."""


class DagRunner:
    def __init__(self, home: Home, client: Callable[[], PoolClient]) -> None:
        self._home, self._client = home, client
        self._wanted: dict[int, LocalJob | None] = {}
        self._inbox: deque[tuple[int, events.Event]] = deque()
        self._forgotten: deque[int] = deque()
        self._in_doubt: set[int] = set()
        """The clusters that an earlier shadow was sending, and that the ledger lacks."""
        self._news = threading.Event()
        self._is_closing = False
        self._runs: dict[int, tuple[Shell, Reporter]] = {}
        self._alarms: list[tuple[float, int]] = []
        self._rebuilding: set[int] = set()
        """Until these hear `Restarted`, their instructions are those of an earlier shadow."""
        self._position = 0
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def follow(self, wanted: dict[int, LocalJob | None]) -> None:
        """The DAGs to run, with what the manager lists of each. Also for when the journal has grown."""
        self._wanted = wanted
        self._news.set()

    def note_forgotten(self, clusters: set[int]) -> None:
        self._forgotten.extend(clusters)
        self._news.set()

    def repeat_reports(self) -> None:
        for _, reporter in list(self._runs.values()):
            reporter.repeat()

    def finish(self) -> None:
        self._is_closing = True
        self._news.set()
        self._thread.join()

    def _serve(self) -> None:
        try:
            with closing(Journal(self._home)) as journal:
                self._position = journal.end()
                while not self._is_closing:
                    self._news.clear()
                    self._news.wait(min(patiently(lambda: self._step(journal)), _LONGEST_WAIT_SECONDS))
        except Exception:
            # A shadow that lived on would keep the next one from taking over.
            log.exception("Stopping, since DAGs cannot be run")
            (self._home.shadow_folder / "pid").unlink(missing_ok=True)
            os._exit(1)

    def _step(self, journal: Journal) -> float:
        """Returns how long it may be until the next."""
        wanted = self._wanted  # Before the journal is read, which by then has why a DAG is not to run.
        for run in wanted.keys() - self._runs.keys():
            self._take_over(journal, run)
        self._catch_up(journal)
        now = time.time()
        while self._alarms and self._alarms[0][0] <= now:
            self._inbox.append((heappop(self._alarms)[1], events.TimePassed(now)))
        while self._forgotten:
            cluster = self._forgotten.popleft()
            above = (run for run, (shell, _) in self._runs.items() if cluster in shell.core.node_of)
            self._inbox.extend((run, events.ClusterLeft(now, cluster)) for run in above)
        for run, (shell, _) in self._runs.items():
            if shell.core.is_clock_set_back(now):
                self._inbox.append((run, events.TimePassed(now)))
            should_run = bool((listed := wanted.get(run)) and listed.should_run)
            if should_run != shell.core.is_running and not shell.core.conclusion:
                self._inbox.append((run, (events.Resumed if should_run else events.Paused)(now)))
        self._catch_up(journal)
        pause = self._alarms[0][0] - now if self._alarms else math.inf
        for run, (shell, reporter) in list(self._runs.items()):
            if run in wanted:
                pause = min(pause, reporter.update(wanted[run]))
            elif shell.core.conclusion:
                del self._runs[run]
        return pause

    def _catch_up(self, journal: Journal) -> None:
        if told := self._inbox.copy():
            journal.append(told)
            for _ in told:
                self._inbox.popleft()
        for position, run, event in journal.after(self._position):
            self._position = position
            if run in self._runs:
                self._handle(run, event)

    def _handle(self, run: int, event: events.Event) -> None:
        shell = self._runs[run][0]
        due = shell.core.handle(event)
        if isinstance(event, events.Restarted):
            self._rebuilding.discard(run)
        if isinstance(event, events.Sent) and self._in_doubt:
            self._settle_doubts(shell.core.queued_clusters())
        for instruction in () if run in self._rebuilding else due:
            if isinstance(instruction, instructions.WakeAt):
                heappush(self._alarms, (instruction.at, run))
            else:
                shell.carry_out(instruction)

    def _settle_doubts(self, queued: set[int]) -> None:
        """One that did arrive, and that the ledger still lacks, has left the queue again."""
        if arrived := self._in_doubt & queued:
            with closing(Ledger(self._home)) as ledger:
                self.note_forgotten(arrived - ledger.recorded())
            self._in_doubt -= arrived

    def _take_over(self, journal: Journal, run: int) -> None:
        def tell(event: events.Event) -> None:
            self._inbox.append((run, event))
            self._news.set()

        core = journal.replayed(run, self._position)
        with closing(Ledger(self._home)) as ledger:
            unrecorded = core.node_of.keys() - ledger.recorded()
        self._forgotten.extend(unrecorded & core.queued_clusters())
        self._in_doubt |= unrecorded - core.queued_clusters()
        shell = Shell(self._home, core, journal.terms(run), journal.environ(run), self._client, tell)
        self._runs[run] = shell, Reporter(core, self._client, self._news.set)
        self._rebuilding.add(run)
        self._inbox.append((run, events.Restarted(time.time())))
