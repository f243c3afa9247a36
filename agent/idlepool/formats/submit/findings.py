"""What is wrong with a submit file that can still be turned into jobs."""

from collections.abc import Callable, Iterable

from idlepool.errors import UserError
from idlepool.formats.macros import Place, excerpt

_MOST_PER_LINE = 5


class Findings:
    """Warnings and refusals, in order. One line of the file makes only a few, however many jobs it makes."""

    def __init__(self, warnings: Iterable[str] = (), is_advertised: Callable[[str], bool] = lambda _: False) -> None:
        self.is_advertised = is_advertised
        self.warnings = list(dict.fromkeys(warnings))
        self.unsupported: list[UserError] = []
        self._warned: dict[Place, set[str]] = {}
        self._refused: set[Place] = set()
        self._writers: dict[tuple[str, str], int] = {}
        self._shared: dict[tuple[str, str], tuple[Place, str, bool]] = {}

    def warn(self, place: Place, cause: str, fix: str = "") -> None:
        causes = self._warned.setdefault(place, set())
        if cause not in causes and len(causes) < _MOST_PER_LINE:
            causes.add(cause)
            self.warnings.append(str(place.error(cause, fix)))

    def note(self, warning: str) -> None:
        """From a file that the submit file names, with its own place."""
        if warning not in self.warnings:
            self.warnings.append(warning)

    def count_writers(self, place: Place, stream: str, path: str, name: str, jobs: int, *, are_nodes: bool) -> None:
        writers = self._writers[stream, path] = self._writers.get((stream, path), 0) + jobs
        if writers > 1:
            self._shared.setdefault((stream, path), (place, name, are_nodes))

    def warn_of_shared_streams(self) -> None:
        """Once every queue statement's jobs are counted."""
        for (stream, path), (place, name, are_nodes) in self._shared.items():
            writers, counter = ("nodes", "Node") if are_nodes else ("jobs", "Process")
            count = self._writers[stream, path]
            cause = f"{count:,} {writers} write their {stream} to {excerpt(name)}, so only one is kept"
            self.warn(place, cause, f"Put $({counter}) in the name.")

    def refuse(self, place: Place, cause: str, fix: str = "") -> None:
        if place not in self._refused:
            self._refused.add(place)
            self.unsupported.append(place.error(cause, fix))
