"""A line of nodes for a limited number of seats: highest priority first, then in the DAG file's order."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from heapq import heappop, heappush


class Throttle:
    """A node whose group is full steps aside until one of that group leaves, so it is not looked at again and again."""

    def __init__(
        self,
        limit: int,
        group_limits: Mapping[str, int] | None = None,
        group_of: Callable[[int], str] = lambda node: "",
    ) -> None:
        self.limit, self._group_limits, self._group_of = limit, group_limits or {}, group_of
        self.seated: set[int] = set()
        self._waiting: set[int] = set()
        self._line: list[tuple[int, int]] = []
        self._aside: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        self._seated_of: Counter[str] = Counter()

    def join(self, node: int, priority: int) -> None:
        self._waiting.add(node)
        heappush(self._line, (-priority, node))

    def call_next(self) -> int | None:
        while self._line and len(self.seated) < self.limit:
            _, node = entry = heappop(self._line)
            if node not in self._waiting:
                continue
            if (group := self.full_group(node)) is None:
                self.seat(node)
                return node
            heappush(self._aside[group], entry)
        return None

    def full_group(self, node: int) -> str | None:
        group = self._group_of(node)
        return group if group in self._group_limits and self._seated_of[group] >= self._group_limits[group] else None

    def seat(self, node: int) -> None:
        self._waiting.discard(node)
        if node not in self.seated:
            self.seated.add(node)
            self._seated_of[self._group_of(node)] += 1

    def leave(self, node: int) -> None:
        self._waiting.discard(node)
        if node in self.seated:
            self.seated.remove(node)
            self._seated_of[group := self._group_of(node)] -= 1
            if self._aside.get(group):
                heappush(self._line, heappop(self._aside[group]))
