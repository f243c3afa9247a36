"""The owner's window, and the way out of a pool."""

import click

from idlepool.home import Home


@click.command()
@click.argument("page", required=False, type=click.Choice(["status", "settings", "history", "pool", "privacy"]))
def window(page: str | None) -> None:
    """Open the window: status, pause, settings, what ran here, join and leave."""
    from idlepool.workstation.window.opening import show_window

    show_window(Home.current(), page or "")


@click.command()
def leave() -> None:
    """Stop lending this machine to its pool. Its jobs leave at once."""
    from idlepool.workstation import membership
    from idlepool.workstation.control.finding import agents_home

    click.echo(membership.leave(agents_home()))
