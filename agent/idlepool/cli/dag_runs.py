"""`idlepool dag submit` and `dag status`. Their imports wait, so that `dag check` does not pay for them."""

import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from idlepool.cli.flags import CondorCommand
from idlepool.cli.output import json_option, print_json, print_lines, warn
from idlepool.errors import UserError
from idlepool.garbage import collector_paused
from idlepool.home import Home
from idlepool.text import count_of, printable

if TYPE_CHECKING:
    from idlepool.protocol.pool_client import PoolClient
    from idlepool.submitter.dag.core import DagCore

_ON_A_LAPTOP = (
    "This is a laptop: the DAG advances only while it is awake and online. Nodes in the queue go on meanwhile."
)


@click.command(cls=CondorCommand)
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--wait", is_flag=True, help="Return when the DAG has ended, with its exit code.")
@click.option("--maxjobs", type=click.IntRange(0, 10**9), metavar="N", help="Keep at most N nodes in the queue.")
@click.option("--force", is_flag=True, help="Run every node, whatever a rescue file says is done.")
@click.option("--batch-name", default="", metavar="NAME", help="The name that `idlepool q` shows.")
def submit(file: Path, wait: bool, maxjobs: int | None, force: bool, batch_name: str) -> None:
    """Run a DAG file, or what its rescue file leaves of it."""
    from idlepool.submitter.summon import summoning_ahead

    home = Home.current()
    with ExitStack() as stack:
        with summoning_ahead(home, "dag"), collector_paused():
            from idlepool.formats.dag.report import missing_files
            from idlepool.protocol.pool_client import PoolClient
            from idlepool.submitter.dag import launching

            dag, rescue = launching.plan(file, Path.cwd(), ignores_rescues=force)
            for warning in (*dag.warnings, *missing_files(dag)):
                warn(warning)
            max_jobs = max(len(dag.nodes), 1) if maxjobs == 0 else maxjobs
            client = stack.enter_context(closing(PoolClient(home)))
            number = launching.submit(home, client, dag, batch_name=batch_name, max_jobs=max_jobs, force=force)
        click.echo(f"DAG of {count_of(len(dag.nodes), 'node')} submitted to cluster {number}.")
        if rescue:
            left = count_of(sum(not node.done for node in dag.nodes), "node")
            click.echo(printable(f"{rescue.name} leaves {left} to run. With --force, all would."))
        from idlepool.workstation.conditions.sensor import is_laptop

        if is_laptop():
            click.echo(_ON_A_LAPTOP, err=True)
        if wait:
            sys.exit(_wait(home, client, number))


def _wait(home: Home, client: "PoolClient", number: int) -> int:
    from idlepool.cli import dag_text, job_text
    from idlepool.protocol.ids import JobPattern
    from idlepool.submitter import following
    from idlepool.submitter.dag import lookup

    try:
        stuck = following.wait(home, client, [JobPattern(number)], None, warn).stuck
    except KeyboardInterrupt:
        click.echo(f"\nDAG {number} goes on. `idlepool rm {number}` stops it.", err=True)
        return 130
    run = lookup.find(home, str(number))
    if run.core.conclusion and run.core.exit_code == 0:
        print_lines(dag_text.lines(home, run, {}))
        return 0
    goes_on = [] if run.core.conclusion else [f"The DAG stays in the queue: `idlepool wait {number}` waits again."]
    held = [] if run.core.stuck else job_text.situations(stuck)
    click.echo("\n".join([*dag_text.lines(home, run, {}), *held, *goes_on]), err=True)
    code = run.core.exit_code or 1
    return code if code < 256 else 1


@click.command(cls=CondorCommand)
@click.argument("word", required=False, metavar="[ID|FILE]")
@json_option
def status(word: str | None, as_json: bool) -> None:
    """Show how far a DAG is, what blocks it, and why nodes failed.

    By default it shows the newest that has not ended, or else the last that did.
    """
    from idlepool.cli import dag_text
    from idlepool.submitter.dag import lookup
    from idlepool.submitter.summon import summon_shadow

    home = Home.current()
    summon_shadow(home)
    run = lookup.find(home, word)
    if as_json:
        print_json(dag_text.as_json(run))
        return
    print_lines(dag_text.lines(home, run, _situations(home, run.core, dag_text.listed_nodes(run.core))))
    if word is None and run.others:
        click.echo(f"Other DAGs that have not ended: {', '.join(map(str, run.others))}.")


def _situations(home: Home, core: "DagCore", nodes: list[int]) -> dict[int, str]:
    """What the manager says of each node's first job that has not ended."""
    from idlepool.cli import job_text
    from idlepool.protocol.api import Selection
    from idlepool.protocol.https import Refused
    from idlepool.protocol.ids import JobPattern
    from idlepool.protocol.pool_client import PoolClient
    from idlepool.submitter.dag import summary

    jobs = {job: node for node in nodes if (job := core.tries[node].first_unended()) and job.cluster in core.node_of}
    if core.conclusion:
        return {}
    found = {}
    with closing(PoolClient(home)) as client:
        try:
            if not jobs:
                client.open_clusters()  # Only to learn whether the manager still serves this home.
            for ad in client.jobs(Selection([JobPattern(*job) for job in jobs])) if jobs else ():
                node = core.node_of[ad["ClusterId"]]
                found[node] = f"{summary.activity(core, node)}; job {job_text.job_id(ad)} {job_text.situation(ad)}"
        except Refused as refusal:
            warn(f"{refusal} The DAG stands still meanwhile.")
        except UserError as obstacle:
            warn(f"{obstacle.cause.rstrip('.')}. The DAG goes on when the manager is back.")
    return found
