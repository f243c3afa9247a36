"""What each account may ask of the system's agent, and what it is shown."""

import asyncio
import logging
import time
from contextlib import AbstractContextManager, suppress

import msgspec
from msgspec.structs import replace

from idlepool.accounts import SUPERUSER, SUPERUSER_NAME, Account, account_name, this_account
from idlepool.durable import write_file
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.text import rough_duration
from idlepool.workstation.control import messages
from idlepool.workstation.control.messages import MachineStatus, Request
from idlepool.workstation.control.server import Answerer, Hear, Instruct
from idlepool.workstation.logins.everyone import Everyone
from idlepool.workstation.logins.merging import SOMEONE_IS_HERE, Witness
from idlepool.workstation.logins.pauses import AccountPause, Pauses, combined, still_standing
from idlepool.workstation.pause import Pause, load_pause

_log = logging.getLogger(__name__)


class Reception:
    """Lives on the agent's loop."""

    def __init__(self, home: Home, everyone: Everyone) -> None:
        self._home, self._everyone = home, everyone
        self._file = home.agent_folder / "pauses.json"
        self._administrators = {SUPERUSER: SUPERUSER_NAME, this_account(): account_name(this_account())}
        try:
            self._pauses = dict(msgspec.json.decode(self._file.read_bytes(), type=list[tuple[Account, AccountPause]]))
        except (FileNotFoundError, msgspec.DecodeError):
            self._pauses = {SUPERUSER: AccountPause(SUPERUSER_NAME, pause.until)} if (pause := load_pause(home)) else {}

    def open(self, answer: Answerer) -> None:
        self._answer = answer
        loop = asyncio.get_running_loop()

        def logins_changed() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._end_lapsed_pauses)

        self._everyone.on_roll = logins_changed
        if self._pauses or load_pause(self._home):
            self._adopt(self._pauses)

    def answer(self, account: Account, request: Request) -> MachineStatus:
        self._end_lapsed_pauses()
        match request:
            case messages.Pause(seconds):
                return self._adopt({**self._pauses, account: self._pause_for(account, seconds)})
            case messages.Resume() if account in self._administrators:
                return self._adopt({})
            case messages.Resume():
                if self._pauses and account not in self._pauses:
                    fix = "Only they or an administrator can end that."
                    raise UserError(f"this machine is paused by {self._pausers()}", fix=fix)
                return self._adopt({other: pause for other, pause in self._pauses.items() if other != account})
            case messages.GetStatus() | messages.GetViews() | messages.Watch():
                pass
            case _ if account not in self._administrators:
                fix = "To take the machine back, pause it."
                raise UserError("only this machine's administrators can do that to its agent", fix=fix)
        return self._answer(request)

    def shown_to(self, account: Account, status: MachineStatus) -> MachineStatus:
        if sign := self._everyone.sign_of(account):
            status = replace(status, reason=status.reason.replace(SOMEONE_IS_HERE, sign))
        own = self._pauses.get(account)
        if status.paused and self._pauses and set(self._pauses) != {account}:
            left = "" if status.paused_until is None else f" for {rough_duration(status.paused_until - time.time())}"
            status = replace(status, reason=f"Paused by {self._pausers()}{left}.")
        if account in self._administrators:
            return status
        return replace(
            status,
            may_administer=False,
            paused=status.paused and own is not None,
            paused_until=own.until if own else None,
            guest_book="",
            views=tuple(view for view in status.views if view.job is None),  # A job's ad holds its environment.
        )

    def reporter(self, account: Account, login: str, instruct: Instruct) -> AbstractContextManager[Hear]:
        return self._everyone.reporter(Witness(account, login), instruct)

    def _pause_for(self, account: Account, seconds: float | None) -> AccountPause:
        until = Pause.lasting(seconds, time.time()).until
        if account in self._administrators:
            return AccountPause(self._administrators[account], until)
        roll = self._everyone.roll
        logins = roll.of(account)
        if not logins and roll.is_complete:
            raise UserError("only someone who is logged in here can pause this machine", fix="Log in, then try again.")
        return AccountPause(logins[0].name if logins else f"account {account}", until, frozenset(x.key for x in logins))

    def _pausers(self) -> str:
        return " and ".join(sorted(pause.name for pause in self._pauses.values()))

    def _end_lapsed_pauses(self) -> None:
        if (standing := still_standing(self._pauses, self._everyone.roll, time.time())) != self._pauses:
            self._adopt(standing)

    def _adopt(self, pauses: Pauses) -> MachineStatus:
        self._pauses = still_standing(pauses, self._everyone.roll, time.time())
        if pause := combined(self._pauses):
            status = self._answer(messages.Pause(None if pause.until is None else pause.until - time.time()))
        else:
            status = self._answer(messages.Resume())
        try:
            write_file(self._file, msgspec.json.encode(list(self._pauses.items())))
        except OSError as failure:
            _log.warning("Who has paused will not be known after a restart: %s", failure)
        return status
