"""Commands that make a pool, and let others into it."""

import sys
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import click

from idlepool.cli.machine import agent_options
from idlepool.cli.output import json_option, print_json
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import InviteRequest, Role
from idlepool.text import count_of, parse_duration

_listen_option = click.option(
    "--listen", metavar="HOST:PORT", help="Where to listen; remembered for next time.  [default: *:9620]"
)


@click.command()
def demo() -> None:
    """Watch a throw-away pool on this machine run a job and give way to an owner."""
    from idlepool.app.demo.story import run_demo

    run_demo()


@click.command()
@_listen_option
@agent_options
def up(listen: str | None, policy: Path | None, name: str | None, no_tray: bool) -> None:
    """Run a manager and an agent: a pool of one, which others can join."""
    from idlepool.app.roles import be_whole_pool

    be_whole_pool(Home.current(), listen, policy_file=policy, name=name, tray=not no_tray)


@click.command()
@_listen_option
@click.option(
    "--known-as",
    metavar="HOST:PORT",
    multiple=True,
    help="An address to put in invites, in place of this machine's own; remembered for next time.",
)
@click.option(
    "--lease",
    metavar="DURATION",
    help="How long a silent workstation keeps its jobs; remembered for next time.  [default: 10m]",
)
@click.option(
    "--checkpoint-quota",
    type=click.IntRange(1, 1 << 30),
    metavar="MIB",
    help="How many MiB of checkpoints each user may keep; remembered for next time.  [default: 20480]",
)
@click.option(
    "--history",
    type=click.IntRange(1000, 1 << 40),
    metavar="JOBS",
    help="How many finished jobs the history keeps; remembered for next time.  [default: 1000000]",
)
def manager(
    listen: str | None, known_as: tuple[str, ...], lease: str | None, checkpoint_quota: int | None, history: int | None
) -> None:
    """Run the pool's manager. The first run creates the pool."""
    from idlepool.app.roles import be_manager

    lease_seconds = None if lease is None else parse_duration(lease)
    be_manager(Home.current(), listen, known_as, lease_seconds, checkpoint_quota, history)


@click.command()
@click.option("--machine", is_flag=True, help="For a workstation.")
@click.option("--user", metavar="NAME", help="For someone who submits jobs.")
@click.option("--uses", type=click.IntRange(1, 1_000_000), default=1, show_default=True, help="How many may use it.")
@click.option("--expires", default="1d", show_default=True, metavar="DURATION", help="How long it is good for.")
@click.option("--until", metavar="DATE", help="Their last day in the pool, such as 2031-06-30, or a time such as 90d.")
@click.option("--group", default="", metavar="NAME", help="Put the machines that use it in this group.")
@click.option("--install", "with_lines", is_flag=True, help="Print the line to type on each system, with the invite.")
@json_option
def invite(
    machine: bool,
    user: str | None,
    uses: int,
    expires: str,
    until: str | None,
    group: str,
    with_lines: bool,
    as_json: bool,
) -> None:
    """Print an invite to the pool. Invite a user again for a second device."""
    from idlepool.protocol.administration import invitation
    from idlepool.protocol.pool_client import PoolClient

    if machine == (user is not None):
        raise click.UsageError("Give either --machine or --user NAME.")
    role, ends = Role.MACHINE if machine else Role.USER, None if until is None else _end_of(until)
    request = InviteRequest(role, user or "", uses, parse_duration(expires), ends, group)
    made = invitation(PoolClient(Home.current(), Role.ADMIN), request)
    if as_json:
        print_json(made)
        return
    for note in made.notes:
        click.echo(f"idlepool: note: {note}", err=True)
    lines = (f"{each.system}. {each.how}:\n  {each.line}" for each in made.lines)
    click.echo("\n\n".join(lines) if with_lines else made.invite)


def _end_of(until: str) -> float:
    """A day lasts until its midnight here."""
    with suppress(ValueError):
        day = datetime.strptime(until.strip(), "%Y-%m-%d")
        if not 2000 <= day.year < 3000:
            raise UserError(f"{until!r} is out of range", fix="For a membership with no end, leave --until out.")
        return (day + timedelta(days=1)).timestamp()
    with suppress(UserError):
        return time.time() + parse_duration(until)
    raise UserError(f"{until!r} is not a date or a duration", fix="Write it like 2031-06-30, or 90d (up to ten years).")


@click.command()
@click.argument("invite", nargs=-1, required=True)
def join(invite: tuple[str, ...]) -> None:
    """Join the pool that INVITE is to."""
    from idlepool.workstation import membership

    enrolled, agent_runs = membership.join(Home.current(), "".join(invite))
    if enrolled.role is Role.MACHINE and agent_runs:
        click.echo("Joined as a workstation. The agent is connecting.")
    elif enrolled.role is Role.MACHINE:
        click.echo(
            "Joined as a workstation. Run `idlepool install` to lend it when you are away, or `idlepool agent` to try."
        )
    else:
        click.echo(f"Joined as {enrolled.name}. Run `idlepool submit FILE` to queue jobs.")


@click.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Put a user or a machine out of the pool, or cancel an invite. NAME is a name, an id or the invite."""
    from idlepool.protocol.pool_client import PoolClient

    click.echo(f"Revoked {PoolClient(Home.current(), Role.ADMIN).revoke(name)}.")


@click.command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def forget(name: str, yes: bool) -> None:
    """Forget a machine, or remove a user with their jobs and files. NAME is a name or an id."""
    from idlepool.protocol import administration
    from idlepool.protocol.pool_client import PoolClient

    client = PoolClient(Home.current(), Role.ADMIN)
    what = administration.forget(client, administration.Forgetting(name))
    if yes and what.devices and name != what.name:
        # To `revoke` an id is one device, and a script that tidies away old ones must not take their user's work.
        raise UserError(
            f"that is one device of {what.name}, who is still in the pool, so nothing was changed",
            fix=f"`idlepool revoke {name}` puts the device out. To remove the user, give their name, or no --yes.",
        )
    click.echo(what.summary)
    if not yes and not (sys.stdin and sys.stdin.isatty()):
        raise UserError("nothing was changed, since there is no terminal to ask at", fix="To go ahead, add --yes.")
    if not yes:
        click.confirm("Go ahead?", abort=True)
    done = administration.forget(client, administration.Forgetting(what.id, confirmed=True))
    click.echo(f"Forgot {done.name}." if done.finished else f"{done.name} is out. The manager is deleting the rest.")


@click.command()
def recover() -> None:
    """On the manager's machine: replace a lost or leaked administrator's token. The manager may be running."""
    from idlepool.manager.own_admin import recover_admin

    void = recover_admin(Home.current())
    click.echo(
        f"This home is the pool's administrator, with a new token. Revoked {count_of(len(void), 'earlier token')}."
    )
