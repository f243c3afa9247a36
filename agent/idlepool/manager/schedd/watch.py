"""Whose periodic policy is due a look. A job that has none is never in here, and so costs nothing."""

from collections import OrderedDict
from collections.abc import Container

from idlepool.protocol.ids import JobId

_SECONDS_BETWEEN_LOOKS = 2
_Line = tuple[str, bool]


class Watch:
    """Lines take turns, two for each user, so that a million waiting jobs delay no running job and no other user."""

    def __init__(self) -> None:
        self._lines: OrderedDict[_Line, OrderedDict[JobId, float]] = OrderedDict()
        self._line_of: dict[JobId, _Line] = {}

    def add(self, job: JobId, owner: str, *, is_placed: bool) -> None:
        if self._line_of.get(job) != (line := (owner, is_placed)):
            self.discard(job)
            self._line_of[job] = line
            self._lines.setdefault(line, OrderedDict())[job] = 0
            self._lines[line].move_to_end(job, last=False)

    def discard(self, job: JobId) -> None:
        if line := self._line_of.pop(job, None):
            del self._lines[line][job]
            if not self._lines[line]:
                del self._lines[line]

    def take_due(self, now: float, but_of: Container[str] = ()) -> JobId | None:
        for _ in range(len(self._lines)):
            line, jobs = next(iter(self._lines.items()))
            self._lines.move_to_end(line)
            job, last_look = next(iter(jobs.items()))
            if line[0] not in but_of and abs(now - last_look) >= _SECONDS_BETWEEN_LOOKS:  # the clock may be set back
                jobs[job] = now
                jobs.move_to_end(job)
                return job
        return None
