"""The agent's side of the launcher."""

import asyncio
import errno
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol, Self

assert sys.platform == "linux"

from idlepool.relaunch import is_bundled, module_command
from idlepool.workstation.sandbox.accounts import prefix_to_become
from idlepool.workstation.sandbox.interface import CannotExecute, SandboxFailure
from idlepool.workstation.sandbox.launcher.orders import Orders

_BOOTSTRAP = "import sys; sys.path.append(sys.argv[1]); from launcher.main import main; main()"

# Any other error from exec, such as a lack of memory, is this machine's.
_FAULTS_OF_THE_PROGRAM = {
    errno.E2BIG,
    errno.EACCES,
    errno.EINVAL,
    errno.EISDIR,
    errno.ELIBBAD,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOEXEC,
    errno.ENOTDIR,
}


class _Child(Protocol):
    pid: int

    @property
    def returncode(self) -> int | None: ...

    def poll(self) -> int | None: ...

    def wait(self) -> int | None: ...

    def send_signal(self, number: int, /) -> None: ...


class Companion:
    """A process of ours outside the agent's session, with one socket to us as its three streams."""

    def __init__(self, ours: socket.socket, process: _Child) -> None:
        self._socket, self.process = ours, process
        self._socket.setblocking(False)
        self._heard = b""

    @classmethod
    def spawn(
        cls,
        argv: Sequence[str],
        descriptors: Sequence[int],
        environment: dict[str, str],
        account: tuple[int, int] | None = None,
    ) -> Self:
        if account and (prefix := prefix_to_become(*account)):
            argv, account = [*prefix, *argv], None
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                process = subprocess.Popen(
                    argv,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=theirs.fileno(),
                    pass_fds=descriptors,
                    env=environment,
                    cwd="/",
                    start_new_session=True,
                    user=account[0] if account else None,
                    group=account[1] if account else None,
                    extra_groups=[] if account else None,
                )
            except OSError:
                ours.close()
                raise
        return cls(ours, process)

    def hand(self, short_message: bytes, descriptors: Sequence[int]) -> None:
        socket.send_fds(self._socket, [short_message], descriptors)

    async def tell(self, message: bytes) -> None:
        with suppress(ConnectionError):  # Its last words say why.
            await asyncio.get_running_loop().sock_sendall(self._socket, message)

    async def next_line(self) -> str | None:
        with suppress(ConnectionError):
            while b"\n" not in self._heard and (more := await asyncio.get_running_loop().sock_recv(self._socket, 4096)):
                self._heard += more
        line, newline, self._heard = self._heard.partition(b"\n")
        return line.decode(errors="replace") if line or newline else None

    def hang_up(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def dismiss(self) -> None:
        self._socket.close()
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    async def finish(self) -> None:
        self.hang_up()
        if self.process.poll() is None:
            try:
                await until_ended(self.process.pid)
            except OSError:  # Before Linux 5.3, and in some containers.
                await asyncio.to_thread(self.process.wait)
            self.process.wait()
        while self._socket.fileno() >= 0 and await self.next_line() is not None:
            pass
        self._socket.close()


class Launcher(Companion):
    first = 0
    """The job's first process, once there is one, even if it then failed to start."""

    @classmethod
    def afresh(cls, orders: Orders) -> Self:
        inherited = orders.inherited()
        python_needs = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONPATH") if name in os.environ}
        if orders.errand:
            return cls.spawn(module_command(orders.errand), inherited, python_needs)
        if is_bundled():
            return cls.spawn([str(Path(sys.executable).with_name("idlepool-launcher"))], inherited, {})
        return cls.spawn([sys.executable, "-ISc", _BOOTSTRAP, str(Path(__file__).parent)], inherited, python_needs)

    async def next_line(self) -> str | None:
        line = await super().next_line()
        if line and line.startswith("forked "):  # Also when a start was cut short: the process must be reaped.
            self.first = int(line.split()[1])
        return line

    async def start_job(self, orders: Orders) -> None:
        await self.tell(orders.encode())
        complaint = "the launcher ended without a word"
        while (line := await self.next_line()) is not None:
            match line.split():
                case ["forked", _]:
                    pass
                case ["started"]:
                    return
                case _ if self.first:
                    raise _failure(line, orders)
                case _:
                    complaint = line  # The last line of a traceback is the one that matters.
        raise SandboxFailure(complaint)


class Insider(Launcher):
    """A launcher that was born in the sandbox. It is the job's first process, and is reaped as that."""

    def __init__(self, ours: socket.socket, process: _Child) -> None:
        super().__init__(ours, process)
        self.first = process.pid

    async def start_job(self, orders: Orders) -> None:
        orders.is_inside, complaint = True, None
        await self.tell(orders.encode())
        while (line := await self.next_line()) is not None:
            complaint = line
        if complaint is not None:
            raise _failure(complaint, orders)

    async def finish(self) -> None:
        self._socket.close()


async def until_ended(child: int) -> None:
    """It is left to be reaped."""
    if os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        return
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    pidfd = os.pidfd_open(child)
    loop.add_reader(pidfd, ended.set)
    try:
        await ended.wait()
    finally:
        loop.remove_reader(pidfd)
        os.close(pidfd)


def _failure(complaint: str, orders: Orders) -> Exception:
    match complaint.split():
        case ["unrunnable", number] if int(number) in _FAULTS_OF_THE_PROGRAM:
            return CannotExecute(int(number), os.strerror(int(number)), os.fsdecode(orders.argv[0]))
        case ["unrunnable", number]:
            return SandboxFailure(f"could not start the job's program: {os.strerror(int(number))}")
    return SandboxFailure(complaint)
