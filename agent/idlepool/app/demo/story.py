"""What the demo shows and says."""

import shutil
import signal
import sys
import textwrap

import click

from idlepool import shipped
from idlepool.app.demo.played_owner import LEAVE, SIT_DOWN, WATCH_SCREEN
from idlepool.app.demo.stage import POLICY, Stage, can_see_the_screen, happens, throw_away_pool
from idlepool.daemon import stop_signals
from idlepool.home import Home

_VIEWER_SECONDS = 8
_SUBMIT_FILE = "compare-windows.sub" if sys.platform == "win32" else "compare.sub"


def run_demo() -> None:
    for ending in stop_signals():
        signal.signal(ending, signal.default_int_handler)
    _heading("1. A manager and two workstations start, on loopback, in a temporary folder")
    with_viewer = sys.stdin is not None and sys.stdin.isatty() and can_see_the_screen()
    with throw_away_pool() as stage:
        _introduce(stage, with_viewer)
        _submit(stage, with_viewer)
        _give_way(stage, with_viewer)
        _deliver(stage)
        _take_control(stage)
    _heading("Done. The pool and its files are gone. For one of your own, run `idlepool up`.")


def _introduce(stage: Stage, with_viewer: bool) -> None:
    shutil.copytree(shipped.examples_folder() / "compare", stage.folder / "job")
    exception = " (but for one moment, when you are asked to)" if with_viewer else ""
    _say(f"The demo plays both owners{exception}, and pays no heed to this machine's load. All else is real.")
    _say("Its policy waits 2 idle seconds where the shipped one waits 15 minutes.")
    status = stage.first.status()
    if status.sandbox != "full":
        _say(f"The sandbox here is `{status.sandbox}`, which the demo's policy accepts and the shipped one does not.")
        _say(" ".join(problem.sentence for problem in status.problems if problem.code == "sandbox"))
    _show(stage, stage.researcher, "status")


def _submit(stage: Stage, with_viewer: bool) -> None:
    _heading("2. A researcher submits a job that compares two files")
    submit_file = stage.folder / "job" / _SUBMIT_FILE
    if with_viewer:
        submit_file.write_text(submit_file.read_text().replace("seconds = 5", f"seconds = {_VIEWER_SECONDS + 4}"))
    _show(stage, stage.researcher, "submit", _SUBMIT_FILE)
    _heading("3. Nothing runs while the owners are at their keyboards")
    _show(stage, stage.researcher, "q")
    _say("The owner of desk-1 leaves.")
    stage.first.cue(LEAVE)
    stage.expect(lambda: stage.first.job_is("running"), "the job to start")
    _say(f"The job runs on desk-1, at idle priority. Sandbox: {stage.first.status().sandbox}.")


def _give_way(stage: Stage, with_viewer: bool) -> None:
    first = stage.first
    _heading("4. The owner comes back")
    if with_viewer:
        _say("You are that owner: move your mouse now.")
        first.cue(WATCH_SCREEN)
    if not (with_viewer and happens(lambda: first.job_is("frozen"), _VIEWER_SECONDS)):
        _say("The played owner moves the mouse.")
        first.cue(SIT_DOWN)
    stage.expect(lambda: first.job_is("frozen"), "the job to freeze")
    _say("The job is frozen. The owner leaves again.")
    first.cue(LEAVE)
    stage.expect(lambda: first.job_is("running"), "the job to continue")
    _say("The job goes on. The owner comes back, and this time stays.")
    first.cue(SIT_DOWN)
    stage.expect(lambda: first.job_is("frozen"), "the job to freeze")
    _show(stage, first.home, "here")
    stage.expect(lambda: not first.status().jobs, "the job to be evicted")
    _say("VACATE has evicted the job. The owner of desk-2 leaves.")
    stage.second.cue(LEAVE)
    stage.expect(lambda: stage.second.job_is("running"), "the job to move")
    _say("The job runs on desk-2.")


def _deliver(stage: Stage) -> None:
    _heading("5. The results arrive in the submit folder")
    _show(stage, stage.researcher, "wait", "1", "--timeout", "60")
    for name in ("compare.out", "compare.err", "common.txt"):
        _transcript(f"cat {name}", (stage.folder / "job" / name).read_text())
    log = (stage.folder / "job" / "compare.log").read_text()
    _transcript("grep ^0 compare.log", "".join(line for line in log.splitlines(True) if line.startswith("0")))


def _take_control(stage: Stage) -> None:
    second = stage.second
    _heading("6. The owner stays in charge")
    _show(stage, second.home, "pause", "1h")
    _show(stage, second.home, "resume")
    _say("The owner of desk-2 adds `START = False` to the policy file and saves it. Nothing is restarted.")
    second.home.policy_file.write_text(POLICY + "START = False\n")
    stage.expect(lambda: second.status().state == "Owner", "the policy to be read")
    _show(stage, stage.researcher, "status")


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _say(text: str) -> None:
    click.echo(textwrap.fill(text, 110, initial_indent="   ", subsequent_indent="   "))


def _show(stage: Stage, home: Home, *arguments: str) -> None:
    _transcript(f"idlepool {' '.join(arguments)}", stage.run(home, *arguments), home.state.name)


def _transcript(command: str, output: str, where: str = "researcher") -> None:
    click.secho(f"   {where}$ {command}", fg="cyan")
    click.echo(textwrap.indent(output.rstrip(), "     "))
