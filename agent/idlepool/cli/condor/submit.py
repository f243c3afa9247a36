"""condor_submit."""

from typing import Any

import click

from idlepool.cli.condor import logs
from idlepool.cli.condor.tool import Tool
from idlepool.cli.submit import SubmitCommand, submit
from idlepool.formats.submit import Cluster

_IDLEPOOLS_OWN = ("test", "as_json")


class _SubmitTool(SubmitCommand, Tool):
    pass


@click.command(
    "condor_submit",
    cls=_SubmitTool,
    params=[each for each in submit.params if each.name not in _IDLEPOOLS_OWN],
    lacks="verbose unused disable spool dump interactive maxjobs single-cluster factory digest capabilities stm",
    habits={"a": "append", "f": "file"},
)
@click.option("--file", metavar="FILE", help="The submit file.")
def condor_submit(words: tuple[str, ...], file: str | None, **given: Any) -> None:
    """Queue the jobs of a submit file."""

    def on_queued(clusters: list[Cluster]) -> None:
        logs.await_submissions(clusters)
        if not given["terse"]:
            click.echo("Submitting job(s)" + "." * sum(len(cluster.differences) for cluster in clusters))

    words += () if file is None else (file,)
    click.get_current_context().invoke(submit, words=words, on_queued=on_queued, **given)
