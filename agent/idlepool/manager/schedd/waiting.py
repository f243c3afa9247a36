"""Idle jobs, grouped so that one trial against the machines answers for every job that would match alike."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from idlepool.manager.accountant import account_of
from idlepool.manager.schedd.cluster import Cluster, own_names
from idlepool.manager.schedd.reading import Reading, names_reached
from idlepool.manager.schedd.records import Job
from idlepool.protocol.grants import WANT_NAMES
from idlepool.protocol.ids import JobId
from idlepool.protocol.resources import REQUEST_NAMES

_READ_BY_MATCHING = frozenset({"Requirements", "Rank", "JobPrio", *REQUEST_NAMES, *WANT_NAMES})
_READ_BY_THE_MANAGER = frozenset(
    {"niceuser", "concurrencylimits"}
    | {"expectedruntime", "successcheckpointexitcode", "whentotransferoutput", "jobuniverse"}
)
"""For fair share and limits, and for how long a job must be left alone."""
_READINGS_KEPT = 500


class _GroupKey(NamedTuple):
    cluster: int
    account: str
    software_set: int
    telling_values: tuple[tuple[str, str], ...]


@dataclass(slots=True, eq=False)
class Group:
    """Once empty it stays so: later jobs of its kind form a new one."""

    serial: int
    cluster: Cluster
    account: str
    priority: float
    procs: set[int] = field(default_factory=set)
    likeness: Hashable = None
    edits: int = 0
    """Of its jobs. One that leaves a job in this group may still be read, by a computed name."""
    rests_until: float = -math.inf
    """It found no machine, and its user has too many others for all to be tried in each pass."""
    _order: list[int] = field(default_factory=list)

    def add(self, proc: int) -> None:
        self.procs.add(proc)
        heapq.heappush(self._order, proc)

    def add_all(self, procs: list[int]) -> None:
        self.procs.update(procs)
        self._order += procs
        heapq.heapify(self._order)

    def first(self) -> Job:
        """The oldest job, but one for which room is being made comes after the rest."""
        while self._order:
            if self._order[0] in self.procs and not (job := self.cluster.jobs[self._order[0]]).room_on:
                return job
            heapq.heappop(self._order)
        return self.cluster.jobs[min(self.procs)]


class WaitingJobs:
    def __init__(self) -> None:
        self.latest_serial = 0
        self.by_account: Counter[str] = Counter()
        self._groups: dict[_GroupKey, Group] = {}
        self.out_of_storage: frozenset[str] = frozenset()
        """The users whose jobs do not start until their results have gone home."""
        self._by_owner: dict[str, dict[int, Group]] = {}
        self._key_of: dict[JobId, _GroupKey] = {}
        self._key_of_sweep: dict[int, _GroupKey] = {}
        """By cluster. It serves those in that group that have no key of their own."""
        self._latest_key: _GroupKey | None = None
        self._read_by_machines = _READ_BY_THE_MANAGER
        self._readings: dict[int, Reading] = {}

    @property
    def groups(self) -> Collection[Group]:
        return self._groups.values()

    def by_owner(self) -> Iterator[tuple[str, dict[int, Group]]]:
        """The groups that may start, by serial, oldest first."""
        return ((owner, groups) for owner, groups in self._by_owner.items() if owner not in self.out_of_storage)

    def group_of(self, job_id: JobId) -> Group | None:
        key = self._key_for(job_id)
        return self._groups[key] if key else None

    def likeness_of(self, group: Group) -> Hashable:
        """Equal for groups that would match alike. A DAG has a group for each node, and most are of a few kinds."""
        if not group.cluster.record.dag or group.cluster.is_gang:
            return group.serial
        if group.likeness is None:
            job = group.first()
            ad = group.cluster.ad_of(job)
            read = frozenset((name, repr(ad[name])) for name in names_reached(self._names_read, ad) if name in ad)
            group.likeness = group.cluster.kin.number, group.cluster.software_set_of(job), read
        return group.likeness

    def add(self, cluster: Cluster, job: Job) -> None:
        key = _GroupKey(
            job.id.cluster, account_of(cluster, job), cluster.software_set_of(job), self._telling_values(cluster, job)
        )
        if key == self._latest_key:
            key = self._latest_key  # So that a sweep's jobs share one.
        self._latest_key = key
        if self._key_for(job.id) != key:
            self.discard(job.id)
            self.by_account[key.account] += 1
        if key not in self._groups:
            own = (value for name, value in job.differences.items() if name.lower() == "jobprio")
            priority = next(own, cluster.shared_ad.get("JobPrio"))
            self.latest_serial += 1
            priority = priority if isinstance(priority, int) else 0
            group = self._groups[key] = Group(self.latest_serial, cluster, key.account, priority)
            self._by_owner.setdefault(cluster.record.owner, {})[group.serial] = group
        self._groups[key].add(job.id.proc)
        self._key_of[job.id] = key

    def add_unmade(self, cluster: Cluster) -> None:
        """They stay unmade, but for the first, unless they may match differently."""
        jobs, procs = cluster.jobs, cluster.jobs.unmade()
        names = dict.fromkeys(("ProcId", *jobs.unmade_names))
        if len(procs) < 2 or cluster.record.software_set_of or self._reading_of(cluster).part_of(names):
            for proc in procs:
                self.add(cluster, jobs[proc])
            return
        self.add(cluster, first := jobs[procs[0]])
        key = self._key_of_sweep[cluster.record.id] = self._key_of[first.id]
        self._groups[key].add_all(procs[1:])
        self.by_account[key.account] += len(procs) - 1

    def discard(self, job_id: JobId) -> None:
        if key := self._key_for(job_id):
            self._key_of.pop(job_id, None)
            self._groups[key].procs.remove(job_id.proc)
            self.by_account[key.account] -= 1
            if not self._groups[key].procs:
                group = self._groups.pop(key)
                if self._key_of_sweep.get(key.cluster) == key:
                    del self._key_of_sweep[key.cluster]
                del self._by_owner[owner := group.cluster.record.owner][group.serial]
                if not self._by_owner[owner]:
                    del self._by_owner[owner]

    def note_read_by_machines(self, names: frozenset[str]) -> None:
        """Jobs that differ in an attribute that some machine reads are no longer alike."""
        if names <= self._read_by_machines:
            return
        self._read_by_machines |= names
        self._readings.clear()
        for group in list(self._groups.values()):
            group.likeness, jobs = None, group.cluster.jobs
            made = list(filter(None, map(jobs.made.get, group.procs)))
            facts = chain.from_iterable([job.facts for job in made])
            if self._reading_of(group.cluster).part_of(
                dict.fromkeys({"ProcId", *jobs.unmade_names, *own_names(made), *facts})
            ):
                for proc in sorted(group.procs):
                    self.add(group.cluster, jobs[proc])

    def _key_for(self, job_id: JobId) -> _GroupKey | None:
        if key := self._key_of.get(job_id):
            return key
        key = self._key_of_sweep.get(job_id.cluster)
        return key if key and job_id.proc in self._groups[key].procs else None

    def _telling_values(self, cluster: Cluster, job: Job) -> tuple[tuple[str, str], ...]:
        read = self._reading_of(cluster).part_of({"ProcId": job.id.proc, **job.differences, **job.facts})
        return tuple(sorted((name.lower(), repr(value)) for name, value in read.items())) if read else ()

    def _reading_of(self, cluster: Cluster) -> Reading:
        reading = self._readings.get(cluster.record.id)
        if reading is None or reading.shared is not cluster.shared_ad:
            if len(self._readings) >= _READINGS_KEPT:
                self._readings.clear()
            reading = self._readings[cluster.record.id] = Reading(self._names_read, cluster.shared_ad)
        return reading

    @property
    def _names_read(self) -> frozenset[str]:
        return _READ_BY_MATCHING | self._read_by_machines
