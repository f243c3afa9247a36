"""Who holds what: keeps the accountant and the limits in step with the queue, and takes the administrator's changes."""

from collections import Counter

from idlepool.manager.accountant import Accountant, account_of
from idlepool.manager.instructions import Keep
from idlepool.manager.limits import Limits
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.manager.trends.tally import Tally
from idlepool.protocol.fairness import Adjustment, ResetUsage, SetFactor, SetHalfLife, SetLimit
from idlepool.protocol.ids import JobStatus


class Ledger:
    def __init__(self, queue: JobQueue, accountant: Accountant, limits: Limits, usage: Tally, now: float) -> None:
        self._queue, self.accountant, self.limits, self.usage = queue, accountant, limits, usage
        for cluster in queue.clusters.values():
            for job in cluster.jobs.made.values():
                if job.status is JobStatus.HELD:  # The tally has found the running ones itself.
                    usage.note(job, now)
                if job.placement:
                    self._note_claim(job, now)

    def note(self, job: Job, now: float) -> None:
        """After any change to a job."""
        self.usage.note(job, now)
        self._note_claim(job, now)

    def _note_claim(self, job: Job, now: float) -> None:
        claim = job.placement.claim if job.placement and not job.placement.remote else None
        if self.accountant.is_charging(job.id):
            if claim is None:
                self.accountant.discharge(job.id, now)
                self.limits.give_back(job.id)
        elif claim and claim.cpus:
            cluster = self._queue.cluster_of(job)
            self.accountant.charge(job.id, account_of(cluster, job), claim.cpus, now)
            if "ConcurrencyLimits" in cluster.shared_ad or "concurrencylimits" in map(str.lower, job.differences):
                self.limits.take(job.id, cluster.ad_of(job))

    def idle_jobs(self) -> Counter[str]:
        """By account."""
        return +self._queue.waiting.by_account

    def take_writes(self) -> list[Keep]:
        return [*self.accountant.take_writes(), *self.usage.take_writes()]

    def tick(self, now: float) -> None:
        self.usage.tick(now)
        self.accountant.advance(now)
        self.accountant.level(self.idle_jobs())

    def adjust(self, change: Adjustment, now: float) -> None:
        self.accountant.advance(now)
        match change:
            case SetFactor():
                self.accountant.set_factor(change.user, change.factor)
            case ResetUsage():
                self.accountant.reset_usage(change.user)
            case SetHalfLife():
                self.accountant.half_life = change.seconds
                self._queue.instruct(Keep("rule", "half_life", change.seconds))
            case SetLimit():
                name = change.name.lower()
                self.limits.most.pop(name, None)
                if change.most is not None:
                    self.limits.most[name] = change.most
                self._queue.instruct(Keep("limit", name, change.most))
