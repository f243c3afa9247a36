"""An invite that an install has left for the agent to redeem, so that each clone of an image enrols by itself."""

from pathlib import Path

from idlepool.durable import private_folder, write_file
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Role
from idlepool.protocol.https import Refused
from idlepool.protocol.invite import Invite
from idlepool.protocol.joining import join_pool
from idlepool.protocol.proxies import named_proxy

_BEFORE_THE_PROXY = "\nproxy "


class InviteIsDead(UserError):
    """Trying again cannot help."""


def leave_invite(home: Home, invite: Invite) -> None:
    private_folder(home.state)
    proxy = named_proxy()  # The agent will start without the installer's variables.
    write_file(_file(home), f"{invite}{_BEFORE_THE_PROXY + proxy if proxy else ''}\n".encode())


def has_invite(home: Home) -> bool:
    return _file(home).is_file()


def discard_invite(home: Home) -> None:
    _file(home).unlink(missing_ok=True)


def read_invite(home: Home) -> tuple[Invite, str]:
    """With the proxy that was left beside it."""
    text, _, proxy = _file(home).read_text("utf-8", "replace").partition(_BEFORE_THE_PROXY)
    try:
        return Invite.parse(text), proxy.strip()
    except UserError as damage:
        raise InviteIsDead(damage.cause) from None


def redeem_invite(home: Home) -> None:
    """Deletes it once it is used. A dead one stays, so that the owner is told again after a restart."""
    invite, proxy = read_invite(home)
    try:
        join_pool(home, invite, only_as=Role.MACHINE, proxy=proxy)
    except Refused as refusal:
        # A full disk at the manager passes. So may a stranger at its address, which is no `Refused`.
        raise (InviteIsDead(refusal.cause) if refusal.status < 500 else refusal) from None
    discard_invite(home)


def _file(home: Home) -> Path:
    return home.state / "invite"
