"""What installing and uninstalling do to an agent's home, on every system."""

import shutil
import sys
import time
from contextlib import suppress

from idlepool.app.install.plan import Plan
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.locks import try_lock
from idlepool.protocol.api import Role
from idlepool.protocol.credentials import find_credentials
from idlepool.protocol.https import Unreachable
from idlepool.protocol.invite import Invite, fingerprint_of
from idlepool.workstation import membership, waiting_invite
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.control.messages import Quit
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.slots import policy_presets

_EVICTION_SECONDS = 15


def settle(plan: Plan, home: Home) -> list[str]:
    """Apply the preset and the invite. The system's state folder must already belong to its account."""
    notes: list[str] = []
    if plan.preset:
        notes += policy_presets.use_preset(plan.preset, home.policy_file)
    with membership.as_owner_of(home):
        notes.append(_enrol(plan, home))
    return notes


def stop_agent(home: Home) -> None:
    """Returns once it has sent its jobs away and gone, or has had the time to."""
    with suppress(UserError):
        ControlClient(home.control_socket).ask(Quit())
        deadline = time.monotonic() + _EVICTION_SECONDS
        while (lock := try_lock(home.agent_folder / "lock")) is None and time.monotonic() < deadline:
            time.sleep(0.05)
        if lock:
            lock.close()


def clear(home: Home, *, purge: bool) -> list[str]:
    """After the agent has stopped. A manager's queue and a submitter's tokens and jobs in this home always stay."""
    notes = []
    if home.state.is_dir():
        with membership.as_owner_of(home):
            try:
                notes = _forget(home) if purge else []
            finally:
                wipe(home.scratch_folder)  # Last, since leaving the pool makes it anew to look for kept software.
    if not purge:
        return ["Its identity and policy are kept. `--purge` removes them."] if home.state.is_dir() else []
    for policy in home.config.glob(f"{home.policy_file.name}*"):
        policy.unlink()
    if home.public:
        wipe(home.state)
    for folder in (home.config, home.state):
        with suppress(OSError):
            folder.rmdir()
    return notes


def _enrol(plan: Plan, home: Home) -> str:
    known = find_credentials(home)
    is_member = known is not None and Role.MACHINE in known.tokens
    join = f"`{'sudo ' if home.public and sys.platform != 'win32' else ''}idlepool join INVITE`"
    if not plan.invite:
        if is_member:
            return "This machine keeps its place in its pool."
        return "An earlier invite is waiting." if waiting_invite.has_invite(home) else f"To join a pool, run {join}."
    invite = Invite.parse(plan.invite)
    if known and fingerprint_of(known.authority) != invite.fingerprint:
        raise UserError("this machine belongs to a different pool", fix="Run `idlepool leave` first.")
    if not plan.start_now:
        stop_agent(home)  # Or it would enrol the image itself.
        waiting_invite.leave_invite(home, invite)
        if is_member:
            return "This machine has joined already. A clone of it will use the invite when it finds its token in use."
        return "The agent will join the pool when it first starts."
    if is_member:
        return "This machine keeps its place in the pool, so the invite was not used."
    try:
        membership.join_as_workstation(home, invite)
    except Unreachable as obstacle:
        membership.join_later(home, invite)
        return f"Not joined yet: {obstacle.cause}. The agent keeps trying."
    return "Joined as a workstation."


def _forget(home: Home) -> list[str]:
    notes = []
    try:
        known = find_credentials(home)
    except UserError as damage:
        known, notes = None, [f"Could not leave the pool: {damage}"]
    if known and Role.MACHINE in known.tokens:
        notes.append(membership.leave(home))
    waiting_invite.discard_invite(home)
    for folder in (home.agent_folder, home.state / "window"):
        shutil.rmtree(folder, ignore_errors=True)
    return notes
