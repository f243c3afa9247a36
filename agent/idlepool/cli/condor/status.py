"""condor_status."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from idlepool.cli import job_text
from idlepool.cli.ad_text import constraint_option
from idlepool.cli.condor.forms import ScriptForm, script_form_options
from idlepool.cli.condor.tool import Tool
from idlepool.cli.output import print_lines
from idlepool.cli.status import matching, named, users_by_machine
from idlepool.home import Home
from idlepool.protocol.api import Role
from idlepool.protocol.channel import AdJson
from idlepool.protocol.pool_client import PoolClient
from idlepool.text import printable

_UNKNOWN = "[????]"
"""An owner's load is not advertised."""
_STATES = {"Owner": 5, "Claimed": 7, "Unclaimed": 9, "Matched": 7, "Preempting": 10, "Drain": 6, "Backfill": 8}


@click.command(
    "condor_status",
    cls=Tool,
    lacks="absent any collector negotiator master submitters grid generic license storage ckptsrvr defrag accounting "
    "direct schedd state compact gpus java vm cod offline sort statistics subsystem target xml "
    "print-format ads merge version",
    habits={"l": "long", "f": "format", "r": "run", "t": "total"},
)
@click.argument("names", nargs=-1, metavar="[MACHINE]...")
@click.option("--avail", "--available", is_flag=True, help="Machines that would take a job now.")
@click.option("--claimed", "--run", is_flag=True, help="Machines that have jobs.")
@click.option("--server", is_flag=True, help="Memory (MiB) and disk (KiB) that are free.")
@click.option("--startd", is_flag=True, expose_value=False, help="Workstations, which is the default.")
@click.option("--total", "--totals", is_flag=True, help="Only the totals.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="At most this many machines.")
@click.option("--wide", is_flag=True, expose_value=False, help="Cut no line short, as none ever is.")
@constraint_option
@script_form_options
def condor_status(
    names: tuple[str, ...],
    avail: bool,
    claimed: bool,
    server: bool,
    total: bool,
    limit: int | None,
    constraints: tuple[str, ...],
    **form_given: Any,
) -> None:
    """Show the pool's machines, each as one slot."""
    form = ScriptForm(**form_given)
    if total and not form.is_for_people:
        raise click.UsageError("These options ask for different views. Give one.")
    machines = matching(named(PoolClient(Home.current(), *Role).machines(), names), constraints, claimed, avail)
    machines = sorted(machines, key=_name)[:limit]
    if not form.is_for_people:
        form.print(machines, _name)
    elif machines:
        listing, sums = (_servers, _resources) if server else (_claims if claimed else _listing, _states)
        print_lines([*([] if total else listing(machines)), "", *sums(machines)])


def _name(ad: AdJson) -> str:
    return printable(str(ad["Name"]))


def _amount(ad: AdJson, name: str) -> int:
    return int(amount) if isinstance(amount := ad.get(name), int | float) else 0


def _rows(machines: Sequence[AdJson], heading: str, rest: Callable[[AdJson], str]) -> list[str]:
    width = max(18, *(len(_name(ad)) for ad in machines))
    rows = (printable(f"{_name(ad):{width}} {ad.get('OpSys')!s:10} {ad.get('Arch')!s:6} {rest(ad)}") for ad in machines)
    return [f"{'Name':{width}} OpSys      Arch   {heading}", "", *rows]


def _listing(machines: Sequence[AdJson]) -> list[str]:
    def rest(ad: AdJson) -> str:
        since = _amount(ad, "EnteredCurrentActivity")
        lasted = job_text.clock_time(max(int(time.time()) - since, 0)) if since else _UNKNOWN
        return f"{ad.get('State')!s:9} {ad.get('Activity')!s:8} {_UNKNOWN} {_amount(ad, 'TotalMemory'):5} {lasted:>11}"

    return _rows(machines, "State     Activity LoadAv Mem    ActvtyTime", rest)


def _claims(machines: Sequence[AdJson]) -> list[str]:
    users = users_by_machine(Home.current())
    return _rows(machines, "LoadAv RemoteUser", lambda ad: f"{_UNKNOWN} {users.get(ad['Name'], '')}")


def _servers(machines: Sequence[AdJson]) -> list[str]:
    def rest(ad: AdJson) -> str:
        return f"{_UNKNOWN} {_amount(ad, 'Memory'):8} {_amount(ad, 'Disk'):9} [?????] [???????]"

    return _rows(machines, "LoadAv Memory   Disk      Mips    KFlops", rest)


def _states(machines: Sequence[AdJson]) -> list[str]:
    widths = {"Total": 5, **_STATES, "BkIdle": 6}
    return _by_platform(machines, widths, lambda ad, heading: heading in ("Total", ad.get("State")))


def _resources(machines: Sequence[AdJson]) -> list[str]:
    widths = {"Machines": 8, "Avail": 5, "Memory": 11, "Disk": 11, "MIPS": 11, "KFLOPS": 11}
    attributes = {"Avail": "Available", "Memory": "Memory", "Disk": "Disk"}
    return _by_platform(machines, widths, lambda ad, name: name == "Machines" or _amount(ad, attributes.get(name, "")))


def _by_platform(
    machines: Sequence[AdJson], widths: Mapping[str, int], amount: Callable[[AdJson, str], int]
) -> list[str]:
    platforms: dict[str, list[AdJson]] = {}
    for ad in machines:
        platforms.setdefault(printable(f"{ad.get('Arch')}/{ad.get('OpSys')}"), []).append(ad)
    first = 2 + max(map(len, platforms))

    def row(name: str, ads: Sequence[AdJson]) -> str:
        return f"{name:>{first}}" + "".join(f" {sum(amount(ad, each) for ad in ads):{n}}" for each, n in widths.items())

    heading = " " * first + "".join(f" {each:>{width}}" for each, width in widths.items())
    return [heading, "", *(row(*each) for each in sorted(platforms.items())), "", row("Total", machines)]
