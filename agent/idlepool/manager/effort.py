"""What matching may cost: for one job against the whole pool, and for one user in one pass.

Effort is counted in the steps of the expression language, of which a million take about a third of a second.
"""

import math
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice

from idlepool.classad.metering import Meter
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.waiting import Group, WaitingJobs

MOST_STEPS_OF_A_LOOK = 3_000_000
STEPS_OF_A_PASS = 500_000
STEPS_OF_A_TRIAL = 150
"""What it takes to try a job against a machine, apart from their expressions."""
_FREE_TRIALS = 60_000
_USUAL_STEPS_OF_A_TRIAL = 3 * STEPS_OF_A_TRIAL
_LONGEST_LINE = 5000
_HEAD_OF_A_LONG_LINE = 1000
_SECONDS_OF_A_LONG_LINE = 60
STEPS_PER_SECOND = 1_000_000
"""What one user may have of the manager's time, in the long run."""


class Look(Meter):
    """Pays for putting a job to the machines. A large pool, or a wordy owner's policy, does not count against it."""

    def __init__(self, most: int = MOST_STEPS_OF_A_LOOK) -> None:
        super().__init__(0, most)
        self.trials = 0
        self.has_met_a_costly_owner = False

    @property
    def unusual_steps(self) -> int:
        return max(self.steps - self.trials * _USUAL_STEPS_OF_A_TRIAL, 0)

    def note_trial(self, steps_of_policy: int) -> None:
        self.trials += 1
        self.steps += STEPS_OF_A_TRIAL
        if self.trials <= _FREE_TRIALS:
            self.most += STEPS_OF_A_TRIAL + steps_of_policy


class Bookmark:
    """How far a machine has got through each user's waiting groups."""

    def __init__(self) -> None:
        self.complete_through = 0
        self.by_owner: dict[str, int] = {}


class Rations:
    """A user who has had a pass's worth of effort rests for a time in proportion, so that the manager is mostly free.

    The groups that were tried in vain rest longer, until all that user's others have had their turn.
    """

    def __init__(self) -> None:
        self._now = 0.0
        self._spent: Counter[str] = Counter()
        self._turns: Counter[str] = Counter()
        self._lined_up: dict[str, int] = {}
        self._in_vain: dict[str, set[Group]] = {}
        self._rests_owed: dict[str, float] = {}
        self._rests_until: dict[str, float] = {}
        self._long_lines: dict[str, tuple[float, deque[Group]]] = {}

    def begin_pass(self, now: float) -> None:
        self._begin_rests(now)
        self._now = now
        self._rests_until = {owner: until for owner, until in self._rests_until.items() if until > now}

    def end_pass(self) -> None:
        for owner, steps in self._spent.items():
            groups, turns = self._lined_up.get(owner, 0), self._turns[owner]
            if steps > STEPS_OF_A_PASS or groups > _LONGEST_LINE:
                # Even a rest of no time asks for another pass, for the next part of a long line.
                rest = self._rests_owed[owner] = steps / STEPS_PER_SECOND if steps > STEPS_OF_A_PASS else 0
                # If it was the machines that ran out, no group need make way.
                if steps > STEPS_OF_A_PASS or turns >= _HEAD_OF_A_LONG_LINE:
                    for group in self._in_vain.get(owner, ()):
                        # A rest begins and ends at an event, so each up to a tick late.
                        group.rests_until = self._now + (rest + 2) * groups / turns
        self._spent, self._turns, self._lined_up, self._in_vain = Counter(), Counter(), {}, {}

    def has_rest_ended(self, now: float) -> bool:
        self._begin_rests(now)
        return any(until <= now for until in self._rests_until.values())

    def _begin_rests(self, now: float) -> None:
        """Not from the start of the pass, which on a busy machine may have outlasted the rest."""
        self._rests_until |= {owner: now + seconds for owner, seconds in self._rests_owed.items()}
        self._rests_owed = {}

    def allows(self, owner: str) -> bool:
        return owner not in self._rests_until and self._spent[owner] <= STEPS_OF_A_PASS

    def charge(self, cluster: Cluster, steps: int, in_vain: Group | None = None) -> None:
        self._spent[cluster.record.owner] += steps
        self._turns[cluster.record.owner] += 1
        if in_vain:
            self._in_vain.setdefault(cluster.record.owner, set()).add(in_vain)

    def due(self, waiting: WaitingJobs) -> Iterator[Group]:
        """Some may come twice."""
        self._long_lines = {
            owner: self._long_lines[owner] for owner, _ in waiting.by_owner() if owner in self._long_lines
        }
        for owner, groups in waiting.by_owner():
            if self.allows(owner):
                self._lined_up[owner] = len(groups)
                if len(groups) > _LONGEST_LINE:
                    yield from self._head_of_line(owner, groups)
                else:
                    self._long_lines.pop(owner, None)
                    yield from filter(self._is_due, groups.values())

    def _is_due(self, group: Group) -> bool:
        return bool(group.procs) and group.rests_until <= self._now

    def _head_of_line(self, owner: str, groups: dict[int, Group]) -> list[Group]:
        """With the newest, which the line may not have yet. To go through them all would take too long."""
        made_at, line = self._long_lines.get(owner, (-math.inf, deque()))
        if self._now - made_at >= (_SECONDS_OF_A_LONG_LINE if line else _SECONDS_OF_A_LONG_LINE / 10):
            made_at, line = self._now, deque(sorted(groups.values(), key=lambda group: -group.priority))
            self._long_lines[owner] = made_at, line
        head: list[Group] = []
        while line and len(head) < _HEAD_OF_A_LONG_LINE:
            if self._is_due(group := line.popleft()):
                head.append(group)
        line.extendleft(reversed(head))
        return [*head, *filter(self._is_due, islice(reversed(groups.values()), _HEAD_OF_A_LONG_LINE // 10))]

    def unseen(self, waiting: WaitingJobs, bookmark: Bookmark) -> Iterator[Group]:
        """Each user's newest first. Those that are left when a user's ration runs out are passed over."""
        if bookmark.complete_through == waiting.latest_serial:
            return
        is_complete = True
        for owner, groups in waiting.by_owner():
            seen = bookmark.by_owner.get(owner, 0)
            if not self.allows(owner):
                is_complete = False
                continue
            for group in reversed(groups.values()):
                if group.serial <= seen or not self.allows(owner):
                    break
                yield group
            bookmark.by_owner[owner] = waiting.latest_serial
        if is_complete:
            bookmark.complete_through = waiting.latest_serial
