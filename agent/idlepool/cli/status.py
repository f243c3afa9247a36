"""The command that shows machines."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import click

from idlepool.classad import ClassAd, parse
from idlepool.classad.values import truth
from idlepool.cli.ad_text import Form, all_of, constraint_option, form_options
from idlepool.cli.completion import complete_machines
from idlepool.cli.flags import CondorCommand
from idlepool.cli.output import print_lines, table
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Role, Selection
from idlepool.protocol.channel import AdJson
from idlepool.protocol.credentials import load_credentials
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.summon import summon_shadow

_PLAIN = ("Name", "OpSys", "Arch", "State", "Activity", "Sandbox", "FreeCpus", "Mem", "Jobs", "Reason")
_SERVER = ("Name", "OpSys", "Arch", "Cpus", "FreeCpus", "Memory", "FreeMemory", "Disk", "FreeDisk")
_CLAIMED = ("Name", "OpSys", "Arch", "Activity", "FreeCpus", "Jobs", "RemoteUser")
_ATTRIBUTE_UNDER = {
    "Mem": "TotalMemory",
    "Jobs": "NumJobs",
    **{name: f"Total{name}" for name in ("Cpus", "Memory", "Disk")},
    **{f"Free{name}": name for name in ("Cpus", "Memory", "Disk")},
}
_STATES = ("Owner", "Claimed", "Unclaimed", "Preempting")
_NO_MACHINES = "No workstation is connected. Add one: `idlepool invite --machine`, then `join` and `agent` there."


@click.command(cls=CondorCommand)
@click.argument("names", nargs=-1, metavar="[MACHINE]...", shell_complete=complete_machines)
@click.option("--server", is_flag=True, help="Cores, memory (MiB) and disk (KiB): in all, and free.")
@click.option("--claimed", "--run", is_flag=True, help="Machines that have jobs, and whose.")
@click.option("--avail", "--available", is_flag=True, help="Machines that would take a job now.")
@constraint_option
@form_options
def status(
    names: tuple[str, ...], server: bool, claimed: bool, avail: bool, constraints: tuple[str, ...], **form_given: Any
) -> None:
    """Show the pool's machines, and why each one rests."""
    form = Form(**form_given)
    home = Home.current()
    everything = PoolClient(home, *Role).machines()
    summon_shadow(home)
    machines = matching(named(everything, names), constraints, claimed, avail)
    if not form.is_for_people:
        form.print(machines, lambda ad: str(ad["Name"]))
    elif not machines:
        click.echo(f"No machine matches, of the {len(everything)} connected." if everything else _NO_MACHINES)
    elif server:
        sums = _by_platform(machines, _SERVER[3:], _amount)
        print_lines([*_listing(_SERVER, machines), "", *sums])
    else:
        if claimed:
            users = users_by_machine(home)
            machines = [ad | {"RemoteUser": users.get(ad["Name"], "")} for ad in machines]
        states = list(dict.fromkeys([*_STATES, *(str(ad.get("State")) for ad in machines)]))
        sums = _by_platform(machines, states, lambda ad, state: str(ad.get("State")) == state)
        print_lines([*_listing(_CLAIMED if claimed else _PLAIN, machines), "", *sums])


def matching(machines: list[AdJson], constraints: Sequence[str], claimed: bool, avail: bool) -> list[AdJson]:
    wanted = parse(all_of([*constraints, *["NumJobs > 0"] * claimed, *["Available && Cpus > 0"] * avail]) or "true")
    return [ad for ad in machines if truth(wanted.evaluate(ClassAd.from_json(ad))) is True]


def named(machines: list[AdJson], names: Sequence[str]) -> list[AdJson]:
    known = {str(ad["Name"]).lower(): ad for ad in machines}
    for name in names:
        if name.lower() not in known:
            from difflib import get_close_matches

            near = get_close_matches(name.lower(), known, 1)
            fix = f"Did you mean {known[near[0]]['Name']}?" if near else "`idlepool status` lists those that are."
            raise UserError(f"no machine called {name!r} is connected", fix=fix)
    asked = {name.lower() for name in names}
    return [ad for ad in machines if not asked or str(ad["Name"]).lower() in asked]


def users_by_machine(home: Home) -> dict[str, str]:
    if not load_credentials(home).tokens.keys() & {Role.USER, Role.ADMIN}:
        return {}  # A workstation's token does not open the queue.
    placed = Selection(everyone=True, constraint="RemoteHost =!= undefined", attributes=["Owner", "RemoteHost"])
    counts: dict[str, Counter[str]] = {}
    for job in PoolClient(home).jobs(placed):
        counts.setdefault(job["RemoteHost"], Counter())[job["Owner"]] += 1
    return {host: ", ".join(f"{user} ({n})" for user, n in users.most_common()) for host, users in counts.items()}


def _amount(machine: AdJson, heading: str) -> int:
    amount = machine.get(_ATTRIBUTE_UNDER[heading])
    return int(amount) if isinstance(amount, int | float) else 0


def _listing(headings: Sequence[str], machines: list[AdJson]) -> list[str]:
    def cell(ad: AdJson, heading: str) -> object:
        if heading == "FreeCpus" and "Cpus" not in headings:
            return f"{ad.get('Cpus')}/{ad.get('TotalCpus')}"
        return ad.get(_ATTRIBUTE_UNDER.get(heading, heading), "")

    return table(headings, ([cell(ad, heading) for heading in headings] for ad in machines), _ATTRIBUTE_UNDER)


def _by_platform(machines: list[AdJson], headings: Sequence[str], amount: Callable[[AdJson, str], int]) -> list[str]:
    platforms: dict[str, list[AdJson]] = {}
    for ad in machines:
        platforms.setdefault(f"{ad.get('Arch')}/{ad.get('OpSys')}", []).append(ad)
    rows = (
        (name, len(ads), *(sum(amount(ad, heading) for ad in ads) for heading in headings))
        for name, ads in [*sorted(platforms.items()), ("Total", machines)]
    )
    return table(("", "Machines", *headings), rows, ("Machines", *headings))
