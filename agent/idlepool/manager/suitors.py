"""How a machine with a RANK regards the jobs, remembered so that a busy one costs next to nothing in each round."""

import bisect
from collections.abc import Iterator
from typing import NamedTuple

from idlepool.clock import Instant
from idlepool.manager.collector import Machine
from idlepool.manager.fit import Applicant, rank_of, weigh_if_empty
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job, Placement
from idlepool.manager.schedd.waiting import Group
from idlepool.protocol.ids import JobId
from idlepool.protocol.resources import Resources

_FRESH_SECONDS = 30


class Suitor(NamedTuple):
    rank: float
    group: Group
    claim: Resources


class Guest(NamedTuple):
    rank: float
    job: Job
    placement: Placement
    jobs_at_stake: int
    """With a node of a parallel job, all the others go too."""


class Regard:
    """Every job is ranked as it was submitted, and at one instant.

    A rank that changed with running or waiting would let two jobs displace each other for ever.
    """

    def __init__(self, machine: Machine, now: Instant) -> None:
        self.machine = machine
        self._ad, self._as_of = machine.ad, now
        self._suitors: list[Suitor] = []
        self._seen_through = 0
        self._guest_ranks: dict[JobId, float] = {}

    def holds_for(self, machine: Machine, now: Instant) -> bool:
        return machine.ad is self._ad and now.steady - self._as_of.steady < _FRESH_SECONDS

    def suitors(self, queue: JobQueue) -> Iterator[Suitor]:
        """The waiting groups that could run here if there were room, best first."""
        for group in queue.waiting.newer_than(self._seen_through):
            claim = weigh_if_empty(Applicant.of(group.cluster, group.first()), self.machine, self._as_of.wall)
            if not isinstance(claim, str):
                suitor = Suitor(self._rank(queue, group.first()), group, claim)
                bisect.insort(self._suitors, suitor, key=lambda each: -each.rank)
        self._seen_through = queue.waiting.latest_serial
        return (suitor for suitor in self._suitors if suitor.group.procs)

    def guests(self, queue: JobQueue) -> list[Guest]:
        guests = []
        for job_id, placement in queue.placed.get(self.machine.id, {}).items():
            job = queue.clusters[job_id.cluster].jobs[job_id.proc]
            if job_id not in self._guest_ranks:
                self._guest_ranks[job_id] = self._rank(queue, job)
            cluster = queue.cluster_of(job)
            guests.append(Guest(self._guest_ranks[job_id], job, placement, len(cluster.jobs) if cluster.is_gang else 1))
        return guests

    def _rank(self, queue: JobQueue, job: Job) -> float:
        as_submitted = Job(job.id, job.differences, job.input_set)
        return rank_of(queue.cluster_of(job).ad_of(as_submitted), self._ad, self._as_of.wall)
