"""The run command: one job with no submit file."""

import re
import shutil
import signal
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import click

from idlepool import clock
from idlepool.cli import job_text
from idlepool.cli.output import warn
from idlepool.cli.progress import bar
from idlepool.daemon import stop_signals
from idlepool.durable import private_folder
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Action, Selection
from idlepool.protocol.channel import AdJson
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import following, software_hints, submitting
from idlepool.submitter.inputs import unshown
from idlepool.submitter.one_command import Order, write_submit_file
from idlepool.submitter.summon import summon_shadow
from idlepool.text import printable

_QUIET_SECONDS = 2
_BY_SIGNAL = 128


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--cpus", "request_cpus", metavar="N", help="Cores to ask for.")
@click.option("--memory", "request_memory", metavar="SIZE", help="Memory to ask for, such as 2GB.")
@click.option("--disk", "request_disk", metavar="SIZE", help="Disk to ask for, such as 10GB.")
@click.option("--gpus", "request_gpus", metavar="N", help="GPUs to ask for.")
@click.option("--requirements", metavar="EXPR", help="What the machine must be like, as a ClassAd expression.")
@click.option("--network", is_flag=True, help="Run only where the owner grants the network, and use it.")
@click.option("--with", "packages", multiple=True, metavar="PACKAGE", help="Bring this Python or R package along.")
@click.option("--software", metavar="FILE", help="Bring what this environment.yml or requirements.txt lists.")
@click.option("--image", "container_image", metavar="REF", help="Run in this container image.")
@click.option("--input", "inputs", multiple=True, metavar="PATH", help="Also send this file, folder or URL.")
@click.option("--stdin", "input", metavar="FILE", help="The job's standard input.")
@click.option("--env", "variables", multiple=True, metavar="NAME[=VALUE]", help="Set a variable, or pass yours on.")
@click.option("--no-guess", is_flag=True, help="Do not send the files that arguments name.")
@click.option("--quiet", "-q", is_flag=True, help="Print only the job's output, and errors.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    command: tuple[str, ...],
    packages: tuple[str, ...],
    inputs: tuple[str, ...],
    variables: tuple[str, ...],
    network: bool,
    no_guess: bool,
    quiet: bool,
    **settings: str | None,
) -> None:
    """Run COMMAND in the pool, wait, and print its output.

    The program is sent if it is a file of yours, and so are files that its arguments name. New files come home.
    Exits with the job's exit code. Ctrl-C removes the job.
    """
    settings["want_job_networking"] = "true" if network else None
    settings["packages"] = ", ".join(packages)
    for number in stop_signals():
        signal.signal(number, signal.default_int_handler)
    home = Home.current()
    with closing(PoolClient(home)) as client:
        sys.exit(_Run(home, client, quiet).carry_out(Order(command, inputs, variables, settings, not no_guess)))


class _Run:
    def __init__(self, home: Home, client: PoolClient, quiet: bool) -> None:
        self._home, self._client, self._quiet = home, client, quiet
        self._folder = Path(tempfile.mkdtemp(dir=private_folder(home.state / "runs")))
        self._jobs: list[JobPattern] = []
        self._may_be_queued = False
        self._last_news = ""

    def carry_out(self, order: Order) -> int:
        try:
            self._submit(order)
            self._speak_from = clock.steady() + _QUIET_SECONDS
            ending = following.wait(self._home, self._client, self._jobs, None, warn, lambda *_: self._tell_news())
            return self._conclude(next(iter(ending.finished + ending.stuck)))
        except KeyboardInterrupt:
            self._remove()
            return _BY_SIGNAL + signal.SIGINT
        finally:
            summon_shadow(self._home)
            if not self._may_be_queued:
                shutil.rmtree(self._folder, ignore_errors=True)

    def _submit(self, order: Order) -> None:
        path = write_submit_file(order, self._folder, self._say)
        its_place = re.compile(rf"{re.escape(str(path))}(:\d+)?: ")
        self._may_be_queued = True
        try:
            (cluster,) = submitting.submit(
                self._home, path, lambda warning: warn(its_place.sub("", warning)), bar=unshown if self._quiet else bar
            )
        except UserError as mistake:
            self._may_be_queued = isinstance(mistake, Unreachable)
            raise UserError(its_place.sub("", str(mistake))) from None
        self._jobs = [JobPattern(cluster.id, 0)]

    def _tell_news(self) -> None:
        if clock.steady() < self._speak_from:
            return
        for job in self._client.jobs(Selection(self._jobs)):
            news = f"Job {self._jobs[0]} {job_text.situation(job)}"
            # A reason may count down, and is no news for that.
            if (gist := re.sub(r"\d+", "", news)) != self._last_news and job["JobStatus"] != JobStatus.COMPLETED:
                self._last_news = gist
                self._say(news)
                self._say(software_hints.cure(software_hints.missing_interpreter(news), job, for_run=True))

    def _conclude(self, job: AdJson) -> int:
        self._may_be_queued = "DeliveryProblem" in job or job["JobStatus"] == JobStatus.HELD
        for name, stream in (("stdout", sys.stdout), ("stderr", sys.stderr)):
            with suppress(FileNotFoundError, BrokenPipeError), (self._folder / name).open("rb") as file:
                shutil.copyfileobj(file, stream.buffer)
                stream.flush()
        self._say(software_hints.cure_for_failure(job, for_run=True))
        if job["JobStatus"] == JobStatus.COMPLETED and not self._may_be_queued and not job.get("ExitBySignal"):
            return int(job["ExitCode"])
        click.echo(f"idlepool: job {self._jobs[0]} {printable(job_text.situation(job))}", err=True)
        if "DeliveryProblem" in job:
            self._say(f"Its results wait in the pool. Its stdout and stderr will arrive in {self._folder}.")
        elif job["JobStatus"] == JobStatus.HELD:
            self._remove()
        elif job["JobStatus"] == JobStatus.COMPLETED:
            return _BY_SIGNAL + int(job["ExitSignal"])
        return 1

    def _remove(self) -> None:
        if not self._may_be_queued:
            return
        # By its folder too, since Ctrl-C may come between the queueing of the job and our hearing its number.
        ours = Selection(self._jobs, constraint=f'regexp("runs.{self._folder.name}.stdout$", Out)')
        try:
            with closing(PoolClient(self._home)) as client:
                removed = client.act(Action("remove", ours))
        except Unreachable as obstacle:
            raise UserError(f"the job is not removed: {obstacle.cause}", fix="Use `idlepool rm` later.") from None
        self._may_be_queued = False
        for job in removed:
            self._say(f"Job {job} removed.")

    def _say(self, sentence: str) -> None:
        if sentence and not self._quiet:
            click.echo(f"idlepool: {printable(sentence)}", err=True)
