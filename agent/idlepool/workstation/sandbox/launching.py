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
    """A process of ours in a session of its own, with one socket to us as its three streams."""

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
        while self._socket.fileno() >= 0 and await self.next_line() is not None:
            pass
        self._socket.close()
        if self.process.poll() is None:
            await asyncio.to_thread(self.process.wait)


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
                case ["unrunnable", number] if int(number) in _FAULTS_OF_THE_PROGRAM:
                    raise CannotExecute(int(number), os.strerror(int(number)), os.fsdecode(orders.argv[0]))
                case ["unrunnable", number]:
                    raise SandboxFailure(f"could not start the job's program: {os.strerror(int(number))}")
                case _ if self.first:
                    raise SandboxFailure(line)
                case _:
                    complaint = line  # The last line of a traceback is the one that matters.
        raise SandboxFailure(complaint)
