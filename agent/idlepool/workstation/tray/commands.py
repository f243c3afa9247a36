"""What a click in the menu does."""

import os
import subprocess
import sys
from datetime import datetime, time, timedelta
from pathlib import Path

from idlepool.errors import UserError
from idlepool.relaunch import start_apart
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.control.messages import GetStatus, Pause, Quit, Resume
from idlepool.workstation.slots.policy_presets import create_if_absent
from idlepool.workstation.tray.view import Click, Command
from idlepool.workstation.window.opening import open_window
from idlepool.workstation.window.policy_choice import Preset, changing, choose_preset

_MORNING = time(6)


def carry_out(click: Click, client: ControlClient) -> None:
    """May block for as long as the window or the owner's editor stays open."""
    match click:
        case Command.PAUSE | Command.PAUSE_FOR_AN_HOUR | Command.PAUSE_UNTIL_TOMORROW:
            client.ask(Pause(pause_seconds(click, datetime.now())))
        case Command.RESUME:
            client.ask(Resume())
        case Command.QUIT:
            client.ask(Quit())
        case Command.OPEN_WINDOW:
            open_window()
        case Command.JOIN:
            open_window("pool")
        case Command.EDIT_POLICY:
            edit_policy(_policy_file(client))
        case Preset():
            if notes := choose_preset(click, _policy_file(client)):
                raise UserError(" ".join(notes))


def pause_seconds(command: Command, now: datetime) -> float | None:
    """Tomorrow begins in the morning: a pause at five to midnight should not end five minutes later."""
    if command is Command.PAUSE_UNTIL_TOMORROW:
        return datetime.combine(now.date() + timedelta(days=1), _MORNING, now.tzinfo).timestamp() - now.timestamp()
    return 3600 if command is Command.PAUSE_FOR_AN_HOUR else None


def edit_policy(policy_file: Path) -> None:
    with changing(policy_file):
        create_if_absent(policy_file)
    by_hand = f"Open {policy_file} in a text editor."
    opener = {"win32": ["notepad"], "darwin": ["open", "-t"]}.get(sys.platform, ["xdg-open"])
    try:
        editor = start_apart([*opener, os.fspath(policy_file)], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    except OSError:
        raise UserError(f"{opener[0]} is not installed", fix=by_hand) from None
    if editor.wait():
        raise UserError("The desktop found no editor for the policy", fix=by_hand)


def _policy_file(client: ControlClient) -> Path:
    return Path(client.ask(GetStatus()).policy_file).absolute()
