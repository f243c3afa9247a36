"""What is wrong with a submit file that can still be turned into jobs."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable

from idlepool.errors import UserError
from idlepool.formats.macros import Place
from idlepool.text import excerpt

_MOST_PER_LINE = 5


class Findings:
    """Warnings and refusals, in order. One line of the file makes only a few, however many jobs it makes."""

    def __init__(self, warnings: Iterable[str] = (), is_advertised: Callable[[str], bool] = lambda _: False) -> None:
        self.is_advertised = is_advertised
        self.warnings = list(dict.fromkeys(warnings))
        self.unsupported: list[UserError] = []
        self._warned: dict[Place, set[str]] = {}
        self._refused: set[Place] = set()
        self._writers: defaultdict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        """By stream and folder, and then by name."""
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
        folder, tail = os.path.split(path)
        writers = self._writers[stream, folder]
        writers[tail] = writers.get(tail, 0) + jobs
        if writers[tail] > 1:
            self._shared.setdefault((stream, path), (place, name, are_nodes))

    def count_sole_writers(self, stream: str, folder: str, names: list[str]) -> bool:
        """Counts one job for each of these files, or none at all if that would give any file two."""
        writers, added = self._writers[stream, folder], dict.fromkeys(names, 1)
        if are_sole := len(added) == len(names) and added.keys().isdisjoint(writers.keys()):
            writers |= added
        return are_sole

    def warn_of_shared_streams(self) -> None:
        """Once every queue statement's jobs are counted."""
        for (stream, path), (place, name, are_nodes) in self._shared.items():
            writers, counter = ("nodes", "Node") if are_nodes else ("jobs", "Process")
            count = self._writers[stream, os.path.dirname(path)][os.path.basename(path)]
            cause = f"{count:,} {writers} write their {stream} to {excerpt(name)}, so only one is kept"
            self.warn(place, cause, f"Put $({counter}) in the name.")

    def refuse(self, place: Place, cause: str, fix: str = "") -> None:
        if place not in self._refused:
            self._refused.add(place)
            self.unsupported.append(place.error(cause, fix))
