"""condor_q."""

import time
from collections import Counter
from typing import Any

import click
from msgspec.structs import replace

from idlepool.cli import job_text
from idlepool.cli.ad_text import constraint_option
from idlepool.cli.choosing import jobs_argument, selection_of
from idlepool.cli.condor import job_tables
from idlepool.cli.condor.forms import ScriptForm, script_form_options
from idlepool.cli.condor.tool import Tool
from idlepool.cli.output import print_lines
from idlepool.home import Home
from idlepool.protocol.api import Selection
from idlepool.protocol.channel import AdJson
from idlepool.protocol.credentials import load_credentials
from idlepool.protocol.ids import JobPattern, JobStatus
from idlepool.protocol.overview import Me
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.summon import summon_shadow

_STATES = {"hold": (JobStatus.HELD,), "run": (JobStatus.RUNNING, JobStatus.SUSPENDED), "idle": (JobStatus.IDLE,)}
_KNOW_NO_SUSPENSION = ("Parsl", "Nextflow")
"""They would take a suspended job for a lost one."""


@click.command(
    "condor_q",
    cls=Tool,
    lacks="goodput grid io cputime currentrun xml stream-results jobads userlog print-format autocluster factory "
    "slotads machine mconstraint userprios nouserprios reverse-analyze verbose version expert unmatchable",
    habits={"l": "long", "f": "format", "r": "run", "g": "global", "s": "submitter", "c": "constraint", "b": "batch"},
)
@jobs_argument
@click.option("--allusers", "everyone", is_flag=True, help="Everyone's jobs, not only yours.")
@click.option("--submitter", metavar="USER", help="That user's jobs.")
@click.option("--global", is_flag=True, expose_value=False, help="Every queue, of which there is one.")
@click.option("--nobatch", is_flag=True, help="A line for each job.")
@click.option("--batch", is_flag=True, help="A line for each batch, which is the default.")
@click.option("--dag", is_flag=True, help="A DAG's id stands for its nodes too, and nodes are shown by name.")
@click.option("--hold", "--held", is_flag=True, help="Held jobs, and why.")
@click.option("--run", "--running", is_flag=True, help="Jobs on machines, and where.")
@click.option("--idle", is_flag=True, help="Waiting jobs.")
@click.option("--totals", is_flag=True, help="Only the totals.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="At most this many jobs, or batches.")
@click.option("--wide", is_flag=True, expose_value=False, help="Cut no line short, as none ever is.")
@click.option("--better-analyze", "--analyze", "analyze", is_flag=True, help="What `idlepool why` says.")
@constraint_option
@script_form_options
def condor_q(
    words: tuple[str, ...],
    everyone: bool,
    submitter: str | None,
    nobatch: bool,
    batch: bool,
    dag: bool,
    totals: bool,
    limit: int | None,
    analyze: bool,
    constraints: tuple[str, ...],
    **given: Any,
) -> None:
    """Show jobs in the queue."""
    kinds = [kind for kind in _STATES if given.pop(kind)]
    form = ScriptForm(**given)
    if (batch and nobatch) or totals + analyze + (not form.is_for_people) > 1:
        raise click.UsageError("These options ask for different views. Give one.")
    in_state = " || ".join(f"JobStatus == {state:d}" for kind in kinds for state in _STATES[kind])
    selection = selection_of([*words, *filter(None, [submitter])], [*constraints, *filter(None, [in_state])])
    client = PoolClient(Home.current())
    summon_shadow(Home.current(), client)
    is_by_batch = form.is_for_people and not analyze and (batch or not (nobatch or kinds))
    selection = replace(selection, everyone=everyone or client.is_admin, with_nodes=dag or is_by_batch)

    if not form.is_for_people:
        form.print(_jobs(client, selection, form.reads())[:limit], job_text.job_id)
    elif analyze:
        _analyze(_jobs(client, selection, ["JobStatus"])[:limit], selection.patterns)
    elif totals or is_by_batch:
        batches = client.batches(selection)[:limit]
        _show(client, selection, [] if totals else [*job_tables.batches(batches), ""], job_tables.states_in(batches))
    else:
        jobs = _jobs(client, selection, job_tables.ATTRIBUTES)[:limit]
        if kinds in (["run"], ["idle"]):
            print_lines([*_banner(), *(job_tables.running if kinds == ["run"] else job_tables.idle)(jobs)])
        else:
            table = job_tables.held(jobs) if kinds == ["hold"] else job_tables.queue(jobs, dag)
            _show(client, selection, [*table, ""], job_text.states_of(jobs))


def _jobs(client: PoolClient, selection: Selection, attributes: list[str]) -> list[AdJson]:
    jobs = client.jobs(replace(selection, attributes=attributes and [*attributes, "SubmittingClient"]))
    for job in jobs:
        if job.get("JobStatus") == JobStatus.SUSPENDED and job.get("SubmittingClient") in _KNOW_NO_SUSPENSION:
            job["JobStatus"] = int(JobStatus.RUNNING)
    return sorted(jobs, key=lambda job: (job["ClusterId"], job["ProcId"]))


def _banner() -> list[str]:
    address = load_credentials(Home.current()).addresses[0]
    return ["", "", f"-- Schedd: {address.rpartition(':')[0]} : <{address}> @ {time.strftime('%m/%d/%y %H:%M:%S')}"]


def _show(client: PoolClient, selection: Selection, table: list[str], counts: Counter[str]) -> None:
    sums = [job_tables.totals("query", counts)]
    if not (selection.everyone or selection.patterns or selection.users):
        mine = client.batches(Selection())
        name = mine[0].owner if mine else client.call("overview/me", None, Me).name
        sums.append(job_tables.totals(name, job_tables.states_in(mine)))
    sums.append(job_tables.totals("all users", job_tables.states_in(client.batches(Selection(everyone=True)))))
    print_lines([*_banner(), *table, *sums, ""])


def _analyze(jobs: list[AdJson], named: list[JobPattern]) -> None:
    from idlepool.cli.fairness import why

    clusters = {JobPattern(job["ClusterId"]) for job in jobs} - {JobPattern(each.cluster) for each in named}
    for pattern in (*named, *sorted(clusters)):
        click.get_current_context().invoke(why, job=str(pattern))
        click.echo()
