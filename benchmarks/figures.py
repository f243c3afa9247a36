"""A measured figure, and the most that it should be."""

from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    target: float | None = None

    @property
    def is_met(self) -> bool:
        return self.target is None or self.value <= self.target

    def __str__(self) -> str:
        verdict = "" if self.target is None else f"target {self.target:g}{'' if self.is_met else ': MISSED'}"
        return f"{self.name:<66}{self.value:>9.3g} {self.unit:<10}{verdict}".rstrip()
