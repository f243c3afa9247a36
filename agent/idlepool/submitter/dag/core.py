"""The decisions of one run of a DAG: `handle(event) -> instructions`, with no clock, file or socket.

An event counts by its node's phase and try alone, never by whether it was asked for. So one that comes twice or late
changes nothing, and a journal still gives the same nodes done under other limits, as after an upgrade.
"""

from collections.abc import Iterable
from heapq import heappop

from idlepool.formats.dag import Dag, DagStatus, Kind
from idlepool.protocol.ids import JobId
from idlepool.submitter.dag import events, instructions
from idlepool.submitter.dag.board import NOT_SUBMITTED, Phase, Try
from idlepool.submitter.dag.throttle import Throttle
from idlepool.submitter.dag.tries import Tries

MOST_NODES_QUEUED = 1000
MOST_SUBDAGS = 50
MOST_SCRIPTS = 20
"""Of PRE scripts, and as many of POST scripts."""
MOST_SUBMITS = 4
SUBDAGS = " "
"""The group of the SUBDAG nodes that no MAXJOBS limits. No category can have this name."""
_MOST_WARNINGS = 10
_CLOCK_SLACK_SECONDS = 60
_LONGEST_PAUSE_FOR_ROOM = 60
_FREEING_SECONDS = 10
"""The DAG hears of a job's end before the manager lets go of its files."""


class DagCore(Tries):
    def __init__(self, dag: Dag, dag_id: int, max_jobs: int | None = None) -> None:
        self._max_jobs = max_jobs or dag.max_jobs or MOST_NODES_QUEUED
        super().__init__(dag, dag_id, _new_throttles(dag, self._max_jobs))
        self.is_running = False
        self.stuck: dict[JobId, str] = {}
        self.warnings: dict[str, None] = {}
        self.exit_code: int | None = None
        self.conclusion: events.Concluded | None = None
        self._found_unsent: dict[int, int] = {}
        """By cluster. What a killed shadow sent may still arrive after its successor has looked."""
        self._freed_at: float | None = None

    def replay(self, journalled: Iterable[events.Event]) -> None:
        """To go on from there, tell it `Restarted`."""
        for event in journalled:
            self.handle(event)

    def handle(self, event: events.Event) -> list[instructions.Instruction]:
        if self.conclusion:
            return []
        if isinstance(event, events.OfATry):
            if (attempt := self.tries.get(event.node)) and attempt.retry == event.retry:
                self._hear_of_try(event, attempt)
        elif isinstance(event, events.OfTheQueue):
            self._hear_of_queue(event)
        else:
            self._hear_of_run(event)
        self._advance(event.at)
        out, self._out = self._out, []
        return out

    def is_clock_set_back(self, now: float) -> bool:
        """Since a node was deferred. It then runs at once, since nobody knows how long it has waited."""
        return bool(self.deferred) and now < self._deferred_at - _CLOCK_SLACK_SECONDS

    def queued_clusters(self) -> set[int]:
        return {cluster for cluster, node in self.node_of.items() if self.board.phases[node] is Phase.QUEUED}

    def expects_room(self, now: float) -> bool:
        """For a node that is being submitted: whether others have storage that they will give up, or just have."""
        is_freeing = self._freed_at is not None and 0 <= now - self._freed_at < _FREEING_SECONDS
        return is_freeing or bool(self.node_of) or len(self.submitting) > 1

    def unheard(self, warnings: Iterable[str]) -> tuple[str, ...]:
        """Those that are worth journalling."""
        return tuple(each for each in warnings if each not in self.warnings)[: _MOST_WARNINGS - len(self.warnings)]

    def _hear_of_run(self, event: events.OfTheRun) -> None:
        match event:
            case events.Restarted():
                self._take_over()
            case events.Resumed() | events.Paused():
                self.is_running = isinstance(event, events.Resumed)
            case events.Removed() if self.exit_code is None:
                self._spared = self._spared if event.spares_final else None
                self._stop(DagStatus.REMOVED)
            case events.Concluded():
                self.conclusion = event

    def _hear_of_try(self, event: events.OfATry, attempt: Try) -> None:
        node = event.node
        attempt.held_up_by = event.why if isinstance(event, events.HeldUp) else ""
        match event, self.board.phases[node]:
            case (events.ScriptEnded(is_post=False), Phase.PRE) | (events.ScriptEnded(is_post=True), Phase.POST):
                assert isinstance(event, events.ScriptEnded)
                self._end_script(event, attempt)
            case events.Prepared(), Phase.READY:
                attempt.sizes, attempt.jobs_left = event.sizes, sum(event.sizes.values())
                self.warnings.update(dict.fromkeys(self.unheard(event.warnings)))
                self._note_sending(node)
                self._out.append(instructions.Send(node, attempt.retry))
            case events.Sent(), Phase.SENDING:
                self._note_queued(node)
            case events.FoundUnsent(), Phase.SENDING:
                self._found_unsent.update(dict.fromkeys(attempt.sizes, node))
                self._leave_queue(node)
                self._enter(node, Phase.READY)
            case events.CrowdedOut(), Phase.READY:
                self._leave_queue(node)
                self.crowded_out[node] = event.why
                attempt.times_crowded_out += 1
                self._defer(node, event.at, min(attempt.times_crowded_out**2, _LONGEST_PAUSE_FOR_ROOM))
            case events.NotSubmitted(), Phase.READY | Phase.SENDING:
                self._leave_queue(node)
                attempt.sizes, attempt.returned, attempt.why = {}, NOT_SUBMITTED, f"not submitted: {event.why}"
                self._after_jobs(node)

    def _hear_of_queue(self, event: events.OfTheQueue) -> None:
        cluster = event.cluster if isinstance(event, events.ClusterLeft) else event.job.cluster
        if cluster in self._found_unsent and not isinstance(event, events.ClusterLeft):
            self._note_late_arrival(self._found_unsent.pop(cluster), cluster)
        if (node := self.node_of.get(cluster)) is None:
            return
        if self.board.phases[node] is Phase.SENDING:
            self._note_queued(node)
        attempt = self.tries[node]
        was_well = not attempt.returned
        match event:
            case events.JobStuck(job=job) if job not in attempt.endings:
                self.stuck[job] = event.why
            case events.JobFreed(job=job):
                self.stuck.pop(job, None)
            case events.JobEnded(job=job):
                self.stuck.pop(job, None)
                attempt.note_ending(job, event.status)
            case events.ClusterLeft():
                for proc in range(attempt.sizes[cluster]):
                    self.stuck.pop(JobId(cluster, proc), None)
                    attempt.note_ending(JobId(cluster, proc), None)
        if not attempt.jobs_left:
            self._freed_at = event.at
            self._leave_queue(node)
            self._after_jobs(node)
        elif was_well and attempt.returned and not self._is_called_off(node):
            self._remove_rest(node)

    def _advance(self, now: float) -> None:
        is_set_back = self.is_clock_set_back(now)
        while self._alarms and (is_set_back or self._alarms[0][0] <= now):
            if self.deferred.pop(node := heappop(self._alarms)[1], None) is not None:
                self.crowded_out.pop(node, None)
                self._enter(node, self.board.phases[node])
        self._begin_nodes()
        if not (self.is_running or self.status == DagStatus.REMOVED) or self.exit_code is not None:
            return
        if not self.tries and self.dag.final is not None and self.board.phases[self.dag.final] is Phase.WAITING:
            self._to_begin.append((self.dag.final, 0))
            self._begin_nodes()
        for phase in (Phase.POST, Phase.PRE):
            while (called := self.throttles[phase].call_next()) is not None:
                self._run_script(called, phase is Phase.POST)
        most = MOST_SUBMITS - len(self.crowded_out)
        while len(self.submitting) < most and (called := self.throttles[Phase.READY].call_next()) is not None:
            self.submitting.add(called)
            self._out.append(instructions.Prepare(called, self._progress(called)))
        if not self.tries:
            self.exit_code = self._exit_code()
            self._conclude()

    def _take_over(self) -> None:
        self.is_running, self.submitting, self.throttles = False, set(), _new_throttles(self.dag, self._max_jobs)
        self._out += map(instructions.StopScript, sorted(self._scripts_out))
        self._out += map(instructions.WakeAt, self.deferred.values())
        for node, attempt in self.tries.items():
            phase = self.board.phases[node]
            if phase not in self.throttles:
                self.throttles[Phase.READY].seat(node)
            elif node not in self.deferred:
                self.throttles[phase].join(node, self.dag.nodes[node].priority)
            if phase is Phase.SENDING:
                self.submitting.add(node)
                self._out.append(instructions.Verify(node, attempt.retry, min(attempt.sizes)))
            elif phase is Phase.QUEUED and attempt.returned and not self._is_called_off(node):
                self._remove_rest(node)
        self._remove_all([n for n in self.tries if self.board.phases[n] is Phase.QUEUED and self._is_called_off(n)])
        if self.exit_code is not None:
            self._conclude()

    def _exit_code(self) -> int:
        if self.status == DagStatus.REMOVED:
            return 1
        if self.dag.final is not None:
            return 0 if self.board.phases[self.dag.final] is Phase.DONE else (self.abort and self.abort[0]) or 1
        return self.abort[0] if self.abort else int(self.status != DagStatus.OK)

    def _conclude(self) -> None:
        ended_on_purpose = self.abort is not None and self.abort[0] == 0
        has_nodes_left = self.board.counts[Phase.DONE] < len(self.dag.nodes)
        self._out.append(instructions.Conclude(bool(self.exit_code) or (has_nodes_left and not ended_on_purpose)))


def _new_throttles(dag: Dag, max_jobs: int) -> dict[Phase, Throttle]:
    def group_of(node: int) -> str:
        spec = dag.nodes[node]
        if spec.category in dag.category_limits:
            return spec.category or ""
        return SUBDAGS if spec.kind is Kind.SUBDAG else ""

    queue = Throttle(max_jobs, dag.category_limits | {SUBDAGS: MOST_SUBDAGS}, group_of)
    return {Phase.PRE: Throttle(MOST_SCRIPTS), Phase.READY: queue, Phase.POST: Throttle(MOST_SCRIPTS)}
