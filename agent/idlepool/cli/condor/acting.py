"""condor_rm, condor_hold and condor_release. Each argument succeeds or fails by itself."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import click
from msgspec.structs import replace

from idlepool.cli.ad_text import all_of, constraint_option
from idlepool.cli.choosing import jobs_argument, selection_of
from idlepool.cli.condor.tool import Tool
from idlepool.home import Home
from idlepool.protocol.api import Action, Selection
from idlepool.protocol.ids import JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.summon import summon_shadow
from idlepool.text import printable


class _Deed(NamedTuple):
    verb: Literal["remove", "expel", "hold", "release"]
    done: str
    needless_in: JobStatus | None
    """A job that is already so needs nothing done, which is no failure."""
    otherwise: str


_REMOVE = _Deed("remove", "marked for removal", JobStatus.REMOVED, "cannot be removed")
_EXPEL = _Deed("expel", "removed locally (remote state unknown)", None, "not in `X' state to be forcibly removed")
_HOLD = _Deed("hold", "held", JobStatus.HELD, "cannot be held, since it has ended")
_RELEASE = _Deed("release", "released", None, "not held to be released")

_Outcome = tuple[bool, str]


def _tool(name: str, deed: _Deed, summary: str) -> click.Command:
    @click.command(name, cls=Tool, help=summary, lacks="long totals subcode version", habits={"a": "all"})
    @jobs_argument
    @click.option("--all", "all_mine", is_flag=True, help="All of your jobs.")
    @constraint_option
    @click.option("--reason", default="", help="Why, for the job's log.")
    def command(
        words: tuple[str, ...], all_mine: bool, constraints: tuple[str, ...], reason: str, forcex: bool = False
    ) -> int:
        if bool(words) + all_mine + bool(constraints) != 1:
            raise click.UsageError("Name some jobs or users, or give -constraint, or -all.")
        selection, client = selection_of(words, ()), PoolClient(Home.current())
        action, failed = Action((_EXPEL if forcex else deed).verb, selection, printable(reason)), False
        try:
            for is_done, line in _outcomes(client, _EXPEL if forcex else deed, action, constraints):
                click.echo(printable(line), err=not is_done)
                failed |= not is_done
        finally:
            summon_shadow(Home.current())
        return int(failed)

    return command


def _outcomes(client: PoolClient, deed: _Deed, action: Action, constraints: Sequence[str]) -> Iterator[_Outcome]:
    patterns, users = action.selection.patterns, action.selection.users
    groups = [(f' of user "{user}"', Selection(users=[user])) for user in users]
    for text in constraints:
        groups.append(
            (f" matching constraint ({text})", Selection(everyone=client.is_admin, constraint=all_of([text])))
        )
    if patterns:
        affected = client.act(replace(action, selection=Selection(patterns)))
        reached = {JobPattern(job.cluster, proc) for job in affected for proc in (job.proc, None)}
        yield from (_of_pattern(client, deed, pattern, pattern in reached) for pattern in patterns)
    elif not groups:
        client.act(action)
        yield _of_group(deed, "", True)
    for words, selection in groups:
        yield _of_group(deed, words, bool(client.act(replace(action, selection=selection))))


def _of_group(deed: _Deed, words: str, is_done: bool) -> _Outcome:
    if is_done:
        return True, f"All jobs{words} have been {deed.done}"
    return False, f"Couldn't find/{'remove' if deed is _EXPEL else deed.verb} all jobs{words}"


def _of_pattern(client: PoolClient, deed: _Deed, pattern: JobPattern, is_done: bool) -> _Outcome:
    asked = Selection([pattern], attributes=["JobStatus"])
    left = [] if is_done else client.jobs(asked)
    # Scripts run -forcex straight after a removal, and here a removed job leaves the queue at once.
    is_done = is_done or (deed is _EXPEL and not left and bool(client.history(asked, 1)))
    if pattern.proc is None:
        return _of_group(deed, f" in cluster {pattern}", is_done)
    if is_done:
        return True, f"Job {pattern} {deed.done}"
    if not left:
        return False, f"Job {pattern} not found"
    if left[0]["JobStatus"] == deed.needless_in:
        return True, f"Job {pattern} already {deed.done}"
    return False, f"Job {pattern} {deed.otherwise}"


condor_rm = _tool("condor_rm", _REMOVE, "Remove jobs from the queue.")
condor_rm.params.append(click.Option(["--forcex"], is_flag=True, help="Drop removed jobs that are still in the queue."))
condor_hold = _tool("condor_hold", _HOLD, "Stop jobs, and keep them back until released.")
condor_release = _tool("condor_release", _RELEASE, "Let held jobs run again.")
