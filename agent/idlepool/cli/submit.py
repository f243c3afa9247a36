"""The submit command."""

from pathlib import Path

import click

from idlepool.cli.output import json_option, print_json, warn
from idlepool.home import Home
from idlepool.submitter import submitting
from idlepool.submitter.summon import summon_shadow


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Check the file and queue nothing. Needs no pool.")
@json_option
def submit(file: Path, dry_run: bool, as_json: bool) -> None:
    """Queue the jobs of an HTCondor submit file."""
    if dry_run:
        clusters = submitting.dry_run(file, warn)
    else:
        try:
            clusters = submitting.submit(Home.current(), file, warn)
        finally:
            summon_shadow(Home.current())
    if as_json:
        print_json([job.to_json() for cluster in clusters for job in cluster.jobs()])
        return
    for cluster in clusters:
        done = "would be submitted" if dry_run else "submitted"
        click.echo(f"{len(cluster.differences)} job(s) {done} to cluster {cluster.id}.")
