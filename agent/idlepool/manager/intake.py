"""Lets in only so much of what agents say in each turn of the event loop, so that a burst holds up nobody else."""

import asyncio
from collections import deque

BYTES_A_TURN = 48 << 10
"""Some 200 reports. What a message costs to handle goes roughly with its length."""


class Intake:
    """First come, first served. An agent has one message waiting at most, so none can crowd out the rest."""

    def __init__(self) -> None:
        self._taken = 0
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()
        self._is_renewal_due = False

    async def make_way_for(self, size: int) -> None:
        self._renew_soon()
        if self._waiting or self._taken >= BYTES_A_TURN:
            self._waiting.append((size, turn := asyncio.Future[None]()))
            await turn
        else:
            self._taken += size

    def _renew_soon(self) -> None:
        if not self._is_renewal_due:
            self._is_renewal_due = True
            asyncio.get_running_loop().call_soon(self._renew)

    def _renew(self) -> None:
        self._taken, self._is_renewal_due = 0, False
        while self._waiting and self._taken < BYTES_A_TURN:
            size, turn = self._waiting.popleft()
            if not turn.cancelled():
                self._taken += size
                turn.set_result(None)
        if self._taken:
            self._renew_soon()
