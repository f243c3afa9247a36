"""The commands that show and set overflow to an HTCondor pool."""

import time
from datetime import datetime

import click

from idlepool.cli.output import json_option, print_json, print_lines, table
from idlepool.home import Home
from idlepool.protocol.api import Role
from idlepool.protocol.overflow import MOST_FORWARDED, Rule, Standing, TurnOff, standing, turn_off, turn_on
from idlepool.protocol.pool_client import PoolClient
from idlepool.text import count_of, printable

_OPTED_IN_AND_WAITING = "WantOverflow =?= true && time() - EnteredCurrentStatus >= 600"
_SECONDS_FOR_A_FIRST_TRY = 15
_HEADINGS = ("USER", "WAITING", "RUNNING", "LEAVING")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def overflow(ctx: click.Context, as_json: bool) -> None:
    """Forward waiting jobs to an HTCondor pool. By itself, show the rule, the link and the jobs that are there."""
    if ctx.invoked_subcommand and as_json:
        raise click.UsageError("--json goes with `idlepool overflow` by itself.")
    if not ctx.invoked_subcommand:
        found = standing(_client())
        print_json(found) if as_json else _print(found)


@overflow.command("set")
@click.argument("schedd")
@click.option("--pool", "collector", required=True, metavar="HOST[:PORT]", help="The remote pool's central manager.")
@click.option(
    "--when", default=_OPTED_IN_AND_WAITING, show_default=True, metavar="EXPRESSION", help="Which waiting jobs go."
)
@click.option(
    "--max-jobs", type=click.IntRange(1, MOST_FORWARDED), default=100, show_default=True, help="How many at once."
)
def set_rule(schedd: str, collector: str, when: str, max_jobs: int) -> None:
    """Forward jobs to the schedd of this name. It replaces the whole of any earlier rule."""
    found = turn_on(client := _client(), Rule(collector, schedd, when, max_jobs))
    deadline = time.monotonic() + _SECONDS_FOR_A_FIRST_TRY
    while found.is_on and found.is_up is None and time.monotonic() < deadline:
        time.sleep(0.25)
        found = standing(client)
    _print(found)


@overflow.command()
@click.option("--abandon", is_flag=True, help="Requeue all that are there at once. One may then run in both pools.")
def off(abandon: bool) -> None:
    """Forward no more. Jobs that wait there come back, and those that run there finish."""
    _print(turn_off(_client(), TurnOff(abandon)))


def _client() -> PoolClient:
    return PoolClient(Home.current(), Role.ADMIN)


def _print(found: Standing) -> None:
    if (rule := found.rule) is None:
        print_lines(["Overflow is off."])
        return
    where = f"{rule.schedd} of the pool {rule.collector}"
    if found.is_on:
        lines = [f"Overflow is on, to {where}, for up to {count_of(rule.most, 'job')} at once.", f"When: {rule.when}"]
    else:
        lines = [f"Overflow is off. The manager watches {where} until nothing of this pool's is left there."]
    lines += [_link(found), *found.warnings]
    if found.jobs and found.is_up is False:
        lines.append("The jobs there wait for it. `idlepool overflow off --abandon` requeues them here.")
    rows = [(each.user, each.waiting, each.running, each.leaving) for each in found.jobs]
    print_lines([*map(printable, lines), *(table(_HEADINGS, rows, _HEADINGS[1:]) if rows else ["No jobs are there."])])


def _link(found: Standing) -> str:
    if found.since is None:
        return "The link is being tried."
    since = f"since {datetime.fromtimestamp(found.since):%Y-%m-%d %H:%M}"
    return f"The link has been up {since}." if found.is_up else f"The link has been down {since}: {found.trouble}"
