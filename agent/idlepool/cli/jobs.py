"""Commands that act on jobs."""

import re
from collections.abc import Sequence
from typing import Literal

import click
from msgspec.structs import replace

from idlepool.classad import ClassAd, Expr
from idlepool.cli.ad_text import constraint_option, expression
from idlepool.cli.choosing import is_meant_as_id, jobs_argument, selection_of
from idlepool.cli.completion import complete_jobs
from idlepool.cli.flags import CondorCommand
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Action, Selection
from idlepool.protocol.ids import JobId, JobPattern
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import following
from idlepool.submitter.summon import summon_shadow
from idlepool.text import count_of, printable

_NAME = r"(?:\+|(?i:my)\.)?([A-Za-z_][A-Za-z0-9_]*)"
_LONGEST_REASON = 2000
_PRIORITIES = click.IntRange(-(2**31), 2**31 - 1)
_all_option = click.option("--all", "all_mine", is_flag=True, help="All of your jobs.")


def _choose(words: Sequence[str], constraints: Sequence[str], all_mine: bool) -> tuple[PoolClient, Selection]:
    if all_mine and words:
        raise click.UsageError("Name some jobs or give -all, not both.")
    if not (words or constraints or all_mine):
        raise click.UsageError("Name some jobs or a user, or give -constraint or -all.")
    selection = selection_of(words, constraints)
    client = PoolClient(Home.current())
    # A constraint alone reaches the jobs that `q` shows for it.
    return client, replace(selection, everyone=client.is_admin and not words and not all_mine)


def _report(affected: Sequence[JobId], done: str) -> None:
    summon_shadow(Home.current())
    jobs = f"Job {affected[0]}" if len(affected) == 1 else count_of(len(affected), "job")
    click.echo(printable(f"{jobs} {done}."))


def _action(name: str, verb: Literal["remove", "hold", "release", "vacate"], done: str, summary: str) -> click.Command:
    @click.command(name, cls=CondorCommand, help=f"{summary}\n\nA JOB is a cluster, such as 12, or one job: 12.0.")
    @jobs_argument
    @_all_option
    @constraint_option
    @click.option("--reason", default="", help="Why, for the job's log.")
    def command(
        words: tuple[str, ...], all_mine: bool, constraints: tuple[str, ...], reason: str, forcex: bool = False
    ) -> None:
        if len(reason := printable(reason)) > _LONGEST_REASON:
            raise UserError(f"the reason is longer than {_LONGEST_REASON} characters")
        client, selection = _choose(words, constraints, all_mine)
        if forcex:
            _expel(client, Action("expel", selection, reason))
        else:
            _report(following.act(client, Action(verb, selection, reason)), done)

    return command


def _expel(client: PoolClient, action: Action) -> None:
    """Scripts run this straight after `rm`, so a job that has gone by itself is no mistake."""
    for pattern in action.selection.patterns:
        following.is_queued(client, pattern)
    if affected := client.act(action):
        _report(affected, "forced out of the queue")
    elif client.batches(action.selection):
        raise UserError("-forcex is only for jobs that have been removed", fix="Run `idlepool rm` without it first.")
    else:
        click.echo("No such job is left in the queue.")


rm = _action("rm", "remove", "removed", "Remove jobs from the queue.")
rm.params.append(
    click.Option(["--forcex"], is_flag=True, help="Drop removed jobs that still wait for a machine or their submitter.")
)
hold = _action("hold", "hold", "held", "Stop jobs, and keep them back until released.")
release = _action("release", "release", "released", "Let held jobs run again.")
vacate = _action("vacate", "vacate", "vacated", "Take jobs off their machines, to wait and run again.")


@click.command(cls=CondorCommand)
@click.argument("words", nargs=-1, metavar="[+N|-N] [JOB|USER]...", shell_complete=complete_jobs)
@click.option("--priority", "-p", type=_PRIORITIES, metavar="N", help="Set it to this. +N and -N move it.")
@_all_option
@constraint_option
def prio(words: tuple[str, ...], priority: int | None, all_mine: bool, constraints: tuple[str, ...]) -> None:
    """Change the order of your own jobs: higher goes first."""
    steps = [word for word in words if re.fullmatch(r"[-+][0-9]{1,9}", word)]
    if len(steps) + (priority is not None) != 1:
        raise click.UsageError("Give one of -p N, +N and -N, as in `idlepool prio +5 12`.")
    client, selection = _choose([word for word in words if word not in steps], constraints, all_mine)
    if priority is not None:
        edit = Action("edit", selection, changes={"JobPrio": priority})
        _report(following.act(client, edit), f"set to priority {priority}")
        return
    following.require_queued(client, selection)
    alike: dict[int, list[JobPattern]] = {}
    for job in client.jobs(replace(selection, attributes=["JobPrio"])):
        before = ClassAd.from_json(job).evaluate("JobPrio")
        after = (before if isinstance(before, int) else 0) + int(steps[0])
        alike.setdefault(after, []).append(JobPattern(job["ClusterId"], job["ProcId"]))
    if not alike:
        raise UserError("there is nothing to edit: no job matches")
    for after, jobs in alike.items():
        _report(client.act(Action("edit", Selection(jobs), changes={"JobPrio": after})), f"set to priority {after}")


@click.command(cls=CondorCommand)
@click.argument("words", nargs=-1, metavar="[JOB...|USER] NAME VALUE [NAME VALUE]...", shell_complete=complete_jobs)
@_all_option
@constraint_option
def qedit(words: tuple[str, ...], all_mine: bool, constraints: tuple[str, ...]) -> None:
    """Change attributes of queued jobs.

    Each VALUE is a ClassAd expression, so text needs its own quotes. NAME=VALUE works too.

    \b
    idlepool qedit 12 RequestMemory 4096
    idlepool qedit 12.0 JobBatchName '"second try"'
    """
    chosen = next((count for count, word in enumerate(words) if not is_meant_as_id(word)), len(words))
    if not (chosen or constraints or all_mine):
        chosen = 1
    changes = _changes(list(words[chosen:]))
    client, selection = _choose(words[:chosen], constraints, all_mine)
    affected = following.act(client, Action("edit", selection, changes=changes.to_json()))
    _report(affected, f"edited: {str(changes)[1:-1]}")


def _changes(words: list[str]) -> ClassAd:
    if not words:
        raise click.UsageError("Give the jobs, then a name and a value, as in `idlepool qedit 12 RequestMemory 4096`.")
    changes = ClassAd()
    while words:
        if not (setting := re.fullmatch(rf"{_NAME}\s*(?:=(.*))?", word := words.pop(0), re.DOTALL)):
            raise UserError(f"{word!r} is not the name of an attribute")
        name, text = setting.groups()
        if text is None and words[:1] == ["="]:
            del words[0]
        if text is None and not words:
            raise UserError(f"{name} has no value")
        text = words.pop(0) if text is None else text
        changes[name] = expression(text, f"{name}'s value")
        _check_habits(name, text, changes)
    return changes


def _check_habits(name: str, text: str, changes: ClassAd) -> None:
    """Slips that would otherwise pass as an edit and change nothing that matters."""
    if name.lower().startswith(("request_", "periodic_", "on_exit_")):
        meant = name.title().replace("_", "")
        raise UserError(f"{name} is a command of submit files, not an attribute", fix=f"Did you mean {meant}?")
    if isinstance(changes[name], Expr) and text.isidentifier() and text.islower():
        raise UserError(
            f"{text} would be read as the name of an attribute",
            fix=f"""For text write '"{text}"', and for the attribute MY.{text}.""",
        )
