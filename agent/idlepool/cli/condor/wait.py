"""condor_wait."""

import math
import os
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache

import click

from idlepool import clock
from idlepool.classad.printer import quote
from idlepool.cli.condor import logs
from idlepool.cli.condor.tool import Tool
from idlepool.cli.output import warn
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Selection
from idlepool.protocol.ids import JobId, JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.summon import summon_shadow
from idlepool.text import printable

_SUMMON_SECONDS = 5
_IS_UNENDED = f"JobStatus != {JobStatus.COMPLETED:d} && JobStatus != {JobStatus.REMOVED:d}"
_IN_WORDS = {logs.SUBMITTED: "submitted", logs.TERMINATED: "completed", logs.ABORTED: "aborted"}


@click.command("condor_wait", cls=Tool, lacks="version")
@click.argument("log")
@click.argument("job", required=False)
@click.option("--wait", "seconds", type=click.IntRange(0, 10**9), metavar="SECONDS", help="Give up after this long.")
@click.option("--num", type=click.IntRange(1), metavar="N", help="Return once this many jobs have ended.")
@click.option("--status", is_flag=True, help="Say when each job is submitted, starts and ends.")
@click.option("--echo", is_flag=True, help="Print the events.")
def condor_wait(log: str, job: str | None, seconds: int | None, num: int | None, status: bool, echo: bool) -> int:
    """Wait until the jobs in a log have completed or been removed. A held job is waited for."""
    wanted = None if job is None else JobPattern.parse(job.removesuffix(".0") if job.count(".") == 2 else job)

    def is_wanted(each: JobId) -> bool:
        return wanted is None or (each.cluster == wanted.cluster and wanted.proc in (None, each.proc))

    deadline, summoned = clock.steady() + (math.inf if seconds is None else seconds), -math.inf
    tell_once = cache(warn)
    unended, ended = set(filter(is_wanted, _queued_with(log, "true", tell_once))), 0
    if not unended and not os.path.exists(log):
        raise UserError("there is no such log", file=log)
    reader = logs.LogReader(log)
    while True:
        for event in (each for each in reader.new_events() if is_wanted(each.job)):
            _tell(event, status, echo)
            if event.number == logs.SUBMITTED:
                unended.add(event.job)
            elif event.number in (logs.TERMINATED, logs.ABORTED):
                unended.discard(event.job)
                ended += 1
        if not unended and not ended:
            raise UserError(f"this log does not mention {'that job' if job else 'any jobs'}", file=log)
        if not unended and not num:
            # What has ended may be an earlier pool's job of the same number.
            unended = set(filter(is_wanted, _queued_with(log, _IS_UNENDED, tell_once)))
        if ended >= num if num else not unended:
            click.echo(f"Specified number of jobs ({num}) done." if num else "All jobs done.")
            return 0
        if seconds == 0:
            return 0  # In HTCondor this only reads the log.
        if clock.steady() >= deadline:
            click.echo("Time expired.")
            return 1
        if clock.steady() >= summoned + _SUMMON_SECONDS:
            summon_shadow(Home.current())
            summoned = clock.steady()
        time.sleep(logs.LOOK_AGAIN_SECONDS)


def _queued_with(log: str, condition: str, warn: Callable[[str], None]) -> list[JobId]:
    """The log may have yet to hear of them."""
    writers = Selection(
        constraint=f"UserLog =?= {quote(os.path.abspath(log))} && {condition}", attributes=["ClusterId"]
    )
    try:
        with closing(PoolClient(Home.current())) as client:
            return [JobId(job["ClusterId"], job["ProcId"]) for job in client.jobs(writers)]
    except UserError as obstacle:
        warn(f"{obstacle.cause.rstrip('.')}. Going by the log alone.")
        return []


def _tell(event: logs.Event, status: bool, echo: bool) -> None:
    lines = event.text.splitlines()
    if echo:
        click.echo("\n".join("\t".join(map(printable, line.split("\t"))) for line in lines))
    if status and event.number == logs.EXECUTING:
        click.echo(printable(f"{event.job}.0 executing on host {lines[0].rpartition(' ')[2]}"))
    elif status and event.number in _IN_WORDS:
        click.echo(f"{event.job}.0 {_IN_WORDS[event.number]}")
