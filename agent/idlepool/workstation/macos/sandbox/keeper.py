"""A job's parent, outside its sandbox. It kills the job when the agent hangs up, as even a killed agent does.

It reads one line of orders, and answers with lines of JSON: ["started", pid] or ["failed", why], and then
["ended", wait status, user seconds, system seconds].
"""

import fcntl
import json
import os
import resource
import select
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

assert sys.platform != "win32"  # Before the imports that have the same guard.

from idlepool.workstation.macos.sandbox.tree import Mark, Tree

READY = "ready"
SPARE_STDERR = 3
"""The job's stderr waits here. Until the start script says READY, descriptor 2 carries complaints to the keeper."""
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_GIVEN_UP = 127


def main() -> None:
    if not (line := sys.stdin.buffer.readline()):
        return
    orders = json.loads(line)
    mark = Mark(Path(orders["script"]))
    # While this is held, no agent takes the job for an orphan.
    fcntl.flock(os.open(mark.decoy, os.O_RDONLY), fcntl.LOCK_EX)
    complaints, complain = os.pipe()
    bell, ring = os.pipe()
    os.set_blocking(ring, False)
    signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *_STOP_SIGNALS):
        signal.signal(number, lambda *_: None)
    if (first := os.fork()) == 0:
        _become_job(orders, complain)
    os.close(complain)
    fate = None
    try:
        said = b""
        while 0 not in select.select([0, complaints], [], [])[0] and (more := os.read(complaints, 4096)):
            said += more
        *_, last_words = said.decode(errors="replace").splitlines() or ["it ended without a word"]
        if last_words != READY:
            _say("failed", " ".join(said.decode(errors="replace").split())[:300] or last_words)
            return
        _say("started", first)
        while not (fate := os.wait4(first, os.WNOHANG))[0]:
            if 0 in select.select([0, bell], [], [])[0] or set(os.read(bell, 4096)) & set(_STOP_SIGNALS):
                break
    finally:
        if is_unreaped := not (fate and fate[0]):
            os.kill(first, signal.SIGSTOP)  # It may not have its own group yet.
        Tree(mark, first).kill()
        if is_unreaped:
            os.kill(first, signal.SIGKILL)
            fate = os.wait4(first, 0)
    assert fate
    _say("ended", fate[1], fate[2].ru_utime, fate[2].ru_stime)


def _become_job(orders: dict[str, Any], complain: int) -> NoReturn:
    try:
        os.setsid()
        os.dup2(complain, 2)
        write = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        for path, flags, place in zip(
            orders["streams"], (os.O_RDONLY, write, write), (0, 1, SPARE_STDERR), strict=True
        ):
            os.dup2(os.open(path, flags, 0o600), place)
            os.set_inheritable(place, True)
        os.chdir(orders["folder"])
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec would pass that on.
            signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # The limit counts the whole account. With a lower one for the job, the owner can always start a program.
        if (most := resource.getrlimit(resource.RLIMIT_NPROC)[0]) != resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_NPROC, (most * 3 // 4, most * 3 // 4))
        os.nice(orders["nice"])
        os.execve(orders["argv"][0], orders["argv"], {})
    except BaseException as error:
        os.write(2, str(error).encode(errors="replace"))
    finally:
        os._exit(_GIVEN_UP)


def _say(*words: object) -> None:
    with suppress(OSError):  # The agent has gone.
        os.write(1, f"{json.dumps(words)}\n".encode())


if __name__ == "__main__":
    main()
