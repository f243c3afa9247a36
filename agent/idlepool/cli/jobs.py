"""Commands that act on jobs, or wait for them."""

import sys

import click

from idlepool.cli import job_text
from idlepool.cli.output import warn
from idlepool.home import Home
from idlepool.protocol.ids import JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import following
from idlepool.submitter.summon import summon_shadow
from idlepool.text import count_of, printable


def _action(name: str, verb: following.Verb, done: str, summary: str) -> click.Command:
    @click.command(name, help=f"{summary} Each of JOBS is a cluster, such as 12, or one job, such as 12.0.")
    @click.argument("jobs", nargs=-1)
    @click.option("--all", "all_mine", is_flag=True, help="All of your jobs.")
    def command(jobs: tuple[str, ...], all_mine: bool) -> None:
        if bool(jobs) == all_mine:
            raise click.UsageError("Name some jobs, or give --all.")
        patterns = [JobPattern.parse(job) for job in jobs]
        affected = following.act(PoolClient(Home.current()), verb, patterns)
        summon_shadow(Home.current())
        click.echo(f"Job {affected[0]} {done}." if len(affected) == 1 else f"{count_of(len(affected), 'job')} {done}.")

    return command


rm = _action("rm", "remove", "removed", "Remove jobs from the queue.")
hold = _action("hold", "hold", "held", "Stop jobs, and keep them back until released.")
release = _action("release", "release", "released", "Let held jobs run again.")


@click.command()
@click.argument("jobs", nargs=-1, required=True)
@click.option("--timeout", type=click.FloatRange(0), metavar="SECONDS", help="Give up after this long.")
def wait(jobs: tuple[str, ...], timeout: float | None) -> None:
    """Wait until the outputs of JOBS have been delivered.

    Exits 0 then, whatever the jobs' own exit codes, and 1 if a job was removed, is held or cannot be delivered.
    """
    patterns = [JobPattern.parse(job) for job in jobs]
    finished, stuck = following.wait(Home.current(), PoolClient(Home.current()), patterns, timeout, warn)
    completed = [job for job in finished if job["JobStatus"] == JobStatus.COMPLETED]
    failures = job_text.situations([*(job for job in finished if job["JobStatus"] != JobStatus.COMPLETED), *stuck])
    for line in job_text.situations(completed):
        click.echo(line)
    if failures:
        sys.exit("\n".join(map(printable, failures)))
