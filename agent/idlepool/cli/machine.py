"""Commands about this workstation."""

from pathlib import Path

import click

from idlepool.cli.group_text import group_lines
from idlepool.cli.output import json_option, print_json
from idlepool.home import Home
from idlepool.text import parse_duration, printable
from idlepool.workstation.control import pausing
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.control.finding import agents_home
from idlepool.workstation.control.messages import GetStatus

_PRIVATE_FIELDS = ("guest_book", "views")
"""They serve the window and `policy explain`, and scripts must not come to rely on them."""


def agent_options(command: click.decorators.FC) -> click.decorators.FC:
    policy_file = click.Path(exists=True, dir_okay=False, path_type=Path)
    for option in (
        click.option("--no-tray", is_flag=True, help="Show no tray icon."),
        click.option("--name", help="This machine's name in the pool.  [default: its host name]"),
        click.option("--policy", type=policy_file, help="The owner's policy, in place of this home's own."),
    ):
        command = option(command)
    return command


@click.command()
@agent_options
@click.option("--system", is_flag=True, help="Serve every login, as a service under an account of its own.")
def agent(policy: Path | None, name: str | None, no_tray: bool, system: bool) -> None:
    """Lend this machine to the pool whenever you are away."""
    from idlepool.app.roles import be_workstation

    be_workstation(Home.system() if system else Home.current(), policy_file=policy, name=name, tray=not no_tray)


@click.command()
def tray() -> None:
    """Show the tray icon for an agent that runs without one, and tell a system agent when you are here."""
    from idlepool.app.login_tray import be_tray

    be_tray()


@click.command()
@json_option
def here(as_json: bool) -> None:
    """Say what this machine is doing, and why."""
    status = ControlClient(agents_home().control_socket).ask(GetStatus())
    if as_json:
        print_json({name: getattr(status, name) for name in status.__struct_fields__ if name not in _PRIVATE_FIELDS})
        return
    shipped = "" if Path(status.policy_file).exists() else " (not written yet, so the shipped desktop policy applies)"
    lines = [
        status.reason,
        "",
        f"Machine  {status.name}: {status.state}/{status.activity}",
        f"Manager  {'connected' if status.connected else 'not connected'}",
        f"Sandbox  {status.sandbox}",
        f"Policy   {status.policy_file}{shipped}",
        *(f"{'' if row else 'Group':<7}  {line}" for row, line in enumerate(group_lines(status.group))),
        f"Given    {status.core_hours_given:,.1f} core-hours",
        *(f"Job      {job.job} of {job.user}: {job.activity}" for job in status.jobs),
        *(f"{'Problem' if problem.blocking else 'Note':<7}  {problem.sentence}" for problem in status.problems),
    ]
    click.echo("\n".join(map(printable, lines)))


@click.command()
@click.argument("duration", nargs=-1)
def pause(duration: tuple[str, ...]) -> None:
    """Take the machine back now, until resumed or for a DURATION such as 2h."""
    click.echo(pausing.pause(agents_home(), parse_duration(" ".join(duration)) if duration else None))


@click.command()
def resume() -> None:
    """End a pause."""
    click.echo(pausing.resume(agents_home()))
