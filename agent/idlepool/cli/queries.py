"""Commands that show jobs."""

from collections.abc import Sequence
from typing import Any

import click
from msgspec.structs import replace

from idlepool.cli import batch_text, job_text
from idlepool.cli.ad_text import Form, all_of, constraint_option, form_options
from idlepool.cli.choosing import jobs_argument, selection_of
from idlepool.cli.flags import CondorCommand
from idlepool.cli.output import print_lines, warn
from idlepool.home import Home
from idlepool.protocol.api import Batch, Selection
from idlepool.protocol.channel import AdJson
from idlepool.protocol.ids import JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.following import NoSuchJob, is_queued
from idlepool.submitter.summon import summon_shadow

_ON_A_MACHINE = (JobStatus.RUNNING, JobStatus.SUSPENDED)
_all_option = click.option("--all", "--allusers", "everyone", is_flag=True, help="Everyone's jobs, not only yours.")
_dag_option = click.option("--dag", is_flag=True, help="A DAG's id stands for its nodes too, even with --json or -af.")


def _connect(selection: Selection, everyone: bool, dag: bool, form: Form) -> tuple[PoolClient, Selection]:
    client = PoolClient(Home.current())
    summon_shadow(Home.current(), client)
    attributes = job_text.ATTRIBUTES if form.is_for_people else []
    if form.columns and all(map(str.isidentifier, form.columns)):
        attributes = list(form.columns)
    with_nodes = dag or form.is_for_people
    return client, replace(
        selection, everyone=everyone or client.is_admin, attributes=attributes, with_nodes=with_nodes
    )


def _narrowed(selection: Selection, states: Sequence[JobStatus]) -> Selection:
    in_state = " || ".join(f"JobStatus == {state:d}" for state in states)
    return replace(selection, constraint=all_of([text for text in (selection.constraint, in_state) if text]))


def _absent(client: PoolClient, patterns: list[JobPattern], shown: list[AdJson]) -> dict[JobPattern, bool]:
    """Whether each job that was asked for but is not shown is in the queue. Unknown ones are complained of."""
    covered = {JobPattern(job["ClusterId"], proc) for job in shown for proc in (job["ProcId"], None)}
    queued, unknown = {}, []
    for pattern in patterns:
        try:
            if pattern not in covered:
                queued[pattern] = is_queued(client, pattern)
        except NoSuchJob:
            unknown.append(pattern)
    if unknown and unknown == patterns:
        raise NoSuchJob(*unknown)
    if unknown:
        warn(NoSuchJob(*unknown).cause)
    return queued


def _gone(client: PoolClient, selection: Selection, shown: list[AdJson]) -> list[str]:
    return [
        f"Job {pattern} has left the queue: `idlepool history {pattern}` shows it."
        for pattern, queued in _absent(client, selection.patterns, shown).items()
        if not queued
    ]


def _is_worth_a_line(job: AdJson) -> bool:
    signs = ("DisconnectReason", "DeliveryProblem", "WaitingForFile", "WaitingForRoom", "InstallingSoftware")
    is_forwarded = str(job.get("RemoteHost")).startswith("htcondor:")
    return job["JobStatus"] == JobStatus.SUSPENDED or is_forwarded or any(sign in job for sign in signs)


def _by_batch(client: PoolClient, selection: Selection) -> list[str]:
    batches = client.batches(selection)
    if selection.constraint or any(pattern.proc is not None for pattern in selection.patterns):
        # A cluster's jobs in the history need not be among those asked for.
        batches = [replace(batch, done=batch.completed + batch.removed) for batch in batches]
    any_placed = any(batch.running or batch.suspended for batch in batches)
    placed = client.jobs(_narrowed(selection, _ON_A_MACHINE)) if any_placed else []
    troubles = job_text.situations(filter(_is_worth_a_line, placed))
    return [
        *batch_text.summary(batches),
        *troubles,
        *_absences(client, selection, batches),
        *_gone(client, selection, placed),
    ]


def _absences(client: PoolClient, selection: Selection, batches: list[Batch]) -> list[str]:
    """For nodes that were asked about without their DAG."""
    firsts = [JobPattern(*batch.first) for batch in batches if not batch.dag] if selection.patterns else []
    return job_text.absences(client.jobs(Selection(firsts, attributes=["DAG_Absence"]))) if firsts else []


def _by_job(client: PoolClient, selection: Selection, headings: Sequence[str]) -> list[str]:
    jobs = client.jobs(selection)
    unexplained = (JobStatus.IDLE,) if headings == job_text.HELD else (JobStatus.IDLE, JobStatus.HELD)
    return [
        *([*job_text.listing(headings, jobs), ""] if jobs else []),
        job_text.totals(job_text.states_of(jobs)),
        *job_text.situations(
            job for job in jobs if job["JobStatus"] in unexplained or _is_worth_a_line(job) or "DAG_File" in job
        ),
        *job_text.absences(jobs),
        *job_text.work_warnings(jobs),
        *_gone(client, selection, jobs),
    ]


@click.command(cls=CondorCommand)
@jobs_argument
@_all_option
@click.option("--nobatch", is_flag=True, help="A line for each job.")
@click.option("--batch", is_flag=True, help="A line for each batch, which is the default.")
@_dag_option
@click.option("--hold", "--held", is_flag=True, help="Held jobs, and why.")
@click.option("--run", "--running", is_flag=True, help="Jobs on machines, and where.")
@click.option("--idle", is_flag=True, help="Waiting jobs, and why.")
@constraint_option
@form_options
@click.option("--watch", is_flag=True, help="Keep the view up to date, until Ctrl+C.")
def q(
    words: tuple[str, ...],
    everyone: bool,
    nobatch: bool,
    batch: bool,
    dag: bool,
    hold: bool,
    run: bool,
    idle: bool,
    constraints: tuple[str, ...],
    watch: bool,
    **form_given: Any,
) -> None:
    """Show jobs in the queue, and why they wait."""
    form = Form(**form_given)
    if batch and nobatch:
        raise click.UsageError("Give -batch or -nobatch, not both.")
    if watch and form.as_json:
        raise click.UsageError("Give --watch or --json, not both.")
    states = [JobStatus.HELD] * hold + [JobStatus.IDLE] * idle + list(_ON_A_MACHINE) * run
    client, selection = _connect(_narrowed(selection_of(words, constraints), states), everyone, dag, form)

    def ads() -> list[AdJson]:
        jobs = client.jobs(selection)
        _absent(client, selection.patterns, jobs)
        return jobs

    def view() -> list[str]:
        if not form.is_for_people:
            return form.lines(ads(), job_text.job_id)
        if batch or not (nobatch or dag or states):
            return _by_batch(client, selection)
        is_one_kind = hold + run + idle == 1 and not idle
        return _by_job(
            client, selection, (job_text.HELD if hold else job_text.RUNNING) if is_one_kind else job_text.QUEUE
        )

    if watch:
        from idlepool.cli.watching import keep_showing

        keep_showing(view)
    elif form.as_json:
        form.print(ads(), job_text.job_id)
    else:
        print_lines(view())


@click.command(cls=CondorCommand)
@jobs_argument
@_all_option
@click.option(
    "--limit", "--match", type=click.IntRange(1, 9_999_999), default=1000, show_default=True, help="At most this many."
)
@_dag_option
@constraint_option
@form_options
def history(
    words: tuple[str, ...], everyone: bool, limit: int, dag: bool, constraints: tuple[str, ...], **form_given: Any
) -> None:
    """Show jobs that have left the queue, newest first."""
    form = Form(**form_given)
    client, selection = _connect(selection_of(words, constraints), everyone, dag, form)
    found = client.history(selection, limit + 1)
    jobs = found[:limit]
    absent = _absent(client, selection.patterns, found)
    if form.is_for_people:
        print_lines(job_text.listing(job_text.HISTORY, jobs) if jobs else ["No such job has left the queue."])
        print_lines([f"Job {pattern} is still in the queue." for pattern, queued in absent.items() if queued])
    else:
        form.print(jobs, job_text.job_id)
    is_by_default = click.get_current_context().get_parameter_source("limit") is click.core.ParameterSource.DEFAULT
    if len(found) > limit and is_by_default:
        warn(f"these are only the newest {limit}; -limit shows more")
