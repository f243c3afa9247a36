"""condor_submit."""

from typing import Any

import click

from idlepool.cli.condor import logs
from idlepool.cli.condor.tool import Tool
from idlepool.cli.output import print_lines
from idlepool.cli.submit import SubmitCommand, submit

_IDLEPOOLS_OWN = ("test", "as_json")


class _SubmitTool(SubmitCommand, Tool):
    pass


@click.command(
    "condor_submit",
    cls=_SubmitTool,
    params=[each for each in submit.params if each.name not in _IDLEPOOLS_OWN],
    lacks="addr remote verbose unused disable spool dump interactive maxjobs single-cluster factory digest "
    "capabilities stm",
    habits={"a": "append", "f": "file"},
)
@click.option("--file", metavar="FILE", help="The submit file.")
def condor_submit(words: tuple[str, ...], file: str | None, **given: Any) -> None:
    """Queue the jobs of a submit file."""
    words += () if file is None else (file,)
    clusters = click.get_current_context().invoke(submit, words=words, sums_up=given["terse"], **given)
    if not given["terse"]:
        # After the warnings, for a script that reads both streams and takes the last line.
        doing, done = ("Dry-Run", "dry-run") if given["dry_run"] else ("Submitting", "submitted")
        dots = "." * sum(len(cluster.differences) for cluster in clusters)
        sums = (f"{len(cluster.differences)} job(s) {done} to cluster {cluster.id}." for cluster in clusters)
        print_lines([f"{doing} job(s){dots}", *sums])  # At once, or `| head -1` could make a submit seem to fail.
    if not given["dry_run"]:
        logs.await_submissions(clusters)
