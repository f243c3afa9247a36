"""Commands that save a pool, and bring it back."""

from datetime import datetime
from pathlib import Path

import click

from idlepool.cli.output import print_lines, warn
from idlepool.home import Home
from idlepool.text import count_of

_file_argument = click.argument("file", type=click.Path(path_type=Path))
_MOST_NAMED = 200


@click.command()
@_file_argument
def backup(file: Path) -> None:
    """Save the pool as one file. The manager may be running.

    The file holds the pool's key and its users' files, so guard it as you do the manager.
    """
    from idlepool.manager.backup.saving import save

    saved = save(Home.current(), file.absolute())
    for path in saved.left_out:
        warn(f"{path} is missing or damaged in the store, so it is not in the backup.")
    contents = f"{count_of(saved.jobs, 'queued job')} and {count_of(saved.files, 'file')}"
    print_lines([f"Saved the pool, with {contents}, as {file} ({saved.size / (1 << 20):,.1f} MiB)."])


@click.command()
@_file_argument
@click.option("--replace", is_flag=True, help="Go back to the backup, and set aside the pool that is here.")
@click.option("--revoke", metavar="NAME", multiple=True, help="A user or machine that has been put out since.")
def restore(file: Path, replace: bool, revoke: tuple[str, ...]) -> None:
    """Make this home the manager of the pool that FILE is a backup of."""
    from idlepool.manager.backup import restoring

    pool = restoring.restore(Home.current(), file, replace=replace, revoke=revoke)
    moment = f"{datetime.fromtimestamp(pool.taken_at):%Y-%m-%d %H:%M}"
    cancelled = f"Cancelled {count_of(pool.invites_cancelled, 'open invite')}, which may have been used since."
    print_lines(
        [
            f"Restored the pool as it was at {moment}, with {count_of(pool.jobs, 'queued job')}.",
            f"Cluster numbers go on from {pool.next_cluster}, so that none is used twice.",
            f"Users: {_named(pool.users)}.",
            f"Machines: {_named(pool.machines)}.",
            "Revoke again any of these that were put out after the backup.",
            "If an administrator's token has leaked, run `idlepool recover`, even if you did so after the backup.",
            *[cancelled] * bool(pool.invites_cancelled),
            *[f"What was here is now in {pool.set_aside}."] * bool(pool.set_aside),
            f"Make sure that the old manager is off, then run `idlepool manager`. It will listen on {pool.listen}.",
        ]
    )


def _named(names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + rest or "none"
