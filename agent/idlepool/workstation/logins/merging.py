"""One reading from those of all logins. No I/O: every time is given, on the steady clock.

A witness is a set of sensors inside one login: a personal agent's own, or a tray that reports to the system's agent.
Every graphical login that can get input needs one. Without it, or while it is silent, someone counts as present.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from idlepool.accounts import Account
from idlepool.workstation.logins.login import Login, Roll, Source
from idlepool.workstation.presence.reading import Reading, Watching

SOMEONE_IS_HERE = "Someone is using this machine."
"""Stands for any login's `sign`, which is for that account's eyes only."""

_UNLISTED = "This machine has neither logind nor utmp, so there is no telling who is logged in. Install one of them."
_MISSED_REPORTS = 2.5


@dataclass(eq=False)
class Witness:
    account: Account
    login: str
    """The id that it gives for its login. Some desktops tell their programs none, or that of an earlier login."""
    reading: Reading | None = None
    due: float = 0.0

    def logins(self, roll: Roll) -> list[Login]:
        """Those that it may be in."""
        theirs = roll.of(self.account)
        return [each for each in theirs if each.id == self.login] or [each for each in theirs if each.graphical]


class Attendance:
    def __init__(self, own: Witness | None) -> None:
        """`own` is the agent's place among the logins. The system's agent has none."""
        self.roll: Roll | None = None
        self.reporters: list[Witness] = []
        self._own = own
        self._reading: Reading | None = None
        self._patience = _patience(Watching())
        self._stirred_at = float("-inf")

    def sensed(self, reading: Reading) -> None:
        self._reading = reading
        if self._own:
            self._own.reading = reading

    def listed(self, roll: Roll, now: float) -> None:
        """It takes a person to log in, log out or switch at a screen."""
        if self.roll and _screens_in_use(self.roll).keys() != _screens_in_use(roll).keys():
            self._stirred_at = now
        self.roll = roll

    def heard(self, reporter: Witness, reading: Reading, now: float) -> None:
        reporter.reading, reporter.due = reading, now + self._patience

    def left(self, reporter: Witness, now: float) -> None:
        self.reporters.remove(reporter)
        if reporter.reading and not reporter.reading.fault:
            self._stirred_at = max(self._stirred_at, now - reporter.reading.console_idle)

    def asked_for(self, watching: Watching, now: float) -> None:
        before, self._patience = self._patience, _patience(watching)
        for reporter in self.reporters:
            if reporter.due >= now:
                reporter.due = min(reporter.due + max(0.0, self._patience - before), now + self._patience)

    def reading(self, now: float) -> Reading | None:
        """None until the agent's sensors and the list of logins have each been heard from."""
        base, roll = self._reading, self.roll
        if base is None or roll is None:
            return None
        witnesses = [*self.reporters, *filter(None, [self._own])]
        people = {login.account for login in roll.logins if not login.greeter}
        base = replace(base, logins=len(people if roll.is_complete else people | {each.account for each in witnesses}))
        if fault := base.fault or self._blind_spot(roll, witnesses, now):
            return replace(base, console_idle=0.0, keyboard_idle=0.0, fault=fault, sign="", locked=False)
        reported = [each.reading for each in self.reporters if each.reading and not _trouble(each, now)]
        idle = max(0.0, min(base.console_idle, now - self._stirred_at, *(each.console_idle for each in reported)))
        shared_sign = SOMEONE_IS_HERE if any(each.sign for each in (base, *reported)) else ""
        return replace(
            base,
            console_idle=idle,
            keyboard_idle=max(0.0, min(idle, base.keyboard_idle, *(each.keyboard_idle for each in reported))),
            sign=base.sign if self._own else shared_sign,
            locked=_all_locked(roll, witnesses),
        )

    def _blind_spot(self, roll: Roll, witnesses: Collection[Witness], now: float) -> str:
        if roll.fault or (roll.source is Source.NONE and not self._own):
            return roll.fault or _UNLISTED
        for reporter in self.reporters:
            if (trouble := _trouble(reporter, now)) and _may_get_input(reporter, roll):
                name = next((login.name for login in roll.of(reporter.account)), "someone")
                return f"The login of {name} counts as in use. {trouble}"
        for login in _screens_in_use(roll).values():
            if not _is_witnessed(login, roll, witnesses):
                remedy = (
                    "Only a system install can watch several logins." if self._own else "Run `idlepool tray` in it."
                )
                return f"The login of {login.name} counts as in use, since nothing watches its screen. {remedy}"
        return ""


def _patience(watching: Watching) -> float:
    return _MISSED_REPORTS * (1.0 if watching.jobs_running else max(1.0, watching.report_seconds))


def _trouble(reporter: Witness, now: float) -> str:
    if reporter.reading is None or now > reporter.due:
        return "Its `idlepool tray` is silent. If this lasts, restart that."
    return reporter.reading.fault


def _screens_in_use(roll: Roll) -> dict[str, Login]:
    return {each.key: each for each in roll.logins if each.graphical and each.gets_input and not each.greeter}


def _may_get_input(witness: Witness, roll: Roll) -> bool:
    return not roll.is_complete or any(login.gets_input for login in witness.logins(roll))


def _is_witnessed(login: Login, roll: Roll, witnesses: Collection[Witness]) -> bool:
    """Witnesses that might be in any of an account's logins vouch for one only if there are enough for all."""
    places = [witness.logins(roll) for witness in witnesses if witness.account == login.account]
    unvouched = [each for each in roll.of(login.account) if each.graphical and [each] not in places]
    return login not in unvouched or sum(len(place) > 1 for place in places) >= len(unvouched)


def _all_locked(roll: Roll, witnesses: Collection[Witness]) -> bool:
    def every(is_in: Callable[[Witness], bool]) -> list[bool]:
        return [bool(each.reading and each.reading.locked) for each in witnesses if is_in(each)]

    def is_locked(login: Login) -> bool:
        return login.greeter or login.locked or min(every(lambda each: login in each.logins(roll)), default=False)

    unlisted = every(lambda each: not roll.is_complete and not each.logins(roll))
    return min([*(is_locked(login) for login in roll.logins if login.gets_input), *unlisted], default=False)
