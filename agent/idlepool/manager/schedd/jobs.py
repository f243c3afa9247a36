"""One cluster's jobs. Those of a sweep are made only when they are first asked for, since most only wait.

An unmade job is idle, has no facts, and has logged its submit and nothing else.
"""

from collections.abc import Iterable, Iterator, MutableMapping
from itertools import compress, count
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from idlepool.manager.schedd.records import Job
    from idlepool.manager.schedd.sweep import Sweep

_GONE, _MADE, _UNTOLD, _TOLD = range(4)
"""An unmade job is told once its submit is in its home's log."""
_IS_UNMADE = bytes(state in (_UNTOLD, _TOLD) for state in range(256))


class Jobs(MutableMapping[int, "Job"]):
    """In the order of their numbers. Once made, a job stays the same object."""

    __slots__ = ("_states", "_sweep", "_unmade", "made")

    def __init__(self) -> None:
        self.made: dict[int, Job] = {}
        self._sweep: Sweep | None = None
        self._states = bytearray()
        """By number. Empty unless the cluster is a sweep."""
        self._unmade = 0

    def take_sweep(self, sweep: "Sweep", size: int, procs: Iterable[int], *, is_told: bool) -> None:
        """Those of `procs` that it lacks are there from now on, unmade."""
        states, state = bytearray(size), _TOLD if is_told else _UNTOLD
        for proc in procs:
            states[proc] = state
        for proc in self.made:
            states[proc] = _MADE
        self._states, self._unmade = states, states.count(state)
        self._sweep = sweep if self._unmade else None

    def unmade(self) -> list[int]:
        return list(compress(count(), self._states.translate(_IS_UNMADE))) if self._unmade else []

    def stand_in(self) -> "Job | None":
        """A copy of the first unmade job, to stand for all of them."""
        if self._sweep is None:
            return None
        proc = self._states.translate(_IS_UNMADE).index(True)
        return self._sweep.job(proc, is_told=self._states[proc] == _TOLD)

    def in_brief(self) -> "list[Job]":
        """The made ones and the stand-in."""
        jobs = self.made | ({job.id.proc: job} if (job := self.stand_in()) else {})
        return [jobs[proc] for proc in sorted(jobs)]

    @property
    def unmade_names(self) -> list[str]:
        """No unmade job has any other attribute of its own."""
        return self._sweep.names if self._sweep else []

    def is_unmade(self, proc: int) -> bool:
        return 0 <= proc < len(self._states) and self._states[proc] >= _UNTOLD

    def set_told(self, proc: int, *, is_told: bool) -> bool:
        """Of an unmade job. Returns whether that is a change."""
        before, self._states[proc] = self._states[proc], _TOLD if is_told else _UNTOLD
        return before != self._states[proc]

    def get(self, proc: int, default: Any = None) -> Any:
        return self.made.get(proc) or (self._make(proc) if self.is_unmade(proc) else default)

    def __getitem__(self, proc: int) -> "Job":
        if job := self.made.get(proc):
            return job
        if not self.is_unmade(proc):
            raise KeyError(proc)
        return self._make(proc)

    def __contains__(self, proc: object) -> bool:
        return proc in self.made or (isinstance(proc, int) and self.is_unmade(proc))

    def __setitem__(self, proc: int, job: "Job") -> None:
        """Only before any sweep is taken."""
        self.made[proc] = job

    def __delitem__(self, proc: int) -> None:
        del self.made[proc]
        if self._states:
            self._states[proc] = _GONE

    def __iter__(self) -> Iterator[int]:
        return compress(count(), self._states) if self._states else iter(self.made)

    def __len__(self) -> int:
        return len(self.made) + self._unmade

    def _make(self, proc: int) -> "Job":
        assert self._sweep is not None
        job = self.made[proc] = self._sweep.job(proc, is_told=self._states[proc] == _TOLD)
        self._states[proc] = _MADE
        self._unmade -= 1
        if not self._unmade:
            self._sweep = None
        return job
