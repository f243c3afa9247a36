"""`idlepool dag`: workflows."""

import click

from idlepool.cli.dag_files import check, graph
from idlepool.cli.dag_runs import status, submit


@click.group(commands=[submit, status, check, graph])
def dag() -> None:
    """Run workflows of jobs that depend on each other."""
