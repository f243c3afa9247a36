"""The owner's weekly pattern, and from it how long the machine should stay free.

For each half hour of the week it counts how often the machine was free, and how often that ended there. The chance of
staying free is the product of the chances of getting through each half hour ahead. Nothing here leaves the machine but
the one rounded number.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from idlepool.clock import Instant

_PERIOD_SECONDS = 1800
_DAY = 48
_WEEK = 7 * _DAY
_KEPT = 0.85
"""Of what was known of a half hour, each time that it is seen again. A changed habit wins in about a month."""
_CONFIDENCE = 0.8
_UNSEEN_RISK, _UNSEEN_WEIGHT = 0.5, 0.05
"""A time of day at which the machine has never been free is taken to be its owner's."""
_LIKE_DAYS_WEIGHT = 3
_LONGEST_GAP_SECONDS = 300
"""After a longer silence the machine must have been asleep."""
_STEPS = tuple(int(hours * 3600) for hours in (0, 0.5, 1, 2, 3, 4, 6, 8, 10, 12, 16, 24, 48))

_Counts = Annotated[list[Annotated[float, Meta(ge=0, le=10)]], Meta(min_length=_WEEK, max_length=_WEEK)]


class Pattern(Struct):
    """The counts begin on Monday at midnight, local time."""

    version: Literal[1]
    since: float
    free: _Counts = field(default_factory=lambda: [0.0] * _WEEK)
    ended: _Counts = field(default_factory=lambda: [0.0] * _WEEK)

    def count(self, period: int, *, ended: bool) -> None:
        index = period % _WEEK
        self.free[index] = round(self.free[index] * _KEPT + 1, 3)
        self.ended[index] = round(self.ended[index] * _KEPT + ended, 3)

    def risk(self, period: int) -> float:
        """A few weeks say little of one half hour, so the same time on the other weekdays or weekend day helps."""
        index = period % _WEEK
        days = slice(index % _DAY, 5 * _DAY, _DAY) if index < 5 * _DAY else slice(5 * _DAY + index % _DAY, None, _DAY)
        usual = (sum(self.ended[days]) + _UNSEEN_RISK * _UNSEEN_WEIGHT) / (sum(self.free[days]) + _UNSEEN_WEIGHT)
        return (self.ended[index] + usual * _LIKE_DAYS_WEIGHT) / (self.free[index] + _LIKE_DAYS_WEIGHT)


class Habits:
    def __init__(self, pattern: Pattern | None, now: Instant) -> None:
        self._pattern = pattern or Pattern(1, now.wall)
        self._pattern.since = min(self._pattern.since, now.wall)
        self._period, self._seen_at = _period_of(now), now.steady
        self._is_free = self._was_free = self._has_ended = False
        self._forecast: tuple[int, int | None] | None = None

    def observe(self, now: Instant, *, free: bool) -> bool:
        """Whether the pattern has changed, which it does at most once in each half hour."""
        if now.steady - self._seen_at > _LONGEST_GAP_SECONDS:
            self._note(free=False)
        self._seen_at, period, learnt = now.steady, _period_of(now), False
        if period != self._period:
            if learnt := self._was_free:
                self._pattern.count(self._period, ended=self._has_ended)
            self._period, self._was_free, self._has_ended = period, self._is_free, False
        self._note(free=free)
        return learnt

    def expected_free_seconds(self, now: Instant) -> int | None:
        """If it is free now, it stays so for this long four times in five. None during the first week."""
        period = _period_of(now)
        if self._forecast is None or self._forecast[0] != period:
            has_seen_a_week = now.wall - self._pattern.since >= _WEEK * _PERIOD_SECONDS
            self._forecast = period, self._look_ahead(period) if has_seen_a_week else None
        return self._forecast[1]

    def if_switched_off(self) -> Pattern:
        """The copy to store, since it is read again only if the agent has stopped."""
        pattern = Pattern(1, self._pattern.since, [*self._pattern.free], [*self._pattern.ended])
        if self._was_free:
            pattern.count(self._period, ended=True)
        return pattern

    def _note(self, *, free: bool) -> None:
        self._has_ended |= self._is_free and not free
        self._was_free |= free
        self._is_free = free

    def _look_ahead(self, period: int) -> int:
        # The half hour under way adds its risk but no time, so that the answer holds until its end.
        chance, seconds = 1 - self._pattern.risk(period), 0
        while seconds < _STEPS[-1]:
            period += 1
            chance *= 1 - self._pattern.risk(period)
            if chance < _CONFIDENCE:
                break
            seconds += _PERIOD_SECONDS
        return max(step for step in _STEPS if step <= seconds)


def _period_of(now: Instant) -> int:
    return int(now.wall + now.utc_offset) // _PERIOD_SECONDS + 3 * _DAY  # 1 January 1970 was a Thursday.
