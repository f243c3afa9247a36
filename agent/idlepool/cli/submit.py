"""The submit command. Most of its imports wait until the shadow has been summoned, so that both load at once."""

import os
import re
import sys
from contextlib import nullcontext
from itertools import takewhile
from typing import TYPE_CHECKING, NoReturn

import click

from idlepool.cli.flags import CondorCommand
from idlepool.cli.output import json_option, print_json, warn
from idlepool.cli.progress import bar
from idlepool.errors import UserError
from idlepool.garbage import loading_for_good
from idlepool.home import Home
from idlepool.submitter.summon import summoning_ahead
from idlepool.text import printable

if TYPE_CHECKING:
    from idlepool.formats.submit import Cluster

_OVERRIDE = re.compile(r"\+?[\w.]+\s*=")
_STDIN = "-"


class SubmitCommand(CondorCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """HTCondor takes `-queue x in a b` without quotes."""
        for at, word in enumerate(args):
            if word.startswith("-q") and "-queue".startswith(word):
                words = list(takewhile(lambda each: not each.startswith("-"), args[at + 1 :]))
                if {"in", "from", "matching"} & {each.lower() for each in words}:
                    args = [*args[: at + 1], " ".join(words), *args[at + 1 + len(words) :]]
                break
        return super().parse_args(ctx, args)


@click.command(cls=SubmitCommand)
@click.argument("words", nargs=-1, metavar="[FILE] [NAME=VALUE]...")
@click.option("--append", "appended", multiple=True, metavar="LINE", help="Add this line above each queue statement.")
@click.option("--queue", metavar="ITEMS", help="The queue statement, for a file without one: 5, or 'x in (a b)'.")
@click.option("--batch-name", metavar="NAME", help="The name that `idlepool q` shows.")
@click.option("--terse", is_flag=True, help="Print only the first and last job id.")
@click.option("--dry-run", is_flag=True, help="Check the file and queue nothing. Needs no pool.")
@click.option("--test", is_flag=True, help="Run the first job in this machine's sandbox and queue nothing.")
@json_option
def submit(
    words: tuple[str, ...],
    appended: tuple[str, ...],
    queue: str | None,
    batch_name: str | None,
    terse: bool,
    dry_run: bool,
    test: bool,
    as_json: bool,
    sums_up: bool = True,
) -> "list[Cluster]":
    """Queue the jobs of an HTCondor submit file.

    NAME=VALUE overrides the file. With - or no FILE, it is read from standard input.
    """
    if test and (dry_run or terse or as_json):
        raise click.UsageError("-test does not go with -dry-run, -terse or -json.")
    overrides = [word for word in words if _OVERRIDE.match(word) and not os.path.isfile(word)]
    files = [word for word in words if word not in overrides]
    # HTCondor's -dry-run is followed by where the ads go.
    ads_file = files.pop(0) if dry_run and len(files) == 2 else None
    if len(files) > 1:
        raise click.UsageError(f"Give one submit file, not {len(files)}.")
    if batch_name is not None:
        overrides.append(f"batch_name={batch_name}")
    # A program that asks for -terse may read both streams as one, and expects the ids first.
    later: list[str] = []
    home, tell = Home.current(), later.append if terse else warn
    with nullcontext() if test or dry_run else summoning_ahead(home, "jobs"):
        with loading_for_good():
            from idlepool.cli.submit_source import source_of
            from idlepool.submitter import submitting
            from idlepool.submitter.forecast import Forecast

        source, forecast = source_of(files[0] if files else None, overrides, appended, queue), Forecast(home)
        if test:
            _try_out(submitting.first_cluster(source, warn), home)
        elif dry_run:
            clusters = submitting.dry_run(source, tell)
        else:
            on_checked = None if terse or as_json else forecast.begin
            clusters = submitting.submit(home, source, tell, bar=bar, on_checked=on_checked, may_be_a_repeat=True)
    if ads_file:
        _write_ads(clusters, ads_file)
    if as_json:
        print_json([job.to_json() for cluster in clusters for job in cluster.jobs()])
    elif ads_file != _STDIN and sums_up:
        for cluster in clusters:
            click.echo(_summary(cluster, terse, dry_run))
    for warning in later:
        warn(warning)
    if sentence := forecast.sentence():
        click.echo(printable(sentence), err=True)
    return clusters


def _try_out(cluster: "Cluster", home: Home) -> NoReturn:
    from idlepool.app.trial_run import run_trial

    sys.exit(0 if run_trial(cluster, home, lambda line: click.echo(printable(line)), bar) else 1)


def _summary(cluster: "Cluster", terse: bool, dry_run: bool) -> str:
    if terse:
        return f"{cluster.id}.0 - {cluster.id}.{len(cluster.differences) - 1}"
    done = "would be submitted" if dry_run else "submitted"
    return f"{len(cluster.differences)} job(s) {done} to cluster {cluster.id}."


def _write_ads(clusters: "list[Cluster]", file: str) -> None:
    from idlepool.cli.ad_text import Form

    if file != _STDIN and os.path.isfile(file):
        fix = "Give one submit file; before it, -dry-run may name a new file for the ads, or -."
        raise UserError("-dry-run would write the jobs' ads over this file", file=file, fix=fix)
    ads = [job.to_json() for cluster in clusters for job in cluster.jobs()]
    with click.open_file(file, "w", encoding="utf-8") as stream:
        stream.writelines(f"{line}\n" for line in Form(False, True, (), None).lines(ads, str))
