"""A DAG's core in a made-up world, where a seed decides what happens next and the shadow can die at any step."""

import random
from collections import Counter

import msgspec

from idlepool.formats.dag import read_dag
from idlepool.protocol.ids import JobId
from idlepool.submitter.dag import events, instructions
from idlepool.submitter.dag.board import Phase
from idlepool.submitter.dag.core import DagCore

_decode = msgspec.msgpack.Decoder(events.Event).decode


def dag_of(folder, text):
    (folder / "x.dag").write_text(text)
    return read_dag(folder / "x.dag", folder=folder)


class World:
    """`results` has statuses by try, under "A", "A.pre" and "A.post"; the last repeats, and the default is 0.

    For a node, a list in the list is a cluster of several jobs, and a string is why it cannot be submitted.
    """

    def __init__(self, dag, results=None, *, seed=None, max_jobs=None):
        self.dag, self.results, self.max_jobs = dag, results or {}, max_jobs
        self.random = None if seed is None else random.Random(seed)
        self.now = 0.0
        self.journal, self.in_the_shadow, self.in_the_pool = [], [], []
        self.numbers, self.queued, self.live = {}, [], {}
        self.scripts, self.commands, self.deferrals = set(), [], Counter()
        self.most_at_once, self.needs_rescue, self.is_held = Counter(), None, False
        self._last_heard = None
        self.restart()

    def restart(self):
        self.in_the_shadow = []
        self.core = DagCore(self.dag, 7, self.max_jobs)
        self.core.replay(map(_decode, self.journal))
        self.tell(events.Restarted(self.now))
        if not self.is_held:
            self.tell(events.Resumed(self.now))
        if self._last_heard:  # It may not have been acknowledged.
            self.tell(self._last_heard)

    def tell(self, event, *, dies=False):
        self.journal.append(msgspec.msgpack.encode(event))
        if dies:
            self.restart()
            return
        for instruction in self.core.handle(event):
            self._carry_out(instruction)
        assert self.core.board.counts == [self.core.board.phases.count(phase) for phase in Phase]

    def step(self, crash=None):
        """`crash` is when the shadow dies: "before" it has journalled the step, or "after"."""
        ready = [(each, pending) for pending in (self.in_the_shadow, self.in_the_pool) for each in pending]
        if not ready:
            return False
        happen, pending = self.random.choice(ready) if self.random else ready[0]
        pending.remove(happen)
        event = happen()
        if crash == "before":
            self.restart()
        elif event:
            self.tell(event, dies=crash == "after")
        return True

    def run(self, until=lambda: False):
        while not until() and self.step():
            pass
        return self

    def states(self):
        return {node.name: phase.name for node, phase in zip(self.dag.nodes, self.core.board.phases, strict=True)}

    def submitted(self):
        return [name for name, _ in self.queued]

    def why(self, name):
        return self.core.board.failures[self.dag.index_of[name]]

    def _result(self, name, retry):
        statuses = self.results.get(name, [0])
        return statuses[min(retry, len(statuses) - 1)]

    def _carry_out(self, instruction):
        later = self.in_the_shadow.append
        match instruction:
            case instructions.RunScript(node):
                assert node not in self.scripts, "a script runs beside its earlier self"
                self._check_parents(node)
                self.scripts.add(node)
                self.commands.append(instruction.command)
                self.most_at_once["scripts"] = max(self.most_at_once["scripts"], len(self.scripts))
                later(lambda: self._end_script(instruction))
            case instructions.StopScript(node):
                self.scripts.discard(node)
            case instructions.Prepare(node, progress):
                self._check_parents(node)
                later(lambda: self._prepare(node, progress.retry))
            case instructions.Send(node, retry):
                later(lambda: self._queue(node, retry))
            case instructions.Verify(node, retry):
                answer = events.Sent if (self.dag.nodes[node].name, retry) in self.queued else events.FoundUnsent
                later(lambda: answer(self.now, node, retry))
            case instructions.Remove(clusters):
                later(lambda: self.live.update({job: None for job in self.live if job.cluster in clusters}))
            case instructions.WakeAt(at):
                later(lambda: self._pass_time(at))
            case instructions.Conclude(needs_rescue):
                assert not self.live and not self.scripts
                self.needs_rescue = needs_rescue
                later(lambda: events.Concluded(self.now))

    def _check_parents(self, node):
        assert all(self.core.board.phases[parent] is Phase.DONE for parent in self.dag.parents(node))

    def _pass_time(self, at):
        self.now = max(self.now, at)
        return events.TimePassed(self.now)

    def _end_script(self, run):
        if run.node not in self.scripts:
            return None
        self.scripts.remove(run.node)
        name = f"{self.dag.nodes[run.node].name}.{'post' if run.is_post else 'pre'}"
        status = self._result(name, run.retry + self.deferrals[name])
        script = self.dag.nodes[run.node].post if run.is_post else self.dag.nodes[run.node].pre
        self.deferrals[name] += status == script.defer_status
        return events.ScriptEnded(self.now, run.node, run.retry, run.is_post, status)

    def _statuses(self, node, retry):
        result = self._result(self.dag.nodes[node].name, retry)
        return [result] if isinstance(result, int) else result

    def _prepare(self, node, retry):
        if isinstance(statuses := self._statuses(node, retry), str):
            return events.NotSubmitted(self.now, node, retry, statuses)
        cluster = self.numbers.setdefault((node, retry), 100 + len(self.numbers))
        return events.Prepared(self.now, node, retry, {cluster: len(statuses)})

    def _queue(self, node, retry):
        assert (self.dag.nodes[node].name, retry) not in self.queued, "a node is submitted twice"
        self.queued.append((self.dag.nodes[node].name, retry))
        for proc, status in enumerate(self._statuses(node, retry)):
            self.live[job := JobId(self.numbers[node, retry], proc)] = status
            self.in_the_pool.append(lambda job=job: self._end_job(job))
        clusters = {job.cluster for job in self.live}
        nodes = [self.dag.nodes[index] for (index, _), cluster in self.numbers.items() if cluster in clusters]
        self.most_at_once |= Counter([*(each.category for each in nodes if each.category), *["nodes"] * len(nodes)])
        return events.Sent(self.now, node, retry)

    def _end_job(self, job):
        self._last_heard = events.JobEnded(self.now, job, self.live.pop(job))
        return self._last_heard
