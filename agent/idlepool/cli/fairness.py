"""Commands that explain the queue and govern it."""

import math

import click
import msgspec

from idlepool.classad import ClassAd
from idlepool.cli import job_text
from idlepool.cli.completion import complete_jobs, complete_machines
from idlepool.cli.flags import CondorCommand
from idlepool.cli.output import json_option, print_json, print_lines, table
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol import fairness
from idlepool.protocol.api import Role, Selection
from idlepool.protocol.channel import AdJson
from idlepool.protocol.grants import WANT_NAMES, Grants
from idlepool.protocol.ids import JobId, JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import software_hints
from idlepool.text import count_of, parse_duration, printable, rough_duration

_NAMES_SHOWN = 4


@click.command(cls=CondorCommand)
@click.argument("job", shell_complete=complete_jobs)
@json_option
def why(job: str, as_json: bool) -> None:
    """Explain a job or a cluster: what it waits for, or how it ended."""
    pattern = JobPattern.parse(job)
    client = PoolClient(Home.current(), Role.ADMIN, Role.USER)
    explanations = fairness.explanations(client, pattern)
    is_stalled = "isString(WaitingForFile) || WaitingForRoom =?= true"
    stalled = Selection(patterns=[pattern], constraint=is_stalled, attributes=job_text.ATTRIBUTES)
    waiting = [job for job in client.jobs(stalled) if job["JobStatus"] == JobStatus.RUNNING]
    is_warned = " || ".join(f"isString({name})" for name in job_text.WARNINGS)
    warned = client.jobs(
        Selection(patterns=[pattern], constraint=is_warned, attributes=["JobStatus", *job_text.WARNINGS])
    )
    if as_json:
        print_json(_with_warnings(explanations, waiting, warned))
        return
    print_lines([printable(line) for each in explanations for line in ("", *_told(each))][1:])
    for lines in (job_text.situations(waiting), job_text.work_warnings(warned), _of_grants(client, explanations)):
        if lines:
            print_lines(["", *lines])


def _of_grants(client: PoolClient, explanations: list[fairness.Explanation]) -> list[str]:
    """For a job that asks for what its user never wrote."""
    lacking = [each.job for each in explanations if any("not grant" in verdict.obstacle for verdict in each.verdicts)]
    asked = Selection([JobPattern(*job) for job in lacking], attributes=["SubmittingClient", *WANT_NAMES])
    for job in client.jobs(asked) if lacking else ():
        if "SubmittingClient" in job:
            grants = Grants.asked_by(ClassAd.from_json(job))
            needs = [
                *["the network (AllowNetwork)"] * grants.network,
                *(f"reading {folder} (ReadableFolders)" for folder in grants.readable),
                *(f"writing {folder} (WritableFolders)" for folder in grants.writable),
            ]
            heading = f"It comes from {job['SubmittingClient']}, and would fail unless an owner's policy granted"
            return [printable(line) for line in (heading, *(f"  {need}" for need in needs))]
    return []


def _with_warnings(
    explanations: list[fairness.Explanation], waiting: list[AdJson], warned: list[AdJson]
) -> list[dict[str, object]]:
    """A job that is only counted among the alike has its warnings in the first entry."""
    warnings: dict[JobId, list[dict[str, object]]] = {each.job: [] for each in explanations}
    told = [(job, {"text": f"It {job_text.situation(job)}.", "file": job.get("WaitingForFile")}) for job in waiting]
    told += [(job, {"text": text}) for job in warned for text in job_text.warnings_for(job)]
    for job, warning in told:
        job_id = JobId(job["ClusterId"], job["ProcId"])
        warnings[job_id if job_id in warnings else explanations[0].job].append({"job": job_id, **warning})
    return [{**msgspec.to_builtins(each), "warnings": warnings[each.job]} for each in explanations]


def _told(told: fairness.Explanation) -> list[str]:
    alike = f" (and {told.alike - 1} more like it)" if told.alike > 1 else ""
    sections = {
        "Machines that it fits": [_verdict(verdict) for verdict in told.verdicts if verdict.passing],
        "Machines that it does not fit": [_verdict(verdict) for verdict in told.verdicts if not verdict.passing],
        "What rules machines out": [f"{count_of(each.rules_out, 'machine')}: {each.text}" for each in told.clauses],
        "Nearest miss": [told.nearest_miss] if told.nearest_miss else [],
        "In line for the same machines, next first": told.line,
    }
    node = f", node {told.node}," if told.node else ""
    lines = [f"Job {told.job}{node}{alike} {told.summary}", *([f"{told.absence}."] if told.absence else [])]
    for heading, rows in sections.items():
        if rows:
            lines += ["", heading, *(f"  {row}" for row in rows)]
    package = software_hints.missing_interpreter(" ".join(each.text for each in told.clauses))
    if cure := software_hints.cure(package, {}):
        lines += ["", cure]
    return lines


def _verdict(verdict: fairness.Verdict) -> str:
    names = ", ".join(verdict.machines[:_NAMES_SHOWN]) + ", ..." * (len(verdict.machines) > _NAMES_SHOWN)
    return f"{count_of(len(verdict.machines), 'machine')}: {verdict.obstacle} ({names})"


@click.command(cls=CondorCommand)
@click.option("--setfactor", metavar="USER FACTOR", help="Set a priority factor. The default is 1000; lower is better.")
@click.option("--resetusage", metavar="USER", help="Forget what a user has used.")
@click.option("--halflife", metavar="DURATION", help="Set how fast past usage fades, such as 12h.")
@click.option("--setlimit", metavar="NAME N", help="Set a concurrency limit, or lift it with `none`.")
@click.argument("value", required=False, metavar="")
@json_option
def userprio(
    setfactor: str | None,
    resetusage: str | None,
    halflife: str | None,
    setlimit: str | None,
    value: str | None,
    as_json: bool,
) -> None:
    """Show users' priorities and shares, and the concurrency limits. An administrator can change them."""
    if (setfactor is not None) + (setlimit is not None) != (value is not None):
        raise click.UsageError("Write `-setfactor USER FACTOR` or `-setlimit NAME N`, one at a time.")
    changes: list[fairness.Adjustment] = []
    if setfactor is not None and value is not None:
        changes.append(fairness.SetFactor(setfactor, _factor(value)))
    if setlimit is not None and value is not None:
        changes.append(fairness.SetLimit(setlimit, _limit(value)))
    if resetusage is not None:
        changes.append(fairness.ResetUsage(resetusage))
    if halflife is not None:
        changes.append(fairness.SetHalfLife(parse_duration(halflife)))
    client = PoolClient(Home.current(), Role.ADMIN) if changes else PoolClient(Home.current())
    if changes:
        fairness.adjust(client, changes)
    shares = fairness.shares(client)
    if as_json:
        print_json(shares.users)
    else:
        print_lines(_shares_table(shares))


def _factor(text: str) -> float:
    try:
        factor = float(text)
    except ValueError:
        factor = math.nan
    if not 1 <= factor <= fairness.LARGEST_FACTOR:
        raise UserError(f"{text!r} is not a priority factor", fix="Give a number from 1 to 1e12. The default is 1000.")
    return factor


def _limit(text: str) -> int | None:
    if text.lower() == "none":
        return None
    if not (text.isdecimal() and len(text) < len(str(fairness.LARGEST_LIMIT))):
        raise UserError(f"{text!r} is not a limit", fix="Give a whole number of up to nine digits, or `none`.")
    return int(text)


def _shares_table(shares: fairness.Shares) -> list[str]:
    headings = ("USER", "EFFECTIVE", "REAL", "FACTOR", "CORES", "IDLE", "SHARE", "CORE_HOURS")
    rows = [
        (
            *(user.name, f"{user.priority:.2f}", f"{user.real_priority:.2f}", f"{user.priority_factor:g}"),
            *(user.resources_used, user.idle_jobs, f"{user.share:.0%}"),
            f"{user.weighted_accumulated_usage / 3600:.2f}",
        )
        for user in shares.users
    ]
    lines = table(headings, rows, headings[1:]) if rows else ["Nobody has used the pool yet."]
    if shares.limits:
        limits = ((limit.name, f"{limit.in_use:g}", limit.most) for limit in shares.limits)
        lines += ["", *table(("LIMIT", "IN_USE", "MOST"), limits, ("IN_USE", "MOST"))]
    return [*lines, "", f"A lower effective priority is better. Usage halves in {rough_duration(shares.half_life)}."]


@click.command(cls=CondorCommand)
@click.argument("machine", shell_complete=complete_machines)
@click.option("--now", "--quick", is_flag=True, help="Send its jobs away, to run again elsewhere.")
@click.option("--cancel", is_flag=True, help="Put it back to work, also if it has been benched.")
def drain(machine: str, now: bool, cancel: bool) -> None:
    """Give a machine no more jobs, and let those that it has finish."""
    if now and cancel:
        raise click.UsageError("Give --now or --cancel, not both.")
    jobs = fairness.drain(PoolClient(Home.current(), Role.ADMIN), fairness.DrainRequest(machine, now, cancel))
    if cancel:
        click.echo(f"{machine} may take jobs again.")
        return
    fate = f"{count_of(jobs, 'job')} will {'run again elsewhere' if now else 'finish there'}" if jobs else "it has none"
    click.echo(f"{machine} takes no more jobs; {fate}. `idlepool drain {machine} --cancel` undoes this.")
