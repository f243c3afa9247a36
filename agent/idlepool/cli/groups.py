"""The command that shows and changes groups of machines."""

from collections.abc import Iterator
from pathlib import Path

import click

from idlepool.cli.output import json_option, print_json, print_lines, table
from idlepool.errors import UserError
from idlepool.formats.macros import read_file_text
from idlepool.home import Home
from idlepool.protocol.administration import Group, GroupChange, change_group, groups
from idlepool.protocol.api import Role
from idlepool.protocol.group_policy import parse_group_policy
from idlepool.protocol.pool_client import PoolClient
from idlepool.text import count_of, printable


@click.command()
@click.argument("name", required=False)
@click.option("--add", multiple=True, metavar="MACHINE", help="Move it to this group, by its name or id.")
@click.option("--remove", multiple=True, metavar="MACHINE", help="Take it out of this group.")
@click.option("--policy", type=click.Path(path_type=Path), metavar="FILE", help="Replace the group's policy.")
@click.option("--delete", is_flag=True, help="Its machines stay in the pool, in no group.")
@json_option
def group(
    name: str | None, add: tuple[str, ...], remove: tuple[str, ...], policy: Path | None, delete: bool, as_json: bool
) -> None:
    """List the groups of machines, or show or change one. A change creates it."""
    client, is_change = PoolClient(Home.current(), Role.ADMIN), add or remove or policy or delete
    found = before = groups(client)
    if is_change:
        if name is None:
            raise click.UsageError("Give the NAME of the group to change.")
        text = _checked(policy) if policy else None
        found = change_group(client, GroupChange(name, list(add), list(remove), text, delete))
        for note in _side_effects(name, before, found):
            click.echo(f"idlepool: note: {note}", err=True)
    if name is not None:
        found = [] if delete else [group_called(name, found)]
    if as_json:
        print_json(found)
    elif delete:
        click.echo(f"Deleted the group {name}.")
    else:
        print_lines(_listing(found) if name is None else _described(found[0]))


def group_called(name: str, known: list[Group]) -> Group:
    if found := next((each for each in known if each.name == name), None):
        return found
    raise UserError(f"the pool has no group {name!r}", fix="`idlepool group` lists them.")


def _side_effects(name: str, before: list[Group], after: list[Group]) -> Iterator[str]:
    """What would betray a mistyped name."""
    sizes = {each.name: each.machines for each in before}
    if name not in sizes:
        yield f"The group {name} is new."
    for each in after:
        if each.name != name and (gone := sizes.get(each.name, 0) - each.machines) > 0:
            yield f"{count_of(gone, 'machine')} left the group {each.name}, and its policy."


def _checked(path: Path) -> str:
    """Here too, so that a mistake is told with the file's name."""
    parse_group_policy(text := read_file_text(path), str(path))
    return text


def _listing(found: list[Group]) -> list[str]:
    rows = [(each.name, each.machines, ", ".join(parse_group_policy(each.policy)) or "-") for each in found]
    hint = "There are no groups. `idlepool group NAME --add MACHINE` makes one."
    return table(("GROUP", "MACHINES", "POLICY SETS"), rows, ("MACHINES",)) if rows else [hint]


def _described(shown: Group) -> list[str]:
    """What it prints is a policy file, to edit and give back."""
    lines = [line for line in shown.policy.splitlines() if not line.startswith("# The group ")]
    heading = f"# The group {shown.name} has {count_of(shown.machines, 'machine')}, and"
    return [
        f"{heading} {'this policy:' if any(lines) else 'no policy.'}",
        *(printable(line.removeprefix("\ufeff").replace("\xa0", " ").expandtabs()) for line in lines),
    ]
