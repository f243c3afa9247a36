"""Fair share: what each user has used, and whose turn it is.

Priorities are HTCondor's. Real priority is the cores in use, averaged with a half-life; times the user's factor it is
the effective priority, and shares go as its inverse. Cores come whole, though, and a share of 0.3 of one core can only
be had in turns. So nobody who has their share is served, and of the rest the one who has had least for their share.

Only the steady clock is read, and the time for which the manager is stopped does not count.
"""

from bisect import insort
from collections import Counter
from collections.abc import Collection, Iterator

import msgspec

from idlepool.manager.instructions import Keep
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.records import Job
from idlepool.protocol.ids import JobId

NICE_PREFIX = "nice-user."
_DEFAULT_HALF_LIFE = 86400.0
_LEAST_REAL = 0.5
_DEFAULT_FACTOR = 1e3
_NICE_FACTOR = 1e10
_SAVE_SECONDS = 60


class Account(msgspec.Struct):
    factor: float
    real: float = _LEAST_REAL
    core_seconds: float = 0
    lead: float = 0
    """Core-seconds times effective priority, beyond those of the waiting user who has had least."""

    @property
    def effective(self) -> float:
        return self.real * self.factor


def account_of(cluster: Cluster, job: Job) -> str:
    is_nice = job.differences.get("NiceUser", cluster.record.ad.get("NiceUser")) is True
    return NICE_PREFIX * is_nice + cluster.record.owner


class Accountant:
    def __init__(self, accounts: dict[str, Account], half_life: float | None, now: float) -> None:
        self.accounts = accounts
        self.half_life = half_life or _DEFAULT_HALF_LIFE
        self.cores: Counter[str] = Counter()
        self._charged: dict[JobId, tuple[str, int]] = {}
        self._last_turn: Counter[str] = Counter()
        self._turns = 0
        self._as_of = self._saved_at = now
        self._ahead: dict[str, float] = {}
        """The accounts that have been brought up to a later time than the rest."""
        self._drifted: set[str] = set()
        self._unsaved: set[str] = set()

    def account(self, name: str) -> Account:
        if name not in self.accounts:
            self.accounts[name] = Account(_NICE_FACTOR if name.startswith(NICE_PREFIX) else _DEFAULT_FACTOR)
        return self.accounts[name]

    def advance(self, now: float) -> None:
        if now == self._as_of:
            return
        for name in self.accounts:
            self._advance_one(name, now)
        self._as_of, self._ahead = now, {}
        if now - self._saved_at >= min(_SAVE_SECONDS, self.half_life / 100):
            self._unsaved |= self._drifted
            self._drifted, self._saved_at = set(), now

    def charge(self, job: JobId, name: str, cores: int, now: float) -> None:
        self.account(name)
        self._advance_one(name, now)
        self._charged[job] = name, cores
        self.cores[name] += cores
        self._turns += 1
        self._last_turn[name] = self._turns

    def is_charging(self, job: JobId) -> bool:
        return job in self._charged

    def discharge(self, job: JobId, now: float) -> None:
        name, cores = self._charged.pop(job)
        self._advance_one(name, now)
        self.cores[name] -= cores
        self._unsaved.add(name)

    def shares(self, names: Collection[str]) -> dict[str, float]:
        weights = {name: 1 / self.account(name).effective for name in names}
        total = sum(weights.values())
        return {name: weight / total for name, weight in weights.items()}

    def turns(self, names: Collection[str]) -> dict[str, tuple[bool, float, int]]:
        """Among these users the next core goes to the one with the lowest value."""
        divided = sum(self.cores[name] for name in names) + 1
        shares = self.shares(names).items()
        return {name: (self.cores[name] >= share * divided, *self.standing(name)) for name, share in shares}

    def standing(self, name: str) -> tuple[float, int]:
        account = self.accounts[name]
        # Looking a second ahead settles a tie in favour of the larger share.
        return account.lead + (self.cores[name] + 1) * account.effective, self._last_turn[name]

    def level(self, waiting: Collection[str]) -> None:
        """Whoever is not waiting for a core saves up no turns for later."""
        least = min((self.account(name).lead for name in waiting), default=float("inf"))
        if least:
            for account in self.accounts.values():
                account.lead = max(account.lead - least, 0)

    def set_factor(self, name: str, factor: float) -> None:
        self.account(name).factor = factor
        self._start_afresh()

    def reset_usage(self, name: str) -> None:
        self.accounts[name] = Account(self.account(name).factor)
        self._start_afresh()

    def close(self, user: str) -> None:
        for name in (user, NICE_PREFIX + user):
            if self.accounts.pop(name, None):
                self._unsaved.add(name)

    def take_writes(self) -> Iterator[Keep]:
        names, self._unsaved = self._unsaved, set()
        return (Keep("account", name, self.accounts.get(name)) for name in sorted(names))

    def _advance_one(self, name: str, now: float) -> None:
        seconds, self._ahead[name] = now - self._ahead.get(name, self._as_of), now
        account, cores = self.accounts.get(name), self.cores[name]
        if account and seconds > 0 and (cores or account.real > _LEAST_REAL):
            kept = 0.5 ** (seconds / self.half_life)
            account.lead += cores * seconds * account.effective
            account.core_seconds += cores * seconds
            account.real = max(kept * account.real + (1 - kept) * cores, _LEAST_REAL)
            self._drifted.add(name)

    def _start_afresh(self) -> None:
        """Turns that were owed under the old priorities are void."""
        self.level(())
        self._unsaved.update(self.accounts)


class Rota:
    """The order of `turns` at one instant, kept up as users are served or drop out one by one."""

    def __init__(self, accountant: Accountant, names: Collection[str]) -> None:
        self._accountant = accountant
        self._weights = {name: 1 / accountant.account(name).effective for name in names}
        self._cores = {name: accountant.cores[name] for name in names}
        self._order = sorted((accountant.standing(name), name) for name in names)

    def next_up(self) -> list[str]:
        """Those with the lowest turn. Their shares add up to one more core than they have, so somebody has too few."""
        divided, found, best = sum(self._cores.values()) + 1, list[str](), None
        total = sum(self._weights.values())
        for standing, name in self._order:
            if found and standing != best:
                break
            if self._cores[name] < self._weights[name] / total * divided:
                best = standing
                found.append(name)
        return found

    def note_served(self, name: str) -> None:
        self._unlist(name)
        self._cores[name] = self._accountant.cores[name]
        insort(self._order, (self._accountant.standing(name), name))

    def drop(self, name: str) -> None:
        self._unlist(name)
        del self._cores[name], self._weights[name]

    def _unlist(self, name: str) -> None:
        del self._order[next(at for at, (_, each) in enumerate(self._order) if each == name)]
