"""A node of a parallel job that starts no MPI: it is told of the others, and then runs like any job."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from idlepool.protocol.channel import Gang
from idlepool.workstation.parallel.addresses import as_reached_from
from idlepool.workstation.sandbox.interface import Launch
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.starter.transfers import in_background


class Node:
    def __init__(self, order: Stage, gang: Gang, manager: str) -> None:
        self._order, self._gang, self._manager = order, gang, manager
        self._addresses = gang.addresses

    async def gather(self) -> None:
        """Before the inputs are fetched. Raises OSError if this machine cannot take part, and CalledOff."""
        self._addresses = await in_background(partial(as_reached_from, self._gang.node, self._addresses, self._manager))

    def apply_to(self, launch: Launch) -> Launch:
        """May wait for the disk."""
        return replace(launch, environment={**launch.environment, **self._variables()})

    @asynccontextmanager
    async def accompanying(self, told_to_leave: asyncio.Event) -> AsyncIterator[None]:
        """For as long as the job's processes run."""
        yield

    def call_off(self) -> None:
        """Cuts `gather` short."""

    def close(self) -> None:
        """Once no other method is under way."""

    def _variables(self) -> dict[str, str]:
        return {
            **self._numbering(),
            "IDLEPOOL_NODES": " ".join(self._addresses),
            "IDLEPOOL_PORT": str(self._gang.port),
            "IDLEPOOL_SECRET": self._gang.secret,
        }

    def _numbering(self) -> dict[str, str]:
        return {"_CONDOR_PROCNO": str(self._gang.node), "_CONDOR_NPROCS": str(len(self._addresses))}


def node_for(order: Stage, gang: Gang, manager: str) -> Node:
    if sys.platform == "linux" and order.offer.ad.get("MpiStart") in ("program", "script"):
        from idlepool.workstation.parallel.mpi_node import FirstNode, OtherNode

        return (OtherNode if gang.node else FirstNode)(order, gang, manager)
    return Node(order, gang, manager)
