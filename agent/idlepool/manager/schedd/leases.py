"""One lease per agent covers all its attempts. They are requeued only once it has surely run out."""

from collections.abc import Iterable

_STALL_SECONDS = 30
MOST_EXPIRED_AT_ONCE = 100
"""A whole network may fall silent together, and nobody is served while its jobs are requeued."""


class Leases:
    def __init__(self, seconds: float, holders: Iterable[str], now: float, *, earlier_seconds: float) -> None:
        self.seconds = seconds
        # Agents may still be counting on a longer lease from before a restart.
        self._ends = dict.fromkeys(holders, now + max(seconds, earlier_seconds))
        self._last_check = now

    def renew(self, machine: str, now: float) -> None:
        self._ends[machine] = max(self._ends.get(machine, 0), now + self.seconds)

    def take_expired(self, now: float) -> list[str]:
        if now - self._last_check > min(_STALL_SECONDS, self.seconds / 2):
            # It was the manager that slept. The agents' silence is not their fault.
            for machine in self._ends:
                self.renew(machine, now)
        self._last_check = now
        expired = [machine for machine, end in self._ends.items() if end <= now][:MOST_EXPIRED_AT_ONCE]
        for machine in expired:
            del self._ends[machine]
        return expired
