"""Acting on jobs, and waiting for them."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import NamedTuple

from idlepool import clock
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.interrupts import interrupts_noted
from idlepool.protocol.api import Action, Batch, Selection
from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.channel import AdJson
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import JobId, JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.holds import needs_releasing
from idlepool.submitter.summon import summon_shadow

_POLL_SECONDS = 5.0
_PROGRESS_SECONDS = 1.0
_WHOLE_HISTORY = 10_000_000
_IS_OVER = f"JobStatus == {JobStatus.COMPLETED:d} || JobStatus == {JobStatus.REMOVED:d}"
STATES = ("completed", "removed", "idle", "running", "held", "suspended")
"""The counts of a Batch, in the order of HTCondor's totals."""


class Ending(NamedTuple):
    finished: list[AdJson]
    stuck: list[AdJson]


class NoSuchJob(UserError):
    def __init__(self, *patterns: JobPattern) -> None:
        super().__init__(f"there is no job {' or '.join(map(str, patterns))}", fix="`idlepool q` lists your jobs.")


def is_queued(client: PoolClient, pattern: JobPattern) -> bool:
    """False if it has left the queue. Raises NoSuchJob if it was never there."""
    # Its first job mostly settles the matter, without a list of the whole cluster.
    probes = dict.fromkeys((JobPattern(pattern.cluster, pattern.proc or 0), pattern))
    if any(client.jobs(Selection([probe], attributes=["JobStatus"])) for probe in probes):
        return True
    if client.history(Selection([pattern], attributes=["JobStatus"]), 1):
        return False
    raise NoSuchJob(pattern)


def unfinished(batch: Batch) -> int:
    return batch.idle + batch.running + batch.suspended + batch.held


def require_queued(client: PoolClient, selection: Selection) -> None:
    for pattern in selection.patterns:
        if not is_queued(client, pattern):
            raise UserError(f"job {pattern} has already left the queue", fix="`idlepool history` shows it.")
    for user in selection.users:
        if not client.batches(Selection(users=[user])):
            raise UserError(f"{user!r} is not a job id, and no user of that name has jobs in the queue")


def act(client: PoolClient, action: Action) -> list[JobId]:
    """A mistaken id or name changes nothing. Only "all of my jobs" may turn out to be none."""
    selection = action.selection
    require_queued(client, selection)
    affected = client.act(action)
    named = ", ".join(map(str, [*selection.patterns, *selection.users]))
    if affected or not (named or selection.constraint):
        return affected
    batches = client.batches(selection)
    states = " or ".join(state for state in sorted(STATES) if any(getattr(batch, state) for batch in batches))
    if not states:
        raise UserError(f"there is nothing to {action.verb}: no job matches")
    subject = named if selection.patterns and not selection.constraint else "every job that matches"
    raise UserError(f"there is nothing to {action.verb}: {subject} is {states}")


def wait(
    home: Home,
    client: PoolClient,
    patterns: list[JobPattern],
    timeout: float | None,
    warn: Callable[[str], None],
    progress: Callable[[int, int], None] | None = None,
) -> Ending:
    """Until each job's results are delivered, or it needs a person. The manager may restart meanwhile.

    `progress` is told now and then how many jobs are over, and of how many.
    """
    selection = Selection(patterns)
    deadline = clock.steady() + (float("inf") if timeout is None else timeout)
    unchecked, total = list(patterns), 0
    delays, has_warned, has_rechecked = retry_delays(3), False, False
    with interrupts_noted() as raise_if_interrupted:
        while True:
            try:
                summon_shadow(home, client)
                while unchecked and _is_known(home, client, unchecked[-1]):
                    unchecked.pop()
                if progress:
                    batches = client.batches(selection)
                    total = total or _count(patterns, batches)
                    progress(total - sum(map(_left, batches)), total)
                patience = _PROGRESS_SECONDS if progress else _POLL_SECONDS
                raise_if_interrupted()
                answer = client.wait(selection, max(min(deadline - clock.steady(), patience), 0))
                will_go_on = (job["JobStatus"] == JobStatus.HELD and not needs_releasing(job) for job in answer.stuck)
                if unchecked or any(will_go_on):
                    time.sleep(max(min(deadline - clock.steady(), _PROGRESS_SECONDS), 0))
                elif answer.settled:
                    ending = _ending(client, patterns, answer.stuck)
                    heard_of = {job["ClusterId"] for job in (*ending.finished, *ending.stuck)}
                    # The manager may have been restored meanwhile, to a time before some of them.
                    unchecked = [] if has_rechecked else [each for each in patterns if each.cluster not in heard_of]
                    if not unchecked:
                        return ending
                    has_rechecked = True
                    continue
            except Unreachable as obstacle:
                if clock.steady() >= deadline:
                    raise
                if not has_warned:
                    warn(f"{obstacle.cause}. Still waiting.")
                    has_warned = True
                time.sleep(next(delays))
                continue
            if clock.steady() >= deadline:
                waited_for = " ".join(map(str, patterns))
                raise UserError(f"{waited_for} did not finish within {timeout:g} s", fix="`idlepool q` says why.")


def _is_known(home: Home, client: PoolClient, pattern: JobPattern) -> bool:
    """False while a restored manager has yet to hear from the shadow of a job that it lacks. Raises NoSuchJob."""
    with suppress(NoSuchJob):
        is_queued(client, pattern)
        return True
    from idlepool.submitter.ledger import Ledger

    if Ledger.exists(home):
        with closing(Ledger(home)) as ledger:
            if pattern.cluster in ledger.confirmed() and ledger.lookup(JobId(pattern.cluster, pattern.proc or 0)):
                return False
    is_queued(client, pattern)  # The shadow may have been and gone.
    return True


def _left(batch: Batch) -> int:
    return batch.dag.progress.total - batch.dag.progress.done if batch.dag else unfinished(batch)


def _count(patterns: list[JobPattern], batches: list[Batch]) -> int:
    if all(pattern.proc is None for pattern in patterns):
        return sum((batch.dag.progress if batch.dag else batch).total for batch in batches)
    return max(len(set(patterns)), sum(map(_left, batches)))


def _ending(client: PoolClient, patterns: list[JobPattern], unmoving: list[AdJson]) -> Ending:
    stuck = _by_id([job for job in unmoving if job["JobStatus"] == JobStatus.HELD or "DeliveryProblem" in job])
    # The queue first: a job that leave_in_queue keeps there may move to the history in between.
    kept = client.jobs(Selection(patterns, constraint=_IS_OVER))
    over = _by_id(kept + client.history(Selection(patterns), _WHOLE_HISTORY))
    return Ending([over[job] for job in sorted(over.keys() - stuck.keys())], list(stuck.values()))


def _by_id(jobs: list[AdJson]) -> dict[JobId, AdJson]:
    return {JobId(job["ClusterId"], job["ProcId"]): job for job in jobs}
