"""A measured figure, and the most or the least that it should be."""

from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    target: float | None = None
    least: float | None = None
    htcondor: float | None = None
    """The same figure of theirs, from the same run."""

    @property
    def is_met(self) -> bool:
        return (self.target is None or self.value <= self.target) and (self.least is None or self.value >= self.least)

    def __str__(self) -> str:
        target = self.least if self.target is None else self.target
        verdict = "" if target is None else f"target {target:g}{'' if self.is_met else ': MISSED'}"
        return f"{self.name:<66}{_short(self.value):>9} {self.unit:<10}{verdict:<21}{self._comparison()}".rstrip()

    def _comparison(self) -> str:
        if self.htcondor is None:
            return ""
        theirs = f"HTCondor {_short(self.htcondor):>6}"
        if min(self.value, self.htcondor) <= 0:
            return theirs
        lead = self.htcondor / self.value if self.least is None else self.value / self.htcondor
        return f"{theirs}, {'idlepool' if lead >= 1 else 'HTCondor'} ahead by {_short(max(lead, 1 / lead))} times"


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
