"""Where each node of a run stands, and what a success or a failure means for the nodes below it."""

from dataclasses import dataclass, field
from enum import IntEnum

from idlepool.formats.dag import Dag, Outcome, Readiness
from idlepool.formats.endings import exit_code_in_words
from idlepool.protocol.ids import JobId

NOT_SUBMITTED, JOB_REMOVED, PRE_FAILED = -1001, -1002, -1004
"""DAGMan's values of `$RETURN`."""


class Phase(IntEnum):
    WAITING = 0
    PRE = 1
    READY = 2
    """To be submitted, or being prepared."""
    SENDING = 3
    QUEUED = 4
    POST = 5
    DONE = 6
    FAILED = 7
    FUTILE = 8
    STOPPED = 9
    """It was under way when the DAG was aborted or removed."""


@dataclass(slots=True)
class Try:
    """One go at a node, from its PRE script to its POST script."""

    retry: int
    pre_returned: int = -1
    returned: int = 0
    why: str = ""
    """What `returned` stands for, if it is not 0."""
    sizes: dict[int, int] = field(default_factory=dict)
    endings: dict[JobId, int | None] = field(default_factory=dict)
    jobs_left: int = 0
    times_crowded_out: int = 0
    held_up_by: str = ""

    def note_ending(self, job: JobId, status: int | None) -> None:
        if job in self.endings or not 0 <= job.proc < self.sizes[job.cluster]:
            return
        self.endings[job] = status
        self.jobs_left -= 1
        if status != 0 and not self.returned:
            self.returned = JOB_REMOVED if status is None else status
            self.why = f"job {job} {'was removed' if status is None else in_words(status)}"

    def first_unended(self) -> JobId | None:
        jobs = (JobId(cluster, proc) for cluster, size in self.sizes.items() for proc in range(size))
        return next((job for job in jobs if job not in self.endings), None)

    def outcome(self) -> Outcome:
        codes = tuple(status for status in self.endings.values() if status is not None)
        cluster, jobs = max(self.sizes.items(), default=(-1, 0))
        return Outcome(self.returned, cluster, jobs, self.pre_returned, codes, len(self.endings) - len(codes))


def in_words(status: int) -> str:
    return f"ended with {f'signal {-status}' if -128 < status < 0 else exit_code_in_words(status)}"


class Board:
    def __init__(self, dag: Dag) -> None:
        self._dag = dag
        self.readiness = Readiness(dag)
        self.phases = [Phase.DONE if node.done else Phase.WAITING for node in dag.nodes]
        self.counts = [self.phases.count(phase) for phase in Phase]
        self.failures: dict[int, str] = {}
        self._dead_links: set[int] = set()

    def move(self, node: int, phase: Phase) -> None:
        self.counts[self.phases[node]] -= 1
        self.counts[phase] += 1
        self.phases[node] = phase

    def succeed(self, node: int) -> list[int]:
        """Returns the nodes that waited for nothing else."""
        self.move(node, Phase.DONE)
        return self.readiness.finish(node)

    def fail(self, node: int, why: str) -> None:
        self.move(node, Phase.FAILED)
        self.failures[node] = why
        ruled_out = [node]
        while ruled_out:
            for link in self._dag.links_below[ruled_out.pop()]:
                if link not in self._dead_links:
                    self._dead_links.add(link)
                    for child in self._dag.links[link].children:
                        if self.phases[child] is Phase.WAITING:
                            self.move(child, Phase.FUTILE)
                            ruled_out.append(child)

    def nodes_in(self, phase: Phase) -> list[int]:
        return [node for node, each in enumerate(self.phases) if each is phase]
