"""`idlepool snakemake`: the commands that Snakemake's generic cluster executor calls."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import click

from idlepool.cli import job_text
from idlepool.cli.output import warn
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Selection
from idlepool.protocol.channel import AdJson
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import HoldCode, JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.summon import summon_shadow
from idlepool.text import printable

_LOGS = ".snakemake/idlepool"
_TAIL_BYTES = 2000
_SUBMIT_FILE = f"""\
executable = {{program}}
output = {_LOGS}/{{name}}.$(Cluster).out
error = {_LOGS}/{{name}}.$(Cluster).err
log = {_LOGS}/{{name}}.$(Cluster).log
transfer_output_files = ""
batch_name = {{name}}
+SubmittingClient = "Snakemake"
periodic_remove = JobStatus == {JobStatus.HELD:d} && HoldReasonCode != {HoldCode.USER_REQUEST:d}
periodic_remove_reason = HoldReason
readable_folders =
writable_folders =
{{requests}}
queue
"""


@click.group()
def snakemake() -> None:
    """Serve Snakemake's generic cluster executor."""


@snakemake.command()
@click.argument("settings", nargs=-1, metavar="[NAME=VALUE]...")
@click.argument("script", type=click.Path(path_type=Path))
def submit(settings: tuple[str, ...], script: Path) -> None:
    """Queue a job script, and print its id. Each NAME=VALUE is a line of a submit file."""
    from idlepool.formats.macros import MAX_FILE_BYTES
    from idlepool.formats.snakemake import read_job_script
    from idlepool.formats.submit.command_line import CommandLine
    from idlepool.submitter import submitting
    from idlepool.submitter.forecast import Forecast

    os.umask(umask := os.umask(0o077))
    with script.open("rb") as file:
        job = read_job_script(os.fsdecode(file.read(MAX_FILE_BYTES)), script, os.getcwd(), umask)
    if not os.stat(".").st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        warn(f"only its owner may write in {os.getcwd()}, so a job that runs under another account will fail")
    os.makedirs(_LOGS, exist_ok=True)
    asks = [
        f"{command} = $({command}), {', '.join(folders).replace('$', '$(DOLLAR)')}"
        for command, folders in (("readable_folders", job.readable), ("writable_folders", job.writable))
    ]
    requests = "\n".join(f"{command} = {value}" for command, value in job.requests.items())
    home = Home.current()
    forecast = Forecast(home)
    with tempfile.TemporaryDirectory() as folder:
        (program := Path(folder, f"{job.name}.sh")).write_bytes(os.fsencode(job.text))
        content = os.fsencode(_SUBMIT_FILE.format(program=program, name=job.name, requests=requests))
        source = submitting.Source(script, CommandLine(appended=[*settings, *asks]), content)
        try:
            (cluster,) = submitting.submit(home, source, warn, on_checked=forecast.begin)
        finally:
            summon_shadow(home)
    click.echo(f"{cluster.id}.0")
    if sentence := forecast.sentence():
        click.echo(printable(sentence), err=True)


@snakemake.command()
@click.argument("job")
def status(job: str) -> None:
    """Print running, success or failed. Why a job failed goes to standard error."""
    selection, client = Selection([JobPattern.parse(job)]), PoolClient(Home.current())
    try:
        summon_shadow(Home.current(), client)
        # The queue first, since a job may move to the history in between.
        queued = client.jobs(selection)
        ended = [] if queued else client.history(selection, 1)
    except Unreachable as obstacle:
        warn(f"{obstacle.cause.rstrip('.')}. Job {job} is taken to be running.")  # Or Snakemake would give up.
        click.echo("running")
        return
    if not queued and not ended:
        raise UserError(f"there is no job {job}")
    if queued:
        if "DeliveryProblem" in queued[0]:
            warn(f"job {job} {job_text.situation(queued[0])}")
        click.echo("running")
    elif ended[0]["JobStatus"] == JobStatus.COMPLETED and ended[0].get("ExitCode") == 0:
        click.echo("success")
    else:
        click.echo("\n".join(map(printable, _failure(ended[0]))), err=True)
        click.echo("failed")


def _failure(job: AdJson) -> list[str]:
    reason = f": {job['RemoveReason']}" if "RemoveReason" in job and not job.get("LostInRestore") else ""
    lines = [f"Job {job_text.job_id(job)} {job_text.situation(job)}{reason}"]
    path = Path(str(job.get("Iwd")), str(job.get("Err")))
    with suppress(OSError), path.open("rb") as stderr:
        stderr.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        if tail := stderr.read().decode(errors="replace").splitlines():
            lines += [f"The end of {path}:", *(f"  {line}" for line in tail)]
    return lines
