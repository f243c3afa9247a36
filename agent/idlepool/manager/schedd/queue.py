"""The jobs in memory, and the only code that changes them, so that indexes and the store cannot drift apart."""

from collections import Counter
from collections.abc import Iterable, Iterator

from idlepool.formats.userlog import LogEvent
from idlepool.manager.instructions import ArchiveJob, Instruction, QueueEvent, SaveJob
from idlepool.manager.schedd.records import Cluster, ClusterRecord, Job, Placement
from idlepool.manager.schedd.waiting import WaitingJobs
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import AttemptId, JobId, JobPattern, JobStatus
from idlepool.protocol.resources import Resources


class JobQueue:
    def __init__(self, clusters: Iterable[ClusterRecord], jobs: Iterable[Job]) -> None:
        self.clusters = {record.id: Cluster(record) for record in clusters}
        self.waiting = WaitingJobs()
        self.placed: dict[str, dict[JobId, Placement]] = {}
        self.claimed: dict[str, Resources] = {}
        self.promised: dict[str, dict[JobId, Job]] = {}
        """The waiting jobs for which each machine is making room."""
        self.cores_in_use: Counter[str] = Counter()
        self.last_turn: Counter[str] = Counter()
        """For each user, the number of their latest placement. Higher is more recent."""
        self._turns = 0
        self._instructions: list[Instruction] = []
        for job in jobs:
            self.cluster_of(job).jobs[job.id.proc] = job
            if job.placement:
                self.place(job, job.placement)
            self.promise(job, job.room_on)
            self._index(job)

    def cluster_of(self, job: Job) -> Cluster:
        return self.clusters[job.id.cluster]

    def find(self, job_id: JobId) -> Job | None:
        cluster = self.clusters.get(job_id.cluster)
        return cluster.jobs.get(job_id.proc) if cluster else None

    def held_by(self, machine: str, attempt: AttemptId) -> Job | None:
        """The job, if this is its current attempt and this is the machine that has it."""
        placement = self.placed.get(machine, {}).get(attempt.job)
        return self.find(attempt.job) if placement and placement.attempt == attempt else None

    def matching(self, pattern: JobPattern) -> Iterator[Job]:
        if pattern.proc is not None:
            yield from filter(None, [self.find(JobId(pattern.cluster, pattern.proc))])
        elif pattern.cluster in self.clusters:
            yield from self.clusters[pattern.cluster].jobs.values()

    def place(self, job: Job, placement: Placement) -> None:
        job.placement = placement
        self.placed.setdefault(placement.machine, {})[job.id] = placement
        self.claimed[placement.machine] = self.claimed.get(placement.machine, Resources()).plus(placement.claim)
        owner = self.cluster_of(job).record.owner
        self.cores_in_use[owner] += placement.claim.cpus
        self._turns += 1
        self.last_turn[owner] = self._turns

    def unplace(self, job: Job, placement: Placement) -> None:
        job.placement = None
        del self.placed[placement.machine][job.id]
        self.claimed[placement.machine] = self.claimed[placement.machine].minus(placement.claim)
        self.cores_in_use[self.cluster_of(job).record.owner] -= placement.claim.cpus
        if not self.placed[placement.machine]:
            del self.placed[placement.machine], self.claimed[placement.machine]

    def promise(self, job: Job, machine: str | None) -> None:
        if job.room_on and (earlier := self.promised.get(job.room_on)):
            earlier.pop(job.id, None)
            if not earlier:
                del self.promised[job.room_on]
        job.room_on = machine
        if machine:
            self.promised.setdefault(machine, {})[job.id] = job

    def log(self, job: Job, event: LogEvent, at: float, outputs: Outputs | None = None) -> None:
        job.events_logged += 1
        self.instruct(QueueEvent(self.cluster_of(job).record.home, job.id, job.events_logged, at, event, outputs))

    def save(self, job: Job) -> None:
        """Every change to a job ends here."""
        self._index(job)
        if not (job.is_over and job.is_delivered and job.placement is None):
            self.instruct(SaveJob(job))
            return
        self.instruct(ArchiveJob(job))
        cluster = self.cluster_of(job)
        del cluster.jobs[job.id.proc]
        if not cluster.jobs:
            del self.clusters[job.id.cluster]

    def instruct(self, instruction: Instruction) -> None:
        self._instructions.append(instruction)

    def take_instructions(self) -> list[Instruction]:
        taken, self._instructions = self._instructions, []
        return taken

    def _index(self, job: Job) -> None:
        # A released job waits for its old attempt to end, so that it never runs in two places.
        if job.status == JobStatus.IDLE and job.placement is None:
            self.waiting.add(self.cluster_of(job), job)
        else:
            self.waiting.discard(job.id)
            self.promise(job, None)
