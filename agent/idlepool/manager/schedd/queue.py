"""The jobs in memory, and the only code that changes them, so that indexes and the store cannot drift apart."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from idlepool.classad.limits import MAX_POLICY_STEPS
from idlepool.classad.metering import Meter
from idlepool.formats.userlog import LogEvent
from idlepool.manager.instructions import ArchiveJob, Instruction, QueueEvent, SaveJob, SaveSweep, Send
from idlepool.manager.schedd import timeline
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.kin import NodeKinds
from idlepool.manager.schedd.records import ClusterRecord, Job, Kept, Placement
from idlepool.manager.schedd.sweep import Sweep
from idlepool.manager.schedd.waiting import WaitingJobs
from idlepool.manager.schedd.watch import Watch
from idlepool.protocol.api import LocalJob
from idlepool.protocol.channel import FromManager
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import AttemptId, JobId, JobPattern, JobStatus
from idlepool.protocol.resources import Resources

_DEFAULT_CHECKPOINT_QUOTA = 20 << 30


class JobQueue:
    def __init__(self, clusters: Iterable[Cluster], checkpoint_quota: int | None = None) -> None:
        self.clusters: dict[int, Cluster] = {}
        self.nodes: dict[int, dict[int, Cluster]] = {}
        """By the cluster of their DAG."""
        self.open_clusters: dict[str, set[int]] = {}
        """By home: those that it has yet to hear the last of."""
        self.homes_with_news: set[str] = set()
        """Where local jobs have changed or a cluster has closed, until the shell has told them."""
        self.waiting = WaitingJobs()
        self.placed: dict[str, dict[JobId, Placement]] = {}
        self.local: dict[str, dict[JobId, Placement]] = {}
        """By home. These claim no machine, need no lease and count for nobody's share."""
        self.forwarded: dict[JobId, Placement] = {}
        """To an HTCondor pool. Nor do these."""
        self.local_jobs_told: dict[str, tuple[int, list[LocalJob]]] = {}
        """What each home's shadow was last told, with the cursor from which it will ask next."""
        self.watch = Watch()
        self.memory_of: dict[str, int] = {}
        """In MiB, for every machine that has been heard from."""
        self.now = 0.0
        """The wall clock at the last tick."""
        self.claimed: dict[str, Resources] = {}
        self.eased: set[str] = set()
        """The machines that a job has left, until matching has heard of it."""
        self.in_use: dict[str, Counter[str]] = {}
        """The holding keys of what each machine's jobs bring, which it has by now or is getting."""
        self.promised: dict[str, dict[JobId, Job]] = {}
        """The waiting jobs for which each machine is making room."""
        self.provisional: dict[JobId, Job] = {}
        """The nodes of parallel jobs that have ended, and wait for the rest."""
        self.cores_in_use: Counter[str] = Counter()
        self.checkpoint_quota = checkpoint_quota or _DEFAULT_CHECKPOINT_QUOTA
        """In bytes, for each user."""
        self.with_checkpoints: dict[str, dict[JobId, Job]] = {}
        """By user."""
        self.let_go: set[tuple[str, str]] = set()
        """The user and hash of each file of a dropped generation, until the store has been told."""
        self._instructions: list[Instruction] = []
        for cluster in clusters:
            self._enter(cluster)
        for cluster in self.clusters.values():
            self._take_up(cluster)

    def admit(self, record: ClusterRecord) -> Cluster:
        return self._enter(Cluster(record))

    def admit_sweep(self, cluster: Cluster, sweep: Sweep, submitted: LogEvent, at: float) -> None:
        size, home = cluster.record.size, cluster.record.home
        cluster.jobs.take_sweep(sweep, size, range(size), is_told=False)
        self.waiting.add_unmade(cluster)
        self.homes_with_news.add(home)
        self.instruct(SaveSweep(sweep, size, home, at, submitted))

    def cluster_of(self, job: Job) -> Cluster:
        return self.clusters[job.id.cluster]

    def find(self, job_id: JobId) -> Job | None:
        cluster = self.clusters.get(job_id.cluster)
        return cluster.jobs.get(job_id.proc) if cluster else None

    def held_by(self, machine: str, attempt: AttemptId) -> Job | None:
        """The job, if this is its current attempt and this is the machine that has it."""
        cluster = self.clusters.get(attempt.cluster)
        job = cluster.jobs.made.get(attempt.proc) if cluster else None
        run = job.placement if job else None
        return job if job and run and run.attempt == attempt and job.id in self.placed.get(machine, ()) else None

    def running_on(self, machine: str) -> list[tuple[Job, Placement]]:
        runs = self.placed.get(machine, {}).items()
        return [(self.clusters[number].jobs.made[proc], run) for (number, proc), run in runs]

    def matching(self, pattern: JobPattern) -> Iterator[Job]:
        if pattern.proc is not None:
            yield from filter(None, [self.find(JobId(pattern.cluster, pattern.proc))])
        elif pattern.cluster in self.clusters:
            yield from self.clusters[pattern.cluster].jobs.values()

    def place(self, job: Job, placement: Placement) -> None:
        job.placement = placement
        if placement.remote:
            self.forwarded[job.id] = placement
            return
        if placement.is_local:
            self.local.setdefault(self.cluster_of(job).record.home, {})[job.id] = placement
            return
        self.placed.setdefault(placement.machine, {})[job.id] = placement
        self.claimed[placement.machine] = self.claimed.get(placement.machine, Resources()).plus(placement.claim)
        owner = self.cluster_of(job).record.owner
        self.cores_in_use[owner] += placement.claim.cpus
        if keys := self._keys_brought(job, placement):
            self.in_use.setdefault(placement.machine, Counter()).update(keys)

    def unplace(self, job: Job, placement: Placement) -> None:
        job.placement = None
        if placement.remote:
            del self.forwarded[job.id]
            return
        if placement.is_local:
            home = self.cluster_of(job).record.home
            del self.local[home][job.id]
            if not self.local[home]:
                del self.local[home]
            return
        del self.placed[placement.machine][job.id]
        self.eased.add(placement.machine)
        self.claimed[placement.machine] = self.claimed[placement.machine].minus(placement.claim)
        self.cores_in_use[self.cluster_of(job).record.owner] -= placement.claim.cpus
        if not self.placed[placement.machine]:
            del self.placed[placement.machine], self.claimed[placement.machine]
        if keys := self._keys_brought(job, placement):
            self.in_use[placement.machine] -= Counter(keys)
            if not self.in_use[placement.machine]:
                del self.in_use[placement.machine]

    def promise(self, job: Job, machine: str | None) -> None:
        if job.room_on and (earlier := self.promised.get(job.room_on)):
            earlier.pop(job.id, None)
            if not earlier:
                del self.promised[job.room_on]
        job.room_on = machine
        if machine:
            self.promised.setdefault(machine, {})[job.id] = job

    def keep(self, job: Job, generations: Sequence[Kept]) -> None:
        if not (job.kept or generations):
            return
        owner = self.cluster_of(job).record.owner
        self.let_go.update((owner, sha256) for old in job.kept if old not in generations for sha256 in old.hashes)
        job.kept = tuple(generations)
        if generations:
            self.with_checkpoints.setdefault(owner, {})[job.id] = job
        else:
            del self.with_checkpoints[owner][job.id]

    def log(self, job: Job, event: LogEvent, at: float, outputs: Outputs | None = None) -> None:
        job.events_logged += 1
        timeline.note(job, event, at)
        self.instruct(QueueEvent(self.cluster_of(job).record.home, job.id, job.events_logged, at, event, outputs))

    def save(self, job: Job) -> None:
        """Every change to a job ends here."""
        cluster = self.cluster_of(job)
        if (job.status == JobStatus.IDLE or job.is_owed_a_last_run) and job.placement is None and cluster.is_local(job):
            job.attempts += 1
            attempt = AttemptId(*job.id, cluster.record.queued_at, job.attempts)
            run = Placement(attempt, "", cluster.record.host, Resources(), last_news_at=self.now)
            run.cancelled, job.is_owed_a_last_run = job.is_owed_a_last_run, False
            self.place(job, run)
        self._index(cluster, job)
        self._close_if_done(cluster)
        self._stir(cluster, job)
        if not _is_finished_with(job) or cluster.keeps(job, Meter(self.now, MAX_POLICY_STEPS)):
            self.instruct(SaveJob(job))
            return
        self.instruct(ArchiveJob(job))
        self.watch.discard(job.id)
        cluster.left_in_queue.discard(job.id.proc)
        del cluster.jobs[job.id.proc]
        if not cluster.jobs:
            self._dismiss(cluster)

    def instruct(self, instruction: Instruction) -> None:
        self._instructions.append(instruction)

    def send(self, run: Placement, message: FromManager) -> None:
        """A shadow is sent nothing: it asks what it should be running. Overflow does likewise."""
        if not (run.is_local or run.remote):
            self.instruct(Send(run.machine, message))

    def take_instructions(self) -> list[Instruction]:
        taken, self._instructions = self._instructions, []
        return taken

    def _enter(self, cluster: Cluster) -> Cluster:
        record = cluster.record
        self.clusters[record.id] = cluster
        if record.dag:
            self.nodes.setdefault(record.dag, {})[record.id] = cluster
        if kinds := self._kinds_around(cluster):
            cluster.kin = kinds.kin_of(record)
        cluster.kin.clusters[record.id] = cluster
        self.open_clusters.setdefault(record.home, set()).add(record.id)
        return cluster

    def _take_up(self, cluster: Cluster) -> None:
        """As it was loaded."""
        made = list(cluster.jobs.made.values())
        self.waiting.add_unmade(cluster)
        for job in made:
            if job.placement:
                self.place(job, job.placement)
            if job.room_on or job.kept:
                self.promise(job, job.room_on)
                self.keep(job, job.kept)
            self._index(cluster, job)
        # What became of its first jobs is no longer known, and a batch that has been released must stay so.
        ended = any("NumJobCompletions" in job.facts or "NumHolds" in job.facts for job in made)
        if ended or len(cluster.jobs) < cluster.record.size or cluster.record.dag:
            cluster.kin.first_failures = None
        self._close_if_done(cluster)

    def _kinds_around(self, cluster: Cluster) -> NodeKinds | None:
        dag = self.clusters.get(cluster.record.dag or 0)
        return dag.node_kinds if dag else None

    def _stir(self, cluster: Cluster, job: Job) -> None:
        if cluster.is_local(job):
            self.homes_with_news.add(cluster.record.home)
        cluster.stirred_at = self.now
        if dag := self.clusters.get(cluster.record.dag or 0):
            dag.stirred_at = self.now

    def _close_if_done(self, cluster: Cluster) -> None:
        if len(cluster.jobs) == len(cluster.left_in_queue):
            self.open_clusters[cluster.record.home].discard(cluster.record.id)
            self.homes_with_news.add(cluster.record.home)

    def _dismiss(self, cluster: Cluster) -> None:
        record = cluster.record
        del self.clusters[record.id], cluster.kin.clusters[record.id]
        if kinds := self._kinds_around(cluster):
            kinds.note_departure(cluster.kin)
        if record.dag:
            del self.nodes[record.dag][record.id]
            if not self.nodes[record.dag]:
                del self.nodes[record.dag]

    def _keys_brought(self, job: Job, placement: Placement) -> list[str]:
        baggage = self.cluster_of(job).baggage_of(job)
        return [key for key, _ in baggage.pieces(placement.edition)] if baggage else []

    def _index(self, cluster: Cluster, job: Job) -> None:
        if job.provisional:
            self.provisional[job.id] = job
        else:
            self.provisional.pop(job.id, None)
        if is_finished_with := _is_finished_with(job):
            cluster.left_in_queue.add(job.id.proc)
        if is_finished_with or (cluster.has_periodic_policy(job) and not job.is_over):
            self.watch.add(
                job.id, cluster.record.owner, is_placed=job.status in (JobStatus.RUNNING, JobStatus.SUSPENDED)
            )
        else:
            self.watch.discard(job.id)
        # A released job waits for its old attempt to end, so that it never runs in two places.
        if job.status == JobStatus.IDLE and job.placement is None:
            self.waiting.add(cluster, job)
        else:
            self.waiting.discard(job.id)
            if job.room_on:
                self.promise(job, None)


def _is_finished_with(job: Job) -> bool:
    return job.is_over and job.is_delivered and job.placement is None
