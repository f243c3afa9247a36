"""condor_history."""

from typing import Any

import click
from msgspec.structs import replace

from idlepool.cli import job_text
from idlepool.cli.ad_text import constraint_option
from idlepool.cli.choosing import jobs_argument, selection_of
from idlepool.cli.condor import job_tables
from idlepool.cli.condor.forms import ScriptForm, script_form_options
from idlepool.cli.condor.tool import Tool
from idlepool.cli.output import print_lines
from idlepool.home import Home
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.summon import summon_shadow

_WHOLE_HISTORY = 10_000_000


@click.command(
    "condor_history",
    cls=Tool,
    lacks="file search userlog local startd epochs scanlimit since xml jsonl print-format stream-results directory",
    habits={"l": "long", "f": "format", "c": "constraint"},
)
@jobs_argument
@click.option("--limit", "--match", type=click.IntRange(-1, _WHOLE_HISTORY), default=0, metavar="N", help="At most N.")
@click.option("--forwards", is_flag=True, help="Oldest first.")
@click.option("--backwards", is_flag=True, expose_value=False, help="Newest first, which is the default.")
@click.option("--completedsince", type=click.IntRange(0), metavar="TIME", help="Only jobs completed after this time.")
@click.option("--wide", is_flag=True, expose_value=False, help="Cut no line short, as none ever is.")
@constraint_option
@script_form_options
def condor_history(
    words: tuple[str, ...],
    limit: int,
    forwards: bool,
    completedsince: int | None,
    constraints: tuple[str, ...],
    **form_given: Any,
) -> None:
    """Show jobs that have left the queue."""
    form = ScriptForm(**form_given)
    constraints += () if completedsince is None else (f"CompletionDate > {completedsince}",)
    attributes = job_tables.ATTRIBUTES if form.is_for_people else form.reads()
    selection = replace(selection_of(words, constraints), everyone=True, attributes=attributes)
    client = PoolClient(Home.current())
    summon_shadow(Home.current(), client)
    limit = limit if limit > 0 else _WHOLE_HISTORY
    jobs = client.history(selection, _WHOLE_HISTORY)[::-1][:limit] if forwards else client.history(selection, limit)
    if form.is_for_people:
        print_lines(job_tables.history(jobs))
    elif form.as_json and not jobs:
        print_lines(["[", "]"])  # Unlike condor_q.
    else:
        form.print(jobs, job_text.job_id)
