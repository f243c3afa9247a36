"""What a click in the menu does."""

import subprocess
from pathlib import Path

from idlepool.errors import UserError
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.control.messages import GetStatus, Pause, Quit, Request, Resume
from idlepool.workstation.slots.policy_presets import create_if_absent
from idlepool.workstation.tray.view import Command

_REQUESTS: dict[Command, Request] = {
    Command.PAUSE: Pause(),
    Command.PAUSE_FOR_AN_HOUR: Pause(seconds=3600),
    Command.RESUME: Resume(),
    Command.QUIT: Quit(),
}


def carry_out(command: Command, client: ControlClient) -> None:
    """May block for as long as the owner's editor stays open."""
    if command is Command.EDIT_POLICY:
        policy_file = Path(client.ask(GetStatus()).policy_file).absolute()
        _create_if_missing(policy_file)
        _open_in_editor(policy_file)
    else:
        client.ask(_REQUESTS[command])


def _create_if_missing(policy_file: Path) -> None:
    try:
        create_if_absent(policy_file)
    except OSError as error:
        raise UserError(f"Cannot create {policy_file}: {error.strerror}.") from None


def _open_in_editor(policy_file: Path) -> None:
    by_hand = f"Open {policy_file} in a text editor."
    try:
        # In a session of its own, the editor survives a Ctrl-C meant for the agent.
        opener = subprocess.run(
            ["xdg-open", policy_file], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True
        )
    except OSError:
        raise UserError("xdg-open is not installed", fix=by_hand) from None
    if opener.returncode:
        raise UserError("The desktop found no editor for the policy", fix=by_hand)
