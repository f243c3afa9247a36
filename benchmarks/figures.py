"""A measured figure, and the most or the least that it should be."""

from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    target: float | None = None
    least: float | None = None

    @property
    def is_met(self) -> bool:
        return (self.target is None or self.value <= self.target) and (self.least is None or self.value >= self.least)

    def __str__(self) -> str:
        target = self.least if self.target is None else self.target
        verdict = "" if target is None else f"target {target:g}{'' if self.is_met else ': MISSED'}"
        return f"{self.name:<66}{self.value:>9.3g} {self.unit:<10}{verdict}".rstrip()
