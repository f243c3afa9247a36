"""The command that writes HTCondor's commands into a folder."""

import os
import shutil
from pathlib import Path

import click

from idlepool.cli.condor import TOOLS
from idlepool.cli.condor.scripts import is_a_shim, write_shims
from idlepool.text import printable


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def shims(folder: Path) -> None:
    """Write condor_submit, condor_q and the like into FOLDER.

    With FOLDER in your PATH, scripts and programs that were written for HTCondor use this pool.
    """
    write_shims(folder)
    click.echo(printable(f"Wrote {len(TOOLS)} commands into {(shown := os.path.abspath(folder))}."))
    if not (found := shutil.which("condor_submit")):
        click.echo(printable(f"To use them, add {shown} to your PATH."))
    elif not is_a_shim(Path(found).resolve()):
        click.echo(printable(f"Your PATH finds {found}. To use these instead, put {shown} before it."))
