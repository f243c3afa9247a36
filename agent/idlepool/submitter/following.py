"""Acting on jobs, and waiting for them."""

import time
from collections.abc import Callable
from operator import itemgetter
from typing import Literal, NamedTuple

from idlepool import clock
from idlepool.errors import UserError
from idlepool.formats.endings import windows_status
from idlepool.home import Home
from idlepool.protocol.api import Action, Selection
from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.channel import AdJson
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import JobId, JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.summon import summon_shadow

_POLL_SECONDS = 5.0
_WHOLE_HISTORY = 10_000_000

Verb = Literal["remove", "hold", "release"]


class Ending(NamedTuple):
    finished: list[AdJson]
    stuck: list[AdJson]


def act(client: PoolClient, verb: Verb, patterns: list[JobPattern]) -> list[JobId]:
    """With no patterns, on all of the caller's jobs. A mistaken id changes nothing."""
    selection = Selection(patterns)
    if patterns:
        queued = client.jobs(selection)
        for pattern in patterns:
            if not any(_covers(pattern, job) for job in queued):
                _require_known(client, pattern)
                raise UserError(f"job {pattern} has already left the queue", fix="`idlepool history` shows it.")
    affected = client.act(Action(verb, selection))
    if patterns and not affected:
        states = sorted({JobStatus(job["JobStatus"]).name.lower() for job in queued})
        raise UserError(f"there is nothing to {verb}: {', '.join(map(str, patterns))} is {' or '.join(states)}")
    return affected


def wait(
    home: Home, client: PoolClient, patterns: list[JobPattern], timeout: float | None, warn: Callable[[str], None]
) -> Ending:
    """Until each job's results are delivered, or it needs a person. The manager may restart meanwhile."""
    selection = Selection(patterns)
    deadline = clock.steady() + (float("inf") if timeout is None else timeout)
    unchecked = list(patterns)
    delays, has_warned = retry_delays(3), False
    while True:
        summon_shadow(home)
        try:
            while unchecked:
                _require_known(client, unchecked[-1])
                unchecked.pop()
            answer = client.wait(selection, max(min(deadline - clock.steady(), _POLL_SECONDS), 0))
            if answer.settled:
                finished = client.history(selection, _WHOLE_HISTORY)
                _explain_exit_codes(finished, warn)
                return Ending(sorted(finished, key=itemgetter("ClusterId", "ProcId")), answer.stuck)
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


def _explain_exit_codes(finished: list[AdJson], warn: Callable[[str], None]) -> None:
    for code in sorted({job["ExitCode"] for job in finished if isinstance(job.get("ExitCode"), int)}):
        if status := windows_status(code):
            warn(f"exit code {code} is Windows status {status}")


def _covers(pattern: JobPattern, job: AdJson) -> bool:
    return pattern.cluster == job["ClusterId"] and pattern.proc in (None, job["ProcId"])


def _require_known(client: PoolClient, pattern: JobPattern) -> None:
    one = Selection([JobPattern(pattern.cluster, pattern.proc or 0)])
    if not client.jobs(one) and not client.history(one, 1):
        raise UserError(f"there is no job {pattern}", fix="`idlepool q` lists your jobs.")
