"""The command that opens the pool's web page."""

import os

import click

from idlepool.home import Home
from idlepool.protocol.overview import LINK_SECONDS, Link
from idlepool.text import printable


@click.command()
@click.option("--print-url", is_flag=True, help="Print the link, and open no browser.")
@click.option("--relay", is_flag=True, help="Go through this computer, even if the site has its own certificate.")
def dashboard(print_url: bool, relay: bool) -> None:
    """Open the pool's web page in your browser, signed in."""
    from idlepool.app.dashboard import run_dashboard

    run_dashboard(Home.current(), _announce, opens_browser=not print_url, insist_on_relay=relay)


def _announce(url: str, link: Link, port: int) -> None:
    click.echo(printable(url))
    notes = [f"This link signs one browser in as you, within {LINK_SECONDS // 60} minutes.", link.problem]
    if not link.address:
        if "SSH_CONNECTION" in os.environ:
            notes.append(
                f"To open it on the computer that you sit at, first run `ssh -L {port}:127.0.0.1:{port} HOST`."
            )
        notes.append("The page works for as long as this command runs. Ctrl-C ends it.")
    click.echo("\n".join(map(printable, filter(None, notes))), err=True)
