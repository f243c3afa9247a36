"""The command that waits for jobs."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus

import click

from idlepool.classad.printer import quote
from idlepool.cli import job_text
from idlepool.cli.choosing import is_meant_as_id
from idlepool.cli.completion import complete_jobs
from idlepool.cli.flags import CondorCommand
from idlepool.cli.output import print_lines, warn
from idlepool.cli.progress import bar
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Selection
from idlepool.protocol.channel import AdJson
from idlepool.protocol.fairness import explanations
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import following, software_hints
from idlepool.text import printable

_MOST_LOOKED_AT = 5


@click.command(cls=CondorCommand)
@click.argument("words", nargs=-1, required=True, metavar="JOB...|LOG", shell_complete=complete_jobs)
@click.option("--timeout", "--wait", type=click.FloatRange(0), metavar="SECONDS", help="Give up after this long.")
def wait(words: tuple[str, ...], timeout: float | None) -> None:
    """Wait until jobs' outputs have been delivered.

    Exits 0 then, whatever the jobs' own exit codes, and 1 if a job was removed, is held or cannot be delivered.
    A LOG file stands for the clusters that write to it.
    """
    named = [JobPattern.parse(word) for word in words if is_meant_as_id(word)]
    client = PoolClient(Home.current())
    logging = [pattern for log in words if not is_meant_as_id(log) for pattern in _clusters_logging_to(client, log)]
    try:
        with _progress() as progress:
            finished, stuck = following.wait(Home.current(), client, named or logging, timeout, warn, progress)
    except following.NoSuchJob:
        _refuse_the_pruned(client, named)
        raise
    if untold := _count_untold(named or logging, [*finished, *stuck]):
        warn(f"the history no longer has {untold:,} of these jobs. They are over, and their log says how they ended.")
    print_lines(job_text.situations(job for job in finished if job["JobStatus"] == JobStatus.COMPLETED))
    crashed = [job for job in finished if job.get("ExitCode")][:_MOST_LOOKED_AT]
    if cure := next(filter(None, map(software_hints.cure_for_failure, crashed)), ""):
        print_lines([printable(cure)])
    if failed := [*(job for job in finished if job["JobStatus"] != JobStatus.COMPLETED), *stuck]:
        sys.exit("\n".join(job_text.situations(failed)))


def _refuse_the_pruned(client: PoolClient, patterns: list[JobPattern]) -> None:
    for pattern in patterns:
        try:
            explanations(client, pattern)
        except Refused as refusal:
            if refusal.status == HTTPStatus.GONE:
                raise refusal from None


def _count_untold(patterns: list[JobPattern], jobs: list[AdJson]) -> int:
    """A batch can outgrow the history."""
    whole = {pattern.cluster for pattern in patterns if pattern.proc is None}
    told = [job for job in jobs if job["ClusterId"] in whole]
    return int(sum({job["ClusterId"]: job["TotalSubmitProcs"] for job in told}.values())) - len(told)


def _clusters_logging_to(client: PoolClient, log: str) -> list[JobPattern]:
    """Those in the queue or, if there are none, the last to have left it."""
    writers = Selection(constraint=f"UserLog =?= {quote(os.path.abspath(log))}", attributes=["ClusterId"])
    if not (jobs := client.jobs(writers) or client.history(writers, 1)):
        raise UserError(f"{log!r} is not a job id, nor the log of a job of yours")
    return [JobPattern(cluster) for cluster in sorted({job["ClusterId"] for job in jobs})]


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None] | None]:
    """None where no bar would be seen, which spares the manager the counting."""
    advance, shown = None, 0

    def show(done: int, total: int) -> None:
        nonlocal advance, shown
        advance = advance or stack.enter_context(bar("Waiting", total, "jobs"))
        advance(done - shown)
        shown = done

    with ExitStack() as stack:
        yield show if sys.stderr.isatty() else None
