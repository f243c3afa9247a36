"""What the schedd does as time passes: it looks at periodic policies, with a bounded effort each time."""

from collections import Counter

from idlepool.classad.limits import MAX_POLICY_STEPS
from idlepool.classad.metering import Meter
from idlepool.manager.schedd import gangs, policy
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.reading import steps_to_parse
from idlepool.manager.schedd.transitions import carry_out

_STEPS_PER_TICK = 200_000
_STEPS_TO_BUILD_AN_AD = 200
_UNUSUAL_STEPS_OF_A_USER = _STEPS_PER_TICK // 4
_USUAL_STEPS = 500


def tick(queue: JobQueue, now: float) -> bool:
    """`now` is the wall clock. True if matching is worth while."""
    queue.now = now
    steps = 0
    unusual: Counter[str] = Counter()
    served: set[str] = set()
    ending = len(queue.provisional)
    for number in sorted({node.cluster for node in queue.provisional}):
        gangs.review(queue, queue.clusters[number], now)
    changed = len(queue.provisional) != ending
    while steps < _STEPS_PER_TICK and (job_id := queue.watch.take_due(now, served)):
        job = queue.find(job_id)
        assert job is not None
        owner = queue.cluster_of(job).record.owner
        meter = Meter(now, MAX_POLICY_STEPS)
        if job.is_over:
            if not queue.cluster_of(job).keeps(job, meter):
                queue.save(job)
        elif verdict := policy.while_queued(job, queue.cluster_of(job).ad_of(job), meter):
            carry_out(queue, job, verdict, now)
            queue.save(job)
            changed = True
        cost = meter.steps + _STEPS_TO_BUILD_AN_AD + steps_to_parse(job.differences)
        steps += min(cost, _UNUSUAL_STEPS_OF_A_USER)
        unusual[owner] += max(cost - _USUAL_STEPS, 0)
        if unusual[owner] > _UNUSUAL_STEPS_OF_A_USER:
            served.add(owner)
    return changed
