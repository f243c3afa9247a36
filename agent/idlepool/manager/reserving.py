"""Room that is kept as it comes free, for a job that needs much at once and would lose every race to small ones.

Nothing is owned. Each pass of matching starts with no room kept, and the first such job to be reached in its
fair-share turn keeps what it needs from those that come after it. So two of them never hold a half each.
"""

from dataclasses import dataclass

from idlepool.manager.collector import Machine
from idlepool.manager.fit import Match, free
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.seating import demands
from idlepool.protocol.resources import Resources

_FIRST_PATIENCE_SECONDS = 900
_MOST_PATIENCE_SECONDS = 8 * 3600


@dataclass(slots=True)
class _Effort:
    """Of one cluster. It keeps room only while more keeps coming, then lets others have it for as long again."""

    patience: float = _FIRST_PATIENCE_SECONDS
    most_cores: int = 0
    seconds_in_vain: float = 0
    rests_until: float = 0
    machines: frozenset[str] = frozenset()


class Reservations:
    def __init__(self) -> None:
        self.holder: int | None = None
        """The cluster for which room is being kept."""
        self.matches: list[Match] = []
        """Where its job or its nodes are to go."""
        self._machines: list[Machine] = []
        self._efforts: dict[int, _Effort] = {}
        self._since = 0.0

    def begin_pass(self, queue: JobQueue, now: float) -> None:
        if self.holder is not None and (effort := self._efforts.get(self.holder)):
            effort.seconds_in_vain += now - self._since
            if effort.seconds_in_vain >= effort.patience:
                longer = min(2 * effort.patience, _MOST_PATIENCE_SECONDS)
                self._efforts[self.holder] = _Effort(longer, rests_until=now + effort.patience)
        for machine in self._machines:
            machine.reserved = None
        self.holder, self.matches, self._machines, self._since = None, [], [], now
        self._efforts = {cluster: each for cluster, each in self._efforts.items() if cluster in queue.clusters}

    def rest_left(self, cluster: int, now: float) -> float:
        return max(self._efforts[cluster].rests_until - now, 0) if cluster in self._efforts else 0

    def is_open_to(self, cluster: int, now: float) -> bool:
        return self.holder is None and not self.rest_left(cluster, now)

    def keep(self, queue: JobQueue, matches: list[Match]) -> None:
        wanted, machines = demands(matches), {machine.id: machine for _, machine, _ in matches}
        kept = {
            name: Resources(*(max(min(pair), 0) for pair in zip(wanted[name], free(queue, machine), strict=True)))
            for name, machine in machines.items()
        }
        if not (cores := sum(each.cpus for each in kept.values())):
            return
        self.holder, self.matches, self._machines = matches[0].job.id.cluster, matches, list(machines.values())
        for machine in self._machines:
            machine.reserved = kept[machine.id]
        effort = self._efforts.setdefault(self.holder, _Effort())
        effort.machines = frozenset(machines)
        if cores > effort.most_cores:
            effort.most_cores, effort.seconds_in_vain = cores, 0

    def note_start(self, match: Match) -> None:
        """A batch whose jobs start elsewhere may still be keeping room in vain."""
        cluster = match.job.id.cluster
        if (effort := self._efforts.get(cluster)) and match.machine.id in effort.machines:
            del self._efforts[cluster]
