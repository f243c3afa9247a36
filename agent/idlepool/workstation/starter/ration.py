"""Keeps a job that checkpoints in a tight loop from spinning the workstation or the manager."""

_AT_A_STRETCH = 10


class Ration:
    """A few turns may come at once. After those, one in so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._paid_up_at = float("-inf")

    def seconds_until_turn(self, now: float) -> float:
        """Takes that turn."""
        self._paid_up_at = max(self._paid_up_at, now) + self._seconds
        return max(self._paid_up_at - now - _AT_A_STRETCH * self._seconds, 0)
