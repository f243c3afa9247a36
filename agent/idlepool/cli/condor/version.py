"""condor_version."""

import click

from idlepool.cli.condor.tool import Tool
from idlepool.formats.systems import THIS_SYSTEM, this_processor
from idlepool.release import VERSION

_IMITATED = "23.9.6 2024-08-08"
"""The release whose commands these follow. Programs choose what to send by its number."""


@click.command("condor_version", cls=Tool, lacks="libsyscall syscall")
@click.option("--arch", is_flag=True, help="Only this machine's Arch.")
@click.option("--opsys", is_flag=True, help="Only this machine's OpSys.")
def condor_version(arch: bool, opsys: bool) -> None:
    """Print the release of HTCondor that these commands follow, and idlepool's own."""
    both = [
        f"$CondorVersion: {_IMITATED} BuildID: idlepool-{VERSION} $",
        f"$CondorPlatform: {this_processor()}-{THIS_SYSTEM} $",
    ]
    click.echo("\n".join([this_processor()] * arch + [THIS_SYSTEM] * opsys or both))
