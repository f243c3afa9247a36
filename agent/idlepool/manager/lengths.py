"""How long a job will run: as its submit file declares, or as its batch has shown."""

import math
from collections import deque
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from idlepool.classad import ClassAd
from idlepool.manager.schedd.accounting import seconds_executing
from idlepool.manager.schedd.kin import Kin
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job, Placement
from idlepool.protocol.checkpoints import STANDARD_UNIVERSE
from idlepool.protocol.ids import JobId, JobStatus

_RUNS_KEPT = 32
_SHARE_COVERED = 0.8
_BEYOND_A_CUT = 1.5
"""A run that was cut short needed more than it got, by an amount that nobody knows."""


@dataclass(slots=True)
class _Batch:
    finished: deque[float] = field(default_factory=lambda: deque(maxlen=_RUNS_KEPT))
    cut_short: dict[JobId, float] = field(default_factory=dict)
    """The longest run of each job that has yet to finish."""
    length: float | None = None
    last_cut_at: float = 0

    def note(self, job: JobId, seconds: float, *, finished: bool) -> None:
        earlier = self.cut_short.pop(job, 0)
        if finished:
            self.finished.append(seconds)
        else:
            self.cut_short[job] = max(seconds, earlier)
            if len(self.cut_short) > _RUNS_KEPT:
                del self.cut_short[min(self.cut_short, key=self.cut_short.__getitem__)]
        usual = _covering(list(self.finished))
        # A run that was cut before the usual length says nothing new.
        longer = [cut * _BEYOND_A_CUT for cut in self.cut_short.values() if cut > usual]
        self.length = _covering([*self.finished, *longer])


class Lengths:
    """What is learnt is not stored: after a restart, the next runs teach it again."""

    def __init__(self, queue: JobQueue) -> None:
        self._queue = queue
        self._batches: WeakKeyDictionary[Kin, _Batch] = WeakKeyDictionary()
        self._runs: dict[JobId, Placement] = {job: run for runs in queue.placed.values() for job, run in runs.items()}

    def note(self, job: Job) -> None:
        """After any change to a job."""
        run = self._runs.pop(job.id, None)
        if job.placement and not job.placement.is_local:
            self._runs[job.id] = job.placement
        cluster = self._queue.clusters.get(job.id.cluster)
        if cluster and run and run is not job.placement and run.started_at is not None:
            # A failure may have come at any point, so it too is only a lower bound.
            finished = job.status == JobStatus.COMPLETED and job.facts.get("ExitCode") == 0
            batch = self._batches.setdefault(cluster.kin, _Batch())
            batch.note(job.id, seconds_executing(run, run.last_news_at), finished=finished)
            if job.status == JobStatus.IDLE:
                batch.last_cut_at = run.last_news_at

    def last_cut_at(self, kin: Kin) -> float:
        """When a job of the batch last had to go back to the queue, by the wall clock."""
        return self._batches[kin].last_cut_at if kin in self._batches else 0

    def at_stake(self, kin: Kin, ad: ClassAd) -> float | None:
        """The seconds for which the job must be left alone, if known."""
        if _saves_its_work(ad):
            return 0
        declared = ad.evaluate("ExpectedRunTime", now=0)
        if isinstance(declared, int | float) and 0 < declared < math.inf:
            return declared
        batch = self._batches.get(kin)
        return batch.length if batch else None


def _saves_its_work(ad: ClassAd) -> bool:
    return (
        "SuccessCheckpointExitCode" in ad
        or ad.get("JobUniverse") == STANDARD_UNIVERSE
        or ad.get("WhenToTransferOutput") == "ON_EXIT_OR_EVICT"
    )


def _covering(lengths: list[float]) -> float:
    return sorted(lengths)[math.ceil(len(lengths) * _SHARE_COVERED) - 1] if lengths else 0
