"""How the tries at a DAG's nodes move from phase to phase. The core says when, from what it hears.

A try goes PRE, READY, SENDING, QUEUED, POST, and leaves out what the node lacks. It then succeeds, is tried again, or
fails. PRE, READY and POST each begin with a wait for a seat in a throttle.
"""

from collections import deque
from heapq import heappush

from idlepool.formats.dag import Dag, DagStatus, Kind, Progress, script_command
from idlepool.submitter.dag import events, instructions
from idlepool.submitter.dag.board import PRE_FAILED, Board, Phase, Try, in_words
from idlepool.submitter.dag.throttle import Throttle


class Tries:
    def __init__(self, dag: Dag, dag_id: int, throttles: dict[Phase, Throttle]) -> None:
        self.dag, self.id, self.throttles = dag, dag_id, throttles
        self.board = Board(dag)
        self.status = DagStatus.OK
        self.tries: dict[int, Try] = {}
        self.node_of: dict[int, int] = {}
        """By cluster, for those that have yet to end."""
        self.subdags: dict[int, int] = {}
        """The cluster of each SUBDAG node's last run."""
        self.submitting: set[int] = set()
        self.deferred: dict[int, float] = {}
        self.crowded_out: dict[int, str] = {}
        """Those of the deferred that wait for storage. They count as being submitted, or every node would try."""
        self.abort: tuple[int, str] | None = None
        """The exit code that it asks for, and what set it off."""
        self._spared = dag.final
        self._scripts_out: set[int] = set()
        self._alarms: list[tuple[float, int]] = []
        self._deferred_at = 0.0
        self._to_begin = deque((node, 0) for node in self.board.readiness.ready())
        self._out: list[instructions.Instruction] = []

    @property
    def is_stopping(self) -> bool:
        return self.status in (DagStatus.ABORTED, DagStatus.REMOVED)

    def _begin_nodes(self) -> None:
        """A loop, since a chain of NOOP nodes is as long as the DAG."""
        while self._to_begin:
            node, retry = self._to_begin.popleft()
            if not self._is_called_off(node):
                self.tries[node] = Try(retry)
                if self.dag.nodes[node].pre:
                    self._enter(node, Phase.PRE)
                else:
                    self._after_pre(node)

    def _enter(self, node: int, phase: Phase) -> None:
        if self._is_called_off(node):
            self._drop(node)
        else:
            self.board.move(node, phase)
            self.throttles[phase].join(node, self.dag.nodes[node].priority)

    def _run_script(self, node: int, is_post: bool) -> None:
        spec, attempt = self.dag.nodes[node], self.tries[node]
        script = spec.post if is_post else spec.pre
        assert script is not None
        command = script_command(spec, script, self._progress(node), attempt.outcome() if is_post else None)
        self._scripts_out.add(node)
        self._out.append(instructions.RunScript(node, attempt.retry, is_post, command))

    def _end_script(self, event: events.ScriptEnded, attempt: Try) -> None:
        node, spec, status = event.node, self.dag.nodes[event.node], event.status
        script = spec.post if event.is_post else spec.pre
        assert script is not None
        self.throttles[self.board.phases[node]].leave(node)
        self._scripts_out.discard(node)
        self.deferred.pop(node, None)
        why = f"its {'POST' if event.is_post else 'PRE'} script {in_words(status)}"
        why += f": {event.last_words}" if event.last_words else ""
        if status == script.defer_status:
            self._defer(node, event.at, max(script.defer_seconds, 1))
        elif event.is_post:
            self._end_try(node, status, f"{attempt.why}, and {why}" if attempt.why else why)
        elif status == spec.pre_skip:
            self._succeed(node)
        elif status == 0:
            attempt.pre_returned = 0
            self._after_pre(node)
        elif spec.post and self.dag.always_run_post and not (spec.abort and spec.abort.status == status):
            attempt.pre_returned, attempt.returned, attempt.why = status, PRE_FAILED, why
            self._enter(node, Phase.POST)
        else:
            self._end_try(node, status, why)

    def _defer(self, node: int, now: float, seconds: float) -> None:
        self._deferred_at = max(self._deferred_at, now) if self.deferred else now
        due = self.deferred[node] = now + seconds
        heappush(self._alarms, (due, node))
        self._out.append(instructions.WakeAt(due))

    def _after_pre(self, node: int) -> None:
        spec = self.dag.nodes[node]
        if spec.noop:
            self._after_jobs(node)
        elif self.dag.category_limits.get(spec.category or "") == 0:
            self._fail(node, f"not submitted: MAXJOBS of its category {spec.category} is 0")
        else:
            self._enter(node, Phase.READY)

    def _note_sending(self, node: int) -> None:
        self.node_of.update(dict.fromkeys(self.tries[node].sizes, node))
        self.throttles[Phase.READY].seat(node)
        self.board.move(node, Phase.SENDING)

    def _note_late_arrival(self, node: int, cluster: int) -> None:
        if self.board.phases[node] is Phase.READY and cluster in self.tries[node].sizes:
            self._out.append(instructions.StopPreparing(node))
            self.deferred.pop(node, None)
            self.crowded_out.pop(node, None)
            self._note_sending(node)

    def _note_queued(self, node: int) -> None:
        self.submitting.discard(node)
        self.board.move(node, Phase.QUEUED)
        if self.dag.nodes[node].kind is Kind.SUBDAG:
            self.subdags[node] = min(self.tries[node].sizes)
        if self._is_called_off(node):
            self._remove_all([node])

    def _leave_queue(self, node: int) -> None:
        self.submitting.discard(node)
        self.throttles[Phase.READY].leave(node)
        for cluster in self.tries[node].sizes:
            self.node_of.pop(cluster, None)

    def _after_jobs(self, node: int) -> None:
        attempt = self.tries[node]
        if self.dag.nodes[node].post:
            self._enter(node, Phase.POST)
        elif attempt.returned and self._is_called_off(node):
            self._drop(node)
        else:
            self._end_try(node, attempt.returned, attempt.why or "it succeeded")

    def _end_try(self, node: int, status: int, why: str) -> None:
        spec, retry = self.dag.nodes[node], self.tries[node].retry
        abort = spec.abort if spec.abort and spec.abort.status == status and not self.is_stopping else None
        if status == 0:
            self._succeed(node)
        elif retry < spec.retries and status != spec.unless_exit and not abort:
            del self.tries[node]
            self._to_begin.append((node, retry + 1))
        else:
            self._fail(node, f"{why} (try {retry + 1} of {spec.retries + 1})" if spec.retries else why)
        if abort:
            code = status if abort.dag_returns is None else abort.dag_returns
            self.abort = code if code >= 0 else 1, f"node {spec.name}: {why}"
            self._stop(DagStatus.ABORTED)

    def _succeed(self, node: int) -> None:
        del self.tries[node]
        self._to_begin.extend((child, 0) for child in self.board.succeed(node))

    def _fail(self, node: int, why: str) -> None:
        del self.tries[node]
        self.board.fail(node, why)
        self.status = self.status or DagStatus.NODE_FAILED

    def _is_called_off(self, node: int) -> bool:
        return self.is_stopping and node != self._spared

    def _drop(self, node: int) -> None:
        del self.tries[node]
        self.board.move(node, Phase.STOPPED)

    def _stop(self, status: DagStatus) -> None:
        """Nodes that may be in the queue are waited for, so that one that has just succeeded is not run again."""
        self.status = status
        called_off = [node for node in self.tries if self._is_called_off(node)]
        self._remove_all([node for node in called_off if self.board.phases[node] is Phase.QUEUED])
        for node in called_off:
            if (phase := self.board.phases[node]) in self.throttles:
                if node in self._scripts_out:
                    self._out.append(instructions.StopScript(node))
                if node in self.submitting:
                    self.submitting.remove(node)
                    self._out.append(instructions.StopPreparing(node))
                self.throttles[phase].leave(node)
                self.deferred.pop(node, None)
                self.crowded_out.pop(node, None)
                self._drop(node)

    def _remove_all(self, nodes: list[int]) -> None:
        if clusters := [cluster for node in nodes for cluster in self.tries[node].sizes]:
            self._out.append(instructions.Remove(clusters, f"DAG {self.id} was {self.status.name.lower()}"))

    def _remove_rest(self, node: int) -> None:
        attempt = self.tries[node]
        reason = f"node {self.dag.nodes[node].name} has failed: {attempt.why}"
        self._out.append(instructions.Remove(list(attempt.sizes), reason))

    def _progress(self, node: int) -> Progress:
        counts = self.board.counts
        tally = counts[Phase.FAILED], counts[Phase.DONE], counts[Phase.QUEUED], counts[Phase.FUTILE]
        return Progress(self.id, self.tries[node].retry, self.status, *tally, len(self.dag.nodes))
