"""What the schedd does as time passes: it looks at periodic policies, with a bounded effort each time."""

from idlepool.classad.metering import Meter
from idlepool.manager.schedd import gangs, policy
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.transitions import carry_out

_STEPS_PER_TICK = 200_000
_STEPS_TO_BUILD_AN_AD = 200


def tick(queue: JobQueue, now: float) -> bool:
    """`now` is the wall clock. True if matching is worth while."""
    queue.now = now
    steps = 0
    ending = len(queue.provisional)
    for number in sorted({node.cluster for node in queue.provisional}):
        gangs.review(queue, queue.clusters[number], now)
    changed = len(queue.provisional) != ending
    while steps < _STEPS_PER_TICK and (job_id := queue.watch.take_due(now)):
        job = queue.find(job_id)
        assert job is not None
        meter = Meter(now)
        if job.is_over:
            if not queue.cluster_of(job).keeps(job, meter):
                queue.save(job)
        elif verdict := policy.while_queued(job, queue.cluster_of(job).ad_of(job), meter):
            carry_out(queue, job, verdict, now)
            queue.save(job)
            changed = True
        steps += meter.steps + _STEPS_TO_BUILD_AN_AD
    return changed
