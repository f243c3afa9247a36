"""condor_submit_dag."""

import os
from contextlib import closing
from pathlib import Path

import click
from msgspec.structs import replace

from idlepool.classad.printer import quote
from idlepool.cli.condor import logs
from idlepool.cli.condor.tool import Tool
from idlepool.cli.output import print_lines, warn
from idlepool.formats.dag.report import missing_files
from idlepool.home import Home
from idlepool.protocol.ids import JobId
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.dag import launching
from idlepool.submitter.summon import summoning_ahead
from idlepool.text import printable

_RULE = "-" * 71


@click.command(
    "condor_submit_dag",
    cls=Tool,
    lacks="no_submit verbose maxidle maxpre maxpost notification dagman outfile_dir config insert_sub_file append "
    "autorescue dorescuefrom load_save usedagdir do_recurse no_recurse priority dumprescue dorecovery valgrind "
    "alwaysrunpost dontalwaysrunpost include_env insert_env remote version",
)
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--maxjobs", type=click.IntRange(0, 10**9), metavar="N", help="Keep at most N nodes in the queue.")
@click.option("--force", is_flag=True, help="Run every node, whatever a rescue file says is done.")
@click.option("--batch-name", default="", metavar="NAME", help="The name that condor_q shows.")
@click.option("--import_env", is_flag=True, expose_value=False, help="The DAG has your variables, as it always has.")
@click.option(
    "--update_submit", is_flag=True, expose_value=False, help="An earlier run is no obstacle, as it never is."
)
def condor_submit_dag(file: Path, maxjobs: int | None, force: bool, batch_name: str) -> None:
    """Run a DAG file, or what its rescue file leaves of it."""
    home, log = Home.current(), f"{file}.dagman.log"
    with summoning_ahead(home, "dag"):
        dag, rescue = launching.plan(file, Path.cwd(), ignores_rescues=force)
        for warning in (*dag.warnings, *missing_files(dag)):
            warn(warning)
        dag = replace(dag, attributes={**dag.attributes, "UserLog": quote(os.path.abspath(log))})
        max_jobs = max(len(dag.nodes), 1) if maxjobs == 0 else maxjobs
        with closing(PoolClient(home)) as client:
            number = launching.submit(home, client, dag, batch_name=batch_name, max_jobs=max_jobs, force=force)
    print_lines(
        [
            *([f"Running rescue DAG {int(rescue.suffix.removeprefix('.rescue'))}"] if rescue else []),
            "Submitting job(s).",
            f"1 job(s) submitted to cluster {number}.",
            "",
            _RULE,
            printable(f"{'Log of the life of condor_dagman itself':51}: {log}"),
            "",
            _RULE,
        ]
    )
    logs.await_mentions({log: JobId(number, 0)})
