"""The command that shows a running job's output."""

import codecs
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

import click
from msgspec.structs import replace

from idlepool.cli.completion import complete_jobs
from idlepool.cli.flags import CondorCommand
from idlepool.cli.output import warn
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.channel import MAX_PEEK_BYTES
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import JobPattern
from idlepool.protocol.pool_client import PoolClient
from idlepool.protocol.tail import Tail, TailRequest
from idlepool.submitter.summon import summon_shadow
from idlepool.text import printable

_QUICKEST_SECONDS, _SLOWEST_SECONDS = 0.25, 2.0
_STEERS_A_TERMINAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOUR = re.compile("\x1b\\[[0-9;]*m")


class _Screen:
    """A pipe gets the job's very bytes. A terminal gets text that cannot give it orders."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._is_mid_line = False

    def show(self, data: bytes) -> None:
        if not sys.stdout.isatty():
            sys.stdout.buffer.write(data)
        elif text := _COLOUR.sub("", self._decoder.decode(data)):
            sys.stdout.write(_STEERS_A_TERMINAL.sub(lambda found: printable(found[0]), text))
            self._is_mid_line = not text.endswith("\n")
        sys.stdout.flush()

    def end_line(self) -> None:
        if self._is_mid_line:
            self.show(b"\n")

    def say(self, sentence: str) -> None:
        self.end_line()
        click.echo(printable(sentence), err=True)


@click.command(cls=CondorCommand)
@click.argument("job", shell_complete=complete_jobs)
@click.option("-f", "--follow", "-follow", is_flag=True, help="Keep printing until the job ends.")
@click.option("--stderr", "-stderr", is_flag=True, help="Show standard error, not standard output.")
def tail(job: str, follow: bool, stderr: bool) -> None:
    """Print the last lines that a running or suspended job has written."""
    request = TailRequest(JobPattern.parse(job), "stderr" if stderr else "stdout")
    client, screen = PoolClient(Home.current()), _Screen()
    answer = client.call("jobs/tail", request, Tail)
    if answer.state in ("completed", "delivering") or (answer.state == "stopped" and answer.path):
        summon_shadow(Home.current())
        screen.say(_whereabouts(answer, request))
    elif follow:
        summon_shadow(Home.current())
        _follow(client, replace(request, job=answer.job), answer, screen)
    elif answer.state == "running":
        screen.show(answer.data)
        screen.end_line()
    else:
        fix = "" if answer.state == "stopped" else f"`idlepool tail -f {answer.job}` waits for it."
        raise UserError(printable(f"job {answer.job} {answer.situation}"), fix=fix)


def _follow(client: PoolClient, request: TailRequest, answer: Tail, screen: _Screen) -> None:
    said, pause = "", _QUICKEST_SECONDS
    while answer.state not in ("completed", "stopped"):
        is_new_run = answer.state == "running" and bool(request.run) and answer.run != request.run
        if is_new_run or (answer.situation != said and answer.state != "delivering"):
            said = answer.situation
            screen.say(f"Job {answer.job} {said}.{' Its output starts over.' * is_new_run}")
        if answer.state == "running":
            screen.show(answer.data)
            request = replace(request, run=answer.run, offset=answer.offset + len(answer.data))
        elif answer.state == "waiting" and request.run is None:
            request = replace(request, run=0)
        elif answer.state == "delivering" and not answer.is_from_here:
            break
        pause = _QUICKEST_SECONDS if answer.data else min(pause * 1.3, _SLOWEST_SECONDS)
        time.sleep(pause if len(answer.data) < MAX_PEEK_BYTES else 0)
        answer = _ask_patiently(client, request)
    if answer.state == "stopped":
        screen.end_line()
        raise UserError(printable(f"job {answer.job} {answer.situation}"))
    _show_the_rest(answer, request, screen)
    screen.say(_whereabouts(answer, request))


def _ask_patiently(client: PoolClient, request: TailRequest) -> Tail:
    has_warned = False
    while True:
        try:
            return client.call("jobs/tail", request, Tail)
        except Unreachable as failure:
            if not has_warned:
                warn(f"{failure.cause}. Still trying.")
            has_warned = True
            time.sleep(_SLOWEST_SECONDS)


def _show_the_rest(answer: Tail, request: TailRequest, screen: _Screen) -> None:
    """The workstation keeps nothing of a finished job, so its last lines come from the delivered file."""
    if not (answer.path and answer.is_from_here and Path(answer.path).is_file()):
        return
    if request.run and answer.run != request.run:
        screen.say(f"Job {answer.job} ran again. Its output starts over.")
    with suppress(FileNotFoundError, PermissionError), open(answer.path, "rb") as file:
        file.seek(request.offset if answer.run == request.run else 0)
        while piece := file.read(MAX_PEEK_BYTES):
            screen.show(piece)


def _whereabouts(answer: Tail, request: TailRequest) -> str:
    what = "error" if request.stream == "stderr" else "output"
    if not answer.path:
        return f"Job {answer.job} {answer.situation}. Its standard {what} was not kept: `{what} = FILE` keeps it."
    verb = "is on its way to" if answer.state == "delivering" else "is in"
    where = "" if answer.is_from_here else ", on the machine that submitted it"
    return f"Job {answer.job} {answer.situation}. Its standard {what} {verb} {answer.path}{where}."
