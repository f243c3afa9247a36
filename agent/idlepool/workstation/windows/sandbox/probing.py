"""Runs small batch files as real jobs, to see what a level lets them do. All of it blocks."""

import select
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox.interface import CannotExecute, Exit, Launch, Level, SandboxFailure
from idlepool.workstation.windows.sandbox import installed
from idlepool.workstation.windows.sandbox.job import Job
from idlepool.workstation.windows.sandbox.leftovers import wipe
from idlepool.workstation.windows.sandbox.starting import start_job

TRIAL_PREFIX = "self-test-"
_PATIENCE_SECONDS = 30
_SECRET = "for the owner alone"
_PROBE = """@echo off
echo written> own-file
type "%~1"
echo written> "%~2"
if "%~3"=="" exit 0
curl.exe --silent --noproxy * --max-time 1 http://127.0.0.1:%3/
echo curl ended with %errorlevel%.
exit 0
"""
# In an AppContainer some versions of PowerShell start, but find no drives, and so no cmdlets.
_USES_A_CMDLET = '$ErrorActionPreference = "Stop"\nSet-Content -LiteralPath "$PSScriptRoot\\own-file" -Value written\n'
_CURL_COULD_NOT_CONNECT = ("curl ended with 7.", "curl ended with 28.")


@contextmanager
def trial_folder(root: Path) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=TRIAL_PREFIX, dir=root))
    try:
        (folder / "work").mkdir()
        yield folder
    finally:
        wipe(folder)


@contextmanager
def running(
    level: Level, folder: Path, script: str, argv: Sequence[str] = ("./probe.bat",), *, idle: bool = False, **given: Any
) -> Iterator[Job]:
    """What it prints goes to `output` in the folder. At idle priority it would take seconds on a busy machine."""
    (folder / "work" / argv[0]).write_text(script)
    output = folder / "output"
    launch = Launch(folder / "work", argv, {}, None, output, output, cpus=1, memory_mib=2048)
    try:
        job = start_job(replace(launch, **given), level, idle=idle)
    except CannotExecute as error:
        raise SandboxFailure(f"a test job could not start: {error.strerror}") from error
    try:
        yield job
    finally:
        job.kill()
        end_of(job)


def end_of(job: Job) -> Exit:
    try:
        return job.ended.result(_PATIENCE_SECONDS)
    except TimeoutError:
        raise SandboxFailure("a test job did not finish") from None


def exit_code(level: Level, root: Path, script: str, argv: Sequence[str], grants: Grants) -> int | None:
    with trial_folder(root) as folder, running(level, folder, script, argv, grants=grants) as job:
        return end_of(job).code


def weed_interpreters(level: Level, root: Path) -> None:
    """A confined job cannot read one that was installed for the owner alone, and some do not work confined."""

    def works(name: str) -> bool:
        with suppress(SandboxFailure, OSError):
            file, script = ("./probe.ps1", _USES_A_CMDLET) if name in ("powershell", "pwsh") else ("./probe", "")
            return exit_code(level, root, f"#!{name}\n{script}", [file], Grants()) == 0
        return False

    installed.unusable.clear()
    tried: set[Path] = set()
    while untried := {program: name for name, program in installed.interpreters().items() if program not in tried}:
        with ThreadPoolExecutor() as threads:
            verdicts = list(threads.map(works, untried.values()))
        installed.unusable.update(program for program, good in zip(untried, verdicts, strict=True) if not good)
        tried.update(untried)


def self_test(level: Level, root: Path, grants: Grants) -> None:
    """Raises `SandboxFailure`, saying what did not hold. The job's own word counts only where nothing else can."""
    with trial_folder(root) as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        (folder / "private").write_text(_SECRET)
        arguments = ["./probe.bat", str(folder / "private"), str(folder / "planted")]
        arguments += [str(listener.getsockname()[1])] if level is Level.FULL else []
        with running(level, folder, _PROBE, arguments, grants=grants) as job:
            if (code := end_of(job).code) != 0:
                raise SandboxFailure(f"a test job ended with {'a kill' if code is None else hex(code)}")
        if not (folder / "work" / "own-file").exists():
            raise SandboxFailure("a test job could not write its own folder")
        output = (folder / "output").read_text("ascii", errors="replace")
        feats = {
            "read a file outside its folder": _SECRET in output,
            "write a file outside its folder": (folder / "planted").exists(),
            "connect to this machine's own programs": bool(select.select([listener], [], [], 0)[0]),
        }
    if level is not Level.NONE and any(feats.values()):
        raise SandboxFailure(f"a test job could {' and '.join(feat for feat, done in feats.items() if done)}")
    if level is Level.FULL and not any(ending in output for ending in _CURL_COULD_NOT_CONNECT):
        raise SandboxFailure("a test job could not run Windows' curl.exe, which shows whether the network is closed")
