"""condor_userprio."""

import time
from typing import Any

import click
import msgspec

from idlepool.cli import job_text
from idlepool.cli.condor.forms import ScriptForm, script_form_options
from idlepool.cli.condor.tool import Tool
from idlepool.cli.output import print_lines
from idlepool.home import Home
from idlepool.protocol import fairness
from idlepool.protocol.api import Role
from idlepool.protocol.pool_client import PoolClient
from idlepool.text import printable

_RULE = "------------ --------- ------ ------------ ---------- ---------"


@click.command(
    "condor_userprio",
    cls=Tool,
    lacks="all activefrom quotas usage priority order hierarchical grouprollup grouporder getreslist inputfile delete "
    "resetall setprio setaccum setbegin setlast setceiling setfloor collector modular legacy constraint version",
    habits={"l": "long"},
)
@click.argument("names", nargs=-1, metavar="[USER]...")
@click.option(
    "--setfactor",
    type=(str, click.FloatRange(1, fairness.LARGEST_FACTOR)),
    metavar="USER FACTOR",
    help="Lower is better.",
)
@click.option("--resetusage", metavar="USER", help="Forget what a user has used.")
@click.option("--allusers", is_flag=True, expose_value=False, help="Every user, which is the default.")
@click.option("--flat", "--most", is_flag=True, expose_value=False, help="The usual table.")
@script_form_options
def condor_userprio(
    names: tuple[str, ...], setfactor: tuple[str, float] | None, resetusage: str | None, **form_given: Any
) -> None:
    """Show users' priorities. An administrator can change them."""
    form = ScriptForm(**form_given)
    changes: dict[fairness.Adjustment, str] = {}
    if setfactor:
        changes[fairness.SetFactor(*setfactor)] = "The priority factor of {} was set to {:f}".format(*setfactor)
    if resetusage is not None:
        changes[fairness.ResetUsage(resetusage)] = f"The accumulated usage of {resetusage} was reset"
    if changes:
        fairness.adjust(PoolClient(Home.current(), Role.ADMIN), list(changes))
        print_lines(list(map(printable, changes.values())))
        return
    users = [user for user in fairness.shares(PoolClient(Home.current())).users if not names or user.name in names]
    if form.is_for_people:
        print_lines(_table(users))
    else:
        form.print(msgspec.to_builtins(users), lambda ad: str(ad["Name"]))


def _table(users: list[fairness.Share]) -> list[str]:
    width = max([18, *(len(user.name) for user in users)])
    hours = [user.weighted_accumulated_usage / 3600 for user in users]
    rows = (
        f"{user.name:{width}} {user.priority:12.2f} {user.priority_factor:9.2f} {user.resources_used:6} {used:12.2f} "
        f"{'<now>' if user.resources_used else '???':>10}"
        for user, used in zip(users, hours, strict=True)
    )
    in_use = sum(user.resources_used for user in users)
    return [
        f"Last Priority Update: {job_text.date(int(time.time()))}",
        f"{'':{width}}  Effective   Priority  Wghted Total Usage  Time Since Submitter",
        f"{'User Name':{width}}   Priority    Factor   In Use (wghted-hrs) Last Usage  Ceiling",
        f"{'-' * width} {_RULE}",
        *rows,
        f"{'-' * width} {_RULE}",
        f"{f'Number of users: {len(users)}':{width + 23}} {in_use:6} {sum(hours):12.2f}",
    ]
