"""All that the window reads and does. Any call may block, so none is made on the window's own thread."""

import os
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from pathlib import Path

from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Role
from idlepool.protocol.credentials import find_credentials
from idlepool.relaunch import LOG_VARIABLE, own_command, start_apart
from idlepool.workstation import membership
from idlepool.workstation.conditions.sensor import is_laptop
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.control.messages import GetStatus, MachineStatus, Pause, Resume
from idlepool.workstation.guest_book import FILE_NAME, GuestBook, Visit, read_visits
from idlepool.workstation.slots.policy_editing import change_settings, plain_settings
from idlepool.workstation.slots.policy_presets import preset_summary, use_preset
from idlepool.workstation.tray.commands import edit_policy, pause_seconds
from idlepool.workstation.tray.view import Command
from idlepool.workstation.window.content import Facts
from idlepool.workstation.window.plain_form import changes_of
from idlepool.workstation.window.policy_choice import changing, choose_preset, is_writable, read_choice, version_of

_START_SECONDS = 60


class Desk:
    """An action returns the sentence to show, or raises UserError."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._client = ControlClient(home.control_socket)
        self._policy_file = home.policy_file
        self._guest_book = home.agent_folder / FILE_NAME

    def facts(self) -> Facts:
        status = self._status()
        policy = read_choice(self._policy_file)
        settings, fault = _settings(self._policy_file, version_of(self._policy_file))
        visits, core_hours = _visits(self._guest_book, version_of(self._guest_book))
        return Facts(
            status=status,
            today=date.today(),
            manager=_manager(self._home, version_of(self._home.credentials_file)),
            may_administer=membership.may_change(self._home),
            policy=policy,
            preset_summary=preset_summary(policy.in_use) if policy.in_use else "",
            settings=settings,
            policy_fault=fault,
            visits=visits,
            core_hours=status.core_hours_given if status else core_hours,
        )

    def welcome(self) -> str:
        self._status()
        if not self._policy_file.exists() and is_writable(self._policy_file) and is_laptop():
            use_preset("laptop", self._policy_file)
            return "This is a laptop, so the laptop preset is in use."
        return ""

    def pause_or_resume(self, command: Command) -> str:
        self._client.ask(Resume() if command is Command.RESUME else Pause(pause_seconds(command, datetime.now())))
        return ""

    def save(self, shown: Mapping[str, str], typed: Mapping[str, str]) -> str:
        if not (changes := changes_of(shown, typed)):
            return "Nothing has changed."
        with changing(self._policy_file):
            try:
                notes = change_settings(self._policy_file, changes)
            except UserError as mistake:
                raise UserError(mistake.cause, fix=mistake.fix) from None
        return " ".join(notes) or "Saved. It applies at once."

    def use_preset(self, index: int) -> str:
        preset = read_choice(self._policy_file).presets[index]
        return " ".join(choose_preset(preset, self._policy_file)) or f"Now using the preset “{preset.title}”."

    def edit_policy(self) -> str:
        edit_policy(self._policy_file)
        return ""

    def join(self, invite: str) -> str:
        enrolled, agent_runs = membership.join(self._home, invite)
        if enrolled.role is not Role.MACHINE:
            return f"You can now submit jobs as {enrolled.name}. To lend this machine, ask for a machine's invite."
        if not agent_runs:
            self.start_agent()
        return "This machine has joined the pool."

    def leave(self) -> str:
        return membership.leave(self._home)

    def start_agent(self) -> str:
        log_file = self._home.state / "agent.log"
        environment = {**os.environ, LOG_VARIABLE: str(log_file)}
        with log_file.open("wb") as log:
            # The agent outlives the window.
            agent = start_apart(own_command("agent"), stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
        deadline = time.monotonic() + _START_SECONDS
        while not self._status():
            if agent.poll() is not None or time.monotonic() > deadline:
                said = log_file.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("idlepool: ")
                raise UserError(f"The agent did not start: {said or 'it does not answer'}")
            time.sleep(0.1)
        return "The agent is running."

    def _status(self) -> MachineStatus | None:
        with suppress(UserError):
            status = self._client.ask(GetStatus())
            self._policy_file, self._guest_book = Path(status.policy_file), Path(status.guest_book or self._guest_book)
            return status
        return None


@lru_cache(maxsize=1)
def _settings(policy_file: Path, _version: tuple[int, ...]) -> tuple[dict[str, str], str]:
    try:
        return plain_settings(policy_file), ""
    except (UserError, OSError) as fault:
        return {}, str(fault)


@lru_cache(maxsize=1)
def _visits(book: Path, _version: tuple[int, ...]) -> tuple[tuple[Visit, ...], float]:
    return tuple(read_visits(book)), GuestBook(book).core_hours


@lru_cache(maxsize=1)
def _manager(home: Home, _version: tuple[int, ...]) -> str:
    with suppress(UserError, OSError):
        if (credentials := find_credentials(home)) and Role.MACHINE in credentials.tokens:
            return credentials.addresses[0]
    return ""
