"""Joining and leaving a pool, so that a running agent follows at once."""

from contextlib import suppress

from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Enrolled
from idlepool.protocol.invite import Invite
from idlepool.protocol.joining import forget_machine_token, join_pool, withdraw_machine
from idlepool.workstation.control.client import AgentNotRunning, ControlClient
from idlepool.workstation.control.messages import PoolChanged

ADMINISTRATORS_ONLY = (
    "idlepool is installed for everyone here, so only an administrator of this machine can join or leave a pool, "
    "by running `idlepool join` or `idlepool leave` as the service's account."
)


def may_change(home: Home) -> bool:
    """The system's home is changed by its own account alone, so that its agent can read what is written."""
    return not home.public or home == Home.current()


def join(home: Home, invite: str) -> tuple[Enrolled, bool]:
    """Also says whether an agent is running."""
    if not may_change(home):
        raise UserError(ADMINISTRATORS_ONLY)
    return join_pool(home, Invite.parse(invite)), _tell_agent(home)


def leave(home: Home) -> str:
    if not may_change(home):
        raise UserError(ADMINISTRATORS_ONLY)
    # The owner has the machine back before the manager, which may be slow or gone, is asked anything.
    former = forget_machine_token(home)
    try:
        _tell_agent(home)
    finally:
        withdrawn = withdraw_machine(former)
    sentences = ["This machine has left the pool."]
    if not withdrawn:
        sentences.append("The manager could not be told, so its administrator may still see the enrolment.")
    if len(former.tokens) > 1:
        sentences.append("You can still submit jobs to it.")
    return " ".join(sentences)


def _tell_agent(home: Home) -> bool:
    with suppress(AgentNotRunning):
        ControlClient(home.control_socket).ask(PoolChanged())
        return True
    return False
