"""Completing commands, options, job ids and machine names in the shell."""

from collections.abc import Callable
from contextlib import suppress
from threading import Thread

import click
from click.shell_completion import CompletionItem, get_completion_class

from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Role, Selection
from idlepool.protocol.ids import JobPattern
from idlepool.protocol.pool_client import PoolClient

_PATIENCE_SECONDS = 2


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that makes Tab work in a shell.

    \b
    ~/.bashrc:                   eval "$(idlepool completion bash)"
    ~/.zshrc, after compinit:    eval "$(idlepool completion zsh)"
    ~/.config/fish/config.fish:  idlepool completion fish | source
    """
    dialect = get_completion_class(shell)
    assert dialect
    # As bytes, so that Windows adds no carriage returns.
    click.echo(dialect(ctx.find_root().command, {}, "idlepool", "_IDLEPOOL_COMPLETE").source().encode())


def complete_jobs(ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """Clusters and, after the dot, their jobs."""

    def ids() -> list[str]:
        client = PoolClient(Home.current())
        cluster, dot, _ = typed.partition(".")
        patterns = [JobPattern.parse(cluster)] if dot else []
        selection = Selection(patterns, client.is_admin, attributes=["ClusterId"])
        jobs = client.history(selection, 1000) if ctx.command.name == "history" else client.jobs(selection)
        return [f"{job['ClusterId']}.{job['ProcId']}" if dot else str(job["ClusterId"]) for job in jobs]

    return _offers(ids, typed)


def complete_machines(_ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    return _offers(lambda: [str(ad["Name"]) for ad in PoolClient(Home.current(), *Role).machines()], typed)


def _offers(ask: Callable[[], list[str]], typed: str) -> list[CompletionItem]:
    """A manager that is out of reach neither hangs the prompt nor writes on it."""
    words: list[str] = []

    def fetch() -> None:
        with suppress(UserError, OSError):
            words.extend(ask())

    asking = Thread(target=fetch, daemon=True)
    asking.start()
    asking.join(_PATIENCE_SECONDS)
    return [CompletionItem(word) for word in dict.fromkeys(words) if word.startswith(typed)]
