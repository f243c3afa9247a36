"""What matching may cost: for one job against the whole pool, and for one user in one pass.

Effort is counted in the steps of the expression language, of which a million take about a third of a second.
"""

from collections import Counter
from collections.abc import Iterator

from idlepool.classad.metering import Meter
from idlepool.manager.schedd.records import Cluster
from idlepool.manager.schedd.waiting import Group, WaitingJobs

MOST_STEPS_OF_A_LOOK = 3_000_000
STEPS_OF_A_PASS = 500_000
STEPS_OF_A_TRIAL = 150
"""What it takes to try a job against a machine, apart from their expressions."""
_FREE_TRIALS = 60_000
_USUAL_STEPS_OF_A_TRIAL = 3 * STEPS_OF_A_TRIAL
_STEPS_TO_LINE_UP = 10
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
        self._lined_up: dict[str, int] = {}
        self._in_vain: dict[str, set[Group]] = {}
        self._rests_until: dict[str, float] = {}

    def begin_pass(self, now: float) -> None:
        self._now = now
        self._rests_until = {owner: until for owner, until in self._rests_until.items() if until > now}

    def end_pass(self) -> None:
        for owner in self._spent.keys() | self._lined_up.keys():
            groups = self._lined_up.get(owner, 0)
            if (steps := self._spent[owner] + groups * _STEPS_TO_LINE_UP) > STEPS_OF_A_PASS:
                rest = steps / STEPS_PER_SECOND
                self._rests_until[owner] = self._now + rest
                for group in (tried := self._in_vain.get(owner, ())):
                    # A rest ends at a tick, so up to a second late.
                    group.rests_until = self._now + (rest + 1) * groups / len(tried)
        self._spent, self._lined_up, self._in_vain = Counter(), {}, {}

    def has_rest_ended(self, now: float) -> bool:
        return any(until <= now for until in self._rests_until.values())

    def allows(self, owner: str) -> bool:
        return owner not in self._rests_until and self._spent[owner] <= STEPS_OF_A_PASS

    def charge(self, cluster: Cluster, steps: int, in_vain: Group | None = None) -> None:
        self._spent[cluster.record.owner] += steps
        if in_vain:
            self._in_vain.setdefault(cluster.record.owner, set()).add(in_vain)

    def due(self, waiting: WaitingJobs) -> Iterator[Group]:
        for owner, groups in waiting.by_owner():
            if self.allows(owner):
                self._lined_up[owner] = len(groups)
                yield from (group for group in groups.values() if group.rests_until <= self._now)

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
