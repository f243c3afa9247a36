"""Counts failed logins by where they come from. Only failures are asked about, so a neighbour's cost nobody else."""

from collections import OrderedDict

from idlepool.manager.address_lists import Address

FREE_FAILURES = 10
SECONDS_PER_FAILURE = 6
_MOST_SOURCES = 10_000
_HOST_BITS = {4: 0, 6: 64}
"""One IPv6 machine can call from any address of its /64."""


class Throttle:
    def __init__(self) -> None:
        self._forgiven_at: OrderedDict[tuple[int, int], float] = OrderedDict()

    def __len__(self) -> int:
        return len(self._forgiven_at)

    def note_failure(self, address: Address, now: float) -> bool:
        """Whether it is one too many."""
        source = (address.version, int(address) >> _HOST_BITS[address.version])
        owed = max(self._forgiven_at.pop(source, now) - now, 0)
        is_too_many = owed > (FREE_FAILURES - 1) * SECONDS_PER_FAILURE
        self._forgiven_at[source] = now + owed + (0 if is_too_many else SECONDS_PER_FAILURE)
        if len(self._forgiven_at) > _MOST_SOURCES:
            self._forgiven_at.popitem(last=False)
        return is_too_many
