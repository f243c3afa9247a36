"""Finding the next job to forward, with a bounded effort however many wait.

Each user's groups of like jobs are toured in turn. A search goes on from where the last one stopped, so every job is
looked at in the end, and one large batch that is not to go cannot hide a small one that is.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

from idlepool.manager.schedd.records import Job
from idlepool.manager.schedd.waiting import Group, WaitingJobs

STEPS_OF_A_SEARCH = 60_000
_JOBS_OF_A_VISIT = 64
_NUMBERS_OF_A_VISIT = 2048
_STEPS_TO_PASS_A_GROUP = 50

Judge = Callable[[Job], tuple[bool, int]]
"""Whether the job is to go, and the steps that it took to tell."""


class Search:
    def __init__(self, waiting: WaitingJobs) -> None:
        self._waiting = waiting
        self._tours: dict[str, Iterator[Job | None]] = {}
        self._reached: dict[str, dict[int, int]] = {}
        """By user and group: the job's number from which the next visit goes on."""
        self._last_turn: Counter[str] = Counter()
        self._turns = 0

    def next_job(self, forwarded: Counter[str], judge: Judge) -> Job | None:
        """Of the user with the fewest there who has one, and among equals the one who has waited longest for a turn."""
        groups_of = dict(self._waiting.by_owner())
        for gone in self._reached.keys() - groups_of.keys():
            del self._reached[gone]
            self._tours.pop(gone, None)
        for owner in sorted(groups_of, key=lambda owner: (forwarded[owner], self._last_turn[owner], owner)):
            if job := self._next_of(owner, groups_of[owner], judge, STEPS_OF_A_SEARCH // len(groups_of)):
                self._turns += 1
                self._last_turn[owner] = self._turns
                return job
        return None

    def _next_of(self, owner: str, groups: dict[int, Group], judge: Judge, steps: int) -> Job | None:
        # The rest of the tour that is under way, and then at most one more.
        for _ in range(1 + (owner in self._tours)):
            if owner not in self._tours:
                self._tours[owner] = self._tour(owner, groups)
            for job in self._tours[owner]:
                is_to_go, cost = judge(job) if job else (False, _STEPS_TO_PASS_A_GROUP)
                if is_to_go:
                    return job
                if (steps := steps - cost) <= 0:
                    return None
            del self._tours[owner]
        return None

    def _tour(self, owner: str, groups: dict[int, Group]) -> Iterator[Job | None]:
        """None stands for work that found nothing."""
        earlier = self._reached.get(owner, {})
        reached = self._reached[owner] = {serial: proc for serial, proc in earlier.items() if serial in groups}
        for group in list(groups.values()):
            yield None
            for proc in _to_visit(group, reached):
                if proc in group.procs:
                    yield group.cluster.jobs[proc]


def _to_visit(group: Group, reached: dict[int, int]) -> list[int]:
    if len(group.procs) <= _JOBS_OF_A_VISIT:
        return sorted(group.procs)
    start = reached.get(group.serial, 0)
    if not (first := group.first().id.proc) <= start < group.cluster.record.size:
        start = first
    numbers = range(start, start + _NUMBERS_OF_A_VISIT)
    found = list(islice(filter(group.procs.__contains__, numbers), _JOBS_OF_A_VISIT))
    reached[group.serial] = found[-1] + 1 if len(found) == _JOBS_OF_A_VISIT else numbers.stop
    return found
