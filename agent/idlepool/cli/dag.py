"""`idlepool dag`: workflows."""

import click

from idlepool.cli.dag_files import check, graph


@click.group(commands=[check, graph])
def dag() -> None:
    """Run workflows of jobs that depend on each other."""
