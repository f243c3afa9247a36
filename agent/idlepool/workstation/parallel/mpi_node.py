"""The nodes of an MPI job. The agent only carries lines between their scripts: all that runs, runs in a sandbox."""

import asyncio
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import PurePath

assert sys.platform == "linux"

from idlepool.protocol.channel import Gang
from idlepool.workstation.parallel import scripts
from idlepool.workstation.parallel.addresses import interface_with
from idlepool.workstation.parallel.meeting import Guest, Host
from idlepool.workstation.parallel.node import Node
from idlepool.workstation.parallel.pipes import Pipes
from idlepool.workstation.sandbox.interface import Launch, Peers
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.starter.transfers import CalledOff, in_background

_GREETING_SECONDS = 60
_SECONDS_BETWEEN_NEWS = 0.02
_MOST_COMMANDS_BYTES = 16 << 20
"""Some 50,000 starts of a node's ranks. The agent keeps them all."""
_LAUNCHERS = ("mpiexec", "mpirun")


class _MpiNode(Node, ABC):
    def __init__(self, order: Stage, gang: Gang, manager: str) -> None:
        super().__init__(order, gang, manager)
        self._interface = ""
        self._pipes: Pipes | None = None
        self._called_off = asyncio.Event()

    async def gather(self) -> None:
        await super().gather()
        own = self._addresses[self._gang.node]
        self._interface = await in_background(lambda: interface_with(own))
        if not self._interface or ":" in own:
            raise OSError(f"MPI needs an IPv4 address of this machine, and {own} is none: see ParallelAddress")

    def apply_to(self, launch: Launch) -> Launch:
        node, ports = self._gang.node, self._order.mpi_ports
        folder = launch.temporary / scripts.FOLDER_NAME
        (folder / "bin").mkdir(parents=True)
        for name, text in scripts.files(node, scripts.for_ranks(node, self._interface, ports)).items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        self._pipes = Pipes(folder)
        argv = list(launch.argv)
        if self._order.offer.ad["MpiStart"] == "program":
            argv.insert(0, "mpiexec")
        elif not self._order.offer.inputs.executable and PurePath(argv[0]).name in _LAUNCHERS:
            argv[0] = "mpiexec"
        hosts = {f"{scripts.HOST_PREFIX}{each}": address for each, address in enumerate(self._addresses)}
        return replace(
            launch,
            argv=["/bin/sh", f"{scripts.FOLDER}/start", *argv],
            environment={**launch.environment, **scripts.FOR_ALL_NODES, **scripts.for_mpiexec(ports)}
            | self._numbering(),
            cpus=1,  # Each core has a rank, so libraries must not start a thread for each as well.
            peers=Peers(f"{scripts.HOST_PREFIX}{node}", hosts, self._interface),
        )

    @asynccontextmanager
    async def accompanying(self, told_to_leave: asyncio.Event) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            carriers = group.create_task(self._carry_in()), group.create_task(self._carry_out())
            yield
            for carrier in carriers:
                carrier.cancel()
        await self._part(told_to_leave)

    def call_off(self) -> None:
        self._called_off.set()

    def close(self) -> None:
        pipes, self._pipes = self._pipes, None
        if pipes:
            pipes.close()

    @abstractmethod
    async def _carry_in(self) -> None: ...

    @abstractmethod
    async def _hear(self, line: bytes) -> None: ...

    @abstractmethod
    async def _part(self, told_to_leave: asyncio.Event) -> None: ...

    async def _carry_out(self) -> None:
        assert self._pipes
        async for line in self._pipes.lines():
            await self._hear(line)

    def _say(self, line: bytes) -> None:
        if self._pipes:
            self._pipes.say(line)


class FirstNode(_MpiNode):
    """It starts mpiexec only once every node runs, so nothing of the MPI's waits, or listens, while one stages."""

    def __init__(self, order: Stage, gang: Gang, manager: str) -> None:
        super().__init__(order, gang, manager)
        self._host = Host(gang, self._note_ready, lambda news: self._say(b"ended " + news), self._note_gone)
        self._size = len(gang.addresses)
        self._cpus: dict[int, int] = {}
        self._gone: list[int] = []
        self._has_ended = False
        self._posted_bytes = 0
        self._changed = asyncio.Event()

    async def gather(self) -> None:
        await super().gather()
        try:
            await self._host.open(self._addresses[0])
        except OSError as failure:
            cause = os.strerror(failure.errno or 0)
            raise OSError(f"cannot listen for the job's other nodes on port {self._gang.port} ({cause})") from None

    async def _carry_in(self) -> None:
        self._note_ready(0, self._order.offer.claim.cpus)
        while len(self._cpus.keys() | self._gone) < self._size:
            await self._next_change()
        hosts = (f"{scripts.HOST_PREFIX}{node}:{self._cpus.get(node, 1)}" for node in range(self._size))
        self._say(" ".join(("ready", *hosts)).encode())
        while not (self._has_ended or self._gone):
            await self._next_change()
        if not self._has_ended:
            self._say(b"lost %d" % self._gone[0])
            return
        # The manager stops a node that outlives node 0, and its outputs would be lost.
        while len(self._gone) < self._size - 1:
            await self._next_change()
        self._say(b"done")

    def close(self) -> None:
        super().close()
        self._host.close()

    async def _part(self, told_to_leave: asyncio.Event) -> None:
        self._host.close()

    async def _next_change(self) -> None:
        await self._changed.wait()
        self._changed.clear()

    def _note_ready(self, node: int, cpus: int) -> None:
        self._cpus[node] = cpus
        self._changed.set()

    def _note_gone(self, node: int) -> None:
        if node not in self._gone:
            self._gone.append(node)
            self._changed.set()

    async def _hear(self, line: bytes) -> None:
        node, _, command = line.partition(b" ")
        if self._has_ended:
            return
        if line == b"end" or self._posted_bytes > _MOST_COMMANDS_BYTES:
            self._has_ended = True
            self._changed.set()
            for each in range(1, self._size):
                self._host.post(each, b"end")
        elif node.isdigit() and 0 < int(node) < self._size:
            self._posted_bytes += sys.getsizeof(command)
            self._host.post(int(node), command)


class OtherNode(_MpiNode):
    _guest: Guest

    async def gather(self) -> None:
        """Node 0 listens before it fetches anything, so silence means a firewall and not a slow start."""
        await super().gather()
        self._guest = Guest(self._gang, self._addresses[0], self._order.offer.claim.cpus)
        greeted = await _completes(self._guest.greet(), self._called_off, _GREETING_SECONDS)
        if self._called_off.is_set():
            raise CalledOff
        if not greeted:
            place, cause = f"{self._addresses[0]}, port {self._gang.port}", self._guest.obstacle
            raise OSError(f"cannot reach node 0 at {place} ({cause}). A firewall must let its ParallelPorts through")

    async def _hear(self, line: bytes) -> None:
        await self._guest.tell(line)
        await asyncio.sleep(_SECONDS_BETWEEN_NEWS)

    async def _carry_in(self) -> None:
        while (command := await self._guest.next_command()) != b"end":
            self._say(command)
        self._say(command)

    async def _part(self, told_to_leave: asyncio.Event) -> None:
        """Of a node that is sent away, the manager tells the others."""
        if not told_to_leave.is_set():
            await _completes(self._guest.take_leave(), told_to_leave)


async def _completes(work: Coroutine[None, None, None], unless: asyncio.Event, seconds: float | None = None) -> bool:
    tasks = asyncio.create_task(work), asyncio.create_task(unless.wait())
    done, pending = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    return tasks[0] in done
