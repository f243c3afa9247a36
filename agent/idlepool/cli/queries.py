"""Commands that show jobs and machines."""

from collections import Counter

import click

from idlepool.cli import job_text
from idlepool.cli.output import json_option, print_json, print_table
from idlepool.home import Home
from idlepool.protocol.api import Role, Selection
from idlepool.protocol.ids import JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.summon import summon_shadow
from idlepool.text import count_of, printable

_jobs_argument = click.argument("jobs", nargs=-1)
_all_option = click.option("--all", "everyone", is_flag=True, help="Everyone's jobs, not only yours.")


def _ask(jobs: tuple[str, ...], everyone: bool) -> tuple[PoolClient, Selection]:
    patterns = [JobPattern.parse(job) for job in jobs]
    client = PoolClient(Home.current())
    summon_shadow(Home.current())
    return client, Selection(patterns, everyone or client.is_admin)


@click.command()
@_jobs_argument
@_all_option
@json_option
def q(jobs: tuple[str, ...], everyone: bool, as_json: bool) -> None:
    """Show jobs in the queue, and why each one waits."""
    client, selection = _ask(jobs, everyone)
    ads = client.jobs(selection)
    if as_json:
        print_json(ads)
        return
    if ads:
        print_table((*job_text.HEADINGS, "HOST"), ((*job_text.columns(ad), ad.get("RemoteHost", "")) for ad in ads))
        click.echo()
    click.echo(job_text.totals(ads))
    waiting = (JobStatus.IDLE, JobStatus.HELD, JobStatus.SUSPENDED)
    troubles = {"DeliveryProblem", "DisconnectReason"}
    for line in job_text.situations(ad for ad in ads if ad["JobStatus"] in waiting or troubles & ad.keys()):
        click.echo(printable(line))


@click.command()
@_jobs_argument
@_all_option
@click.option("--limit", type=click.IntRange(1, 10_000_000), default=1000, show_default=True, help="At most this many.")
@json_option
def history(jobs: tuple[str, ...], everyone: bool, limit: int, as_json: bool) -> None:
    """Show jobs that have left the queue, newest first."""
    client, selection = _ask(jobs, everyone)
    ads = client.history(selection, limit)
    if as_json:
        print_json(ads)
    else:
        print_table((*job_text.HEADINGS, "RESULT"), ((*job_text.columns(ad), job_text.situation(ad)) for ad in ads))


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show the pool's machines, and why each one rests."""
    ads = PoolClient(Home.current(), *Role).machines()
    summon_shadow(Home.current())
    if as_json:
        print_json(ads)
        return
    if not ads:
        click.echo("No workstation is connected. Add one: `idlepool invite --machine`, then `join` and `agent` there.")
        return
    shown = ("Name", "OpSys", "Arch", "State", "Activity", "Sandbox")
    print_table(
        (*shown, "FreeCpus", "Memory", "Jobs", "Reason"),
        (
            (
                *(ad.get(name, "") for name in shown),
                f"{ad.get('Cpus')}/{ad.get('TotalCpus')}",
                *(ad.get(name, "") for name in ("TotalMemory", "NumJobs", "Reason")),
            )
            for ad in ads
        ),
    )
    states = Counter(str(ad.get("State")).lower() for ad in ads)
    counts = ", ".join(f"{states[state]} {state}" for state in ("owner", "unclaimed", "claimed", "preempting"))
    click.echo(f"\n{count_of(len(ads), 'machine')}; {counts}")
