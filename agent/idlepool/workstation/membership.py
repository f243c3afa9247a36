"""Joining and leaving a pool, so that a running agent follows at once."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus

from idlepool.errors import UserError
from idlepool.home import Home, system_is_installed
from idlepool.protocol.api import Enrolled, Role
from idlepool.protocol.credentials import find_credentials
from idlepool.protocol.https import Refused
from idlepool.protocol.invite import Invite
from idlepool.protocol.joining import forget_machine_token, join_pool, withdraw_machine
from idlepool.workstation import software
from idlepool.workstation.control.client import AgentNotRunning, ControlClient
from idlepool.workstation.control.messages import PoolChanged
from idlepool.workstation.waiting_invite import discard_invite, has_invite, leave_invite

ADMINISTRATORS_ONLY = (
    "idlepool is installed for everyone here, so only an administrator of this machine can join or leave a pool, "
    f"by running `idlepool join` or `idlepool leave` {'as administrator' if sys.platform == 'win32' else 'with sudo'}."
)


def may_change(home: Home) -> bool:
    return not home.public or home == Home.current() or _is_administrator()


@contextmanager
def as_owner_of(home: Home) -> Iterator[None]:
    """Root acts as the service's account, so that the agent can read what is written, and no link misleads root."""
    if sys.platform != "win32" and home.public and os.geteuid() == 0:
        owner, group = home.state.stat(), os.getegid()
        os.setegid(owner.st_gid)
        os.seteuid(owner.st_uid)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(group)
    else:
        yield


def join(home: Home, invite: str) -> tuple[Enrolled, bool]:
    """Also says whether an agent is running. An administrator's invite for a workstation goes to the system's."""
    if not may_change(home):
        raise UserError(ADMINISTRATORS_ONLY)
    parsed = Invite.parse(invite)
    if not home.apart and system_is_installed() and _is_administrator():
        try:
            return join_as_workstation(Home.system(), parsed)
        except Refused as refusal:
            if refusal.status != HTTPStatus.CONFLICT:
                raise
            if home.public or "SUDO_USER" in os.environ:
                raise UserError(refusal.cause, fix="To submit jobs, join as yourself, without sudo.") from None
    return _join(home, parsed, None)


def join_as_workstation(home: Home, invite: Invite) -> tuple[Enrolled, bool]:
    with as_owner_of(home):
        return _join(home, invite, Role.MACHINE)


def leave(home: Home) -> str:
    if not may_change(home):
        raise UserError(ADMINISTRATORS_ONLY)
    with as_owner_of(home):
        return _leave(home)


def _join(home: Home, invite: Invite, only_as: Role | None) -> tuple[Enrolled, bool]:
    enrolled = join_pool(home, invite, only_as=only_as)
    if enrolled.role is Role.MACHINE:
        discard_invite(home)
    return enrolled, _tell_agent(home)


def join_later(home: Home, invite: Invite) -> None:
    leave_invite(home, invite)
    _tell_agent(home)


def _leave(home: Home) -> str:
    if has_invite(home):
        discard_invite(home)  # Or the agent would join again by itself.
        known = find_credentials(home)
        if not known or Role.MACHINE not in known.tokens:
            _tell_agent(home)
            return "This machine had not joined yet, and now will not."
    # The owner has the machine back before the manager, which may be slow or gone, is asked anything.
    former = forget_machine_token(home)
    try:
        if not _tell_agent(home):
            _discard_software(home)
    finally:
        withdrawn = withdraw_machine(former)
    sentences = ["This machine has left the pool."]
    if not withdrawn:
        sentences.append("The manager could not be told, so its administrator may still see the enrolment.")
    if len(former.tokens) > 1:
        sentences.append("You can still submit jobs to it.")
    return " ".join(sentences)


def _discard_software(home: Home) -> None:
    """As a running agent would. What cannot go now goes when one next starts."""
    from idlepool.workstation.sandbox import wipe

    with suppress(OSError):
        if sys.platform == "linux":
            from idlepool.workstation.sandbox.scratch import ScratchRoot

            with closing(ScratchRoot(home.scratch_folder)) as root:
                wipe(root.path / software.FOLDER_NAME)
        else:
            wipe(home.scratch_folder / software.FOLDER_NAME)


def _tell_agent(home: Home) -> bool:
    with suppress(AgentNotRunning):
        ControlClient(home.control_socket).ask(PoolChanged())
        return True
    return False


def _is_administrator() -> bool:
    if sys.platform == "win32":
        import ctypes

        return bool(ctypes.windll.shell32.IsUserAnAdmin())
    return os.geteuid() == 0
