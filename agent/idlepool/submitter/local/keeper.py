"""The parent of one local job. It outlives the shadow, so that the job's exit status is never lost."""

import errno
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import msgspec
import psutil

from idlepool import clock
from idlepool.daemon import stop_signals
from idlepool.formats.userlog import RunUsage
from idlepool.home import Home
from idlepool.locks import try_lock
from idlepool.protocol import channel
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import HoldCode, VacateCode
from idlepool.submitter.intentions import LocalProgram
from idlepool.submitter.local.processes import interpreter_for, status_of
from idlepool.submitter.local.run_folder import RunFolder
from idlepool.submitter.summon import LOCAL_JOB_MARK, summon_shadow

_GLANCE_SECONDS = 0.25
_OF_THE_ACCOUNT = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR", "IDLEPOOL_HOME"),
    *("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"),
)


def keep(run: RunFolder) -> None:
    for _ in range(100):  # The shadow holds it for a moment whenever it looks.
        if lock := try_lock(run.lock):
            with lock:
                if not run.begun.exists() and not run.outcome.exists():
                    run.begun.touch()
                    run.conclude(_run(run, msgspec.json.decode(run.program.read_bytes(), type=LocalProgram)))
            return
        time.sleep(0.02)


def _run(run: RunFolder, program: LocalProgram) -> channel.Outcome:
    for number in stop_signals():
        signal.signal(number, lambda *_: run.stop.touch())
    try:
        job = _start(program, run.mark)
    except OSError as failure:
        reason = f"the job cannot be started: {failure.filename or program.argv[0]}: {failure.strerror}"
        return channel.Faulted(reason, HoldCode.FAILED_TO_CREATE_PROCESS, failure.errno or errno.EINVAL, RunUsage())
    try:
        run.note_start(job.pid)
        while job.poll() is None and run.program.exists() and not run.stop.exists():
            with suppress(subprocess.TimeoutExpired):
                job.wait(_GLANCE_SECONDS)
        if was_stopped := job.returncode is None:
            _ask_to_stop(run, program)
    finally:
        run.kill_processes()
    status = job.wait()
    # When the machine shuts down, the job may get its signal just before the keeper does.
    if status < 0 and not was_stopped:
        time.sleep(_GLANCE_SECONDS)
        was_stopped = run.stop.exists()
    if was_stopped:
        return channel.Evicted("it was told to stop", VacateCode.STARTD_VACATE_COMMAND, _usage())
    if status >= 0:
        return channel.Finished(status_of(status), None, _usage(), Outputs())
    return channel.Finished(None, -status_of(status), _usage(), Outputs())


def _start(program: LocalProgram, mark: str) -> "subprocess.Popen[bytes]":
    is_windows = sys.platform == "win32"
    inherited = {name: value for name, value in os.environ.items() if is_windows or name in _OF_THE_ACCOUNT}
    by_cmd = is_windows and program.is_shell_command
    with ExitStack() as streams:

        def opened(path: str | None, mode: str) -> IO[bytes]:
            return streams.enter_context(open(path or os.devnull, mode))

        stdin, stdout = opened(program.stdin, "rb"), opened(program.stdout, "wb")
        return subprocess.Popen(
            program.argv[-1] if by_cmd else [*interpreter_for(program.argv[0]), *program.argv],
            shell=by_cmd,
            cwd=program.folder,
            env=inherited | program.environment | {LOCAL_JOB_MARK: mark},
            stdin=stdin,
            stdout=stdout,
            stderr=stdout if program.stderr == program.stdout else opened(program.stderr, "wb"),
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )


def _ask_to_stop(run: RunFolder, program: LocalProgram) -> None:
    if sys.platform != "win32":  # Which has no signal to ask with.
        for process in run.processes():
            with suppress(psutil.Error):
                process.send_signal(signal.Signals.__members__.get(program.kill_signal, signal.SIGTERM))
        deadline = clock.steady() + program.grace_seconds
        while run.processes() and clock.steady() < deadline:
            time.sleep(_GLANCE_SECONDS)


def _usage() -> RunUsage:
    if sys.platform == "win32":
        return RunUsage()
    import resource

    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return RunUsage(used.ru_utime, used.ru_stime, used.ru_maxrss >> (10 if sys.platform == "darwin" else 0))


if __name__ == "__main__":
    with suppress(FileNotFoundError):  # The attempt was settled, and its folder removed.
        keep(RunFolder(Path(sys.argv[2])))
        summon_shadow(Home.at(Path(sys.argv[1])))
