"""How a machine with a RANK regards the jobs, remembered so that a busy one costs next to nothing in each round."""

import bisect
import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from idlepool.classad.limits import MAX_POLICY_STEPS
from idlepool.clock import Instant
from idlepool.manager.collector import Machine
from idlepool.manager.effort import Bookmark, Look, Rations
from idlepool.manager.fit import Applicant, spare_cores, weigh_if_empty, welcome_of
from idlepool.manager.schedd.cluster import Cluster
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

    def __init__(self, machine: Machine, rations: Rations, now: Instant) -> None:
        self.machine, self._rations = machine, rations
        self._ad, self._as_of = machine.ad, now
        self._suitors: list[Suitor] = []
        self._bookmark = Bookmark()
        self._regarded: set[Group] = set()
        self._guest_ranks: dict[JobId, float] = {}
        self._to_beat: tuple[int, float] | None = None
        """With the machine's last change. Until its next, a full machine keeps the same guests."""

    def holds_for(self, machine: Machine, now: Instant) -> bool:
        return machine.ad is self._ad and now.steady - self._as_of.steady < _FRESH_SECONDS

    def suitors(self, queue: JobQueue) -> Iterator[Suitor]:
        """The waiting groups that could run here if there were room, best first."""
        # A promise must not lapse only because its user's ration has run out.
        promised = filter(None, map(queue.waiting.group_of, queue.promised.get(self.machine.id, ())))
        for group in chain(promised, self._rations.unseen(queue.waiting, self._bookmark)):
            if group not in self._regarded:
                self._regarded.add(group)
                self._regard(group)
        return (suitor for suitor in self._suitors if suitor.group.procs)

    def guests(self, queue: JobQueue) -> list[Guest]:
        guests = []
        for job_id, placement in queue.placed.get(self.machine.id, {}).items():
            job = queue.clusters[job_id.cluster].jobs[job_id.proc]
            if job_id not in self._guest_ranks:
                self._guest_ranks[job_id] = self._rank(queue.cluster_of(job), job, Look(2 * MAX_POLICY_STEPS))
            cluster = queue.cluster_of(job)
            guests.append(Guest(self._guest_ranks[job_id], job, placement, len(cluster.jobs) if cluster.is_gang else 1))
        return guests

    def rank_to_beat(self, queue: JobQueue) -> float:
        if self._to_beat is None or self._to_beat[0] != self.machine.changed_in:
            if spare_cores(queue, self.machine) > 0:
                return -math.inf
            self._to_beat = self.machine.changed_in, min((each.rank for each in self.guests(queue)), default=math.inf)
        return self._to_beat[1]

    def _regard(self, group: Group) -> None:
        job = Applicant.of(group.cluster, group.first())
        claim = weigh_if_empty(job, self.machine, self._as_of.wall)
        if not isinstance(claim, str):
            suitor = Suitor(self._rank(group.cluster, group.first(), job.look), group, claim)
            bisect.insort(self._suitors, suitor, key=lambda each: -each.rank)
        self._rations.charge(group.cluster, job.look.steps)

    def _rank(self, cluster: Cluster, job: Job, look: Look) -> float:
        as_submitted = Applicant.of(cluster, Job(job.id, job.differences, job.input_set), look)
        return welcome_of(as_submitted, self.machine, self._as_of.wall)
