"""What the shims run, with a command's name and then its arguments. Shims outlive releases, so that must not change."""

import sys
from importlib import import_module

import click

from idlepool.cli import mend_streams
from idlepool.cli.condor import TOOLS
from idlepool.errors import UserError
from idlepool.text import printable


def main(name: str, arguments: list[str]) -> int:
    """HTCondor's commands exit with 1 for a mistake of any kind."""
    command: click.Command = getattr(import_module(f"idlepool.cli.condor.{TOOLS[name]}"), name)
    try:
        return int(command.main(arguments, name, standalone_mode=False, windows_expand_args=False) or 0)
    except click.Abort:
        return 130
    except click.UsageError as mistake:
        complaint = f"{mistake.format_message()}\n`{name} -help` lists the options."
    except UserError as mistake:
        complaint = str(mistake)
    except OSError as failure:
        complaint = str(UserError(failure.strerror or str(failure), file=failure.filename))
    click.echo("\n".join(map(printable, f"ERROR: {complaint}".split("\n"))), err=True)
    return 1


if __name__ == "__main__":
    if sys.platform == "win32":
        mend_streams()
    sys.exit(main(sys.argv[1], sys.argv[2:]))
