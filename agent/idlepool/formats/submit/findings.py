"""What is wrong with a submit file that can still be turned into jobs."""

from collections.abc import Iterable

from idlepool.errors import UserError
from idlepool.formats.macros import Place

_MOST_PER_LINE = 5


class Findings:
    """Warnings and refusals, in order. One line of the file makes only a few, however many jobs it makes."""

    def __init__(self, warnings: Iterable[str] = ()) -> None:
        self.warnings = list(dict.fromkeys(warnings))
        self.unsupported: list[UserError] = []
        self._warned: dict[Place, set[str]] = {}
        self._refused: set[Place] = set()

    def warn(self, place: Place, cause: str, fix: str = "") -> None:
        causes = self._warned.setdefault(place, set())
        if cause not in causes and len(causes) < _MOST_PER_LINE:
            causes.add(cause)
            self.warnings.append(str(place.error(cause, fix)))

    def refuse(self, place: Place, cause: str, fix: str = "") -> None:
        if place not in self._refused:
            self._refused.add(place)
            self.unsupported.append(place.error(cause, fix))
