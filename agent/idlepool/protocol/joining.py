"""Exchanging an invite for a token, and giving a workstation's token up."""

import socket
import ssl
from contextlib import closing
from http import HTTPStatus

import msgspec

from idlepool.durable import private_folder, sync_folder
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Departure, Enrolled, EnrolRequest, Role
from idlepool.protocol.credentials import Credentials, find_credentials, save_credentials
from idlepool.protocol.https import ManagerConnection, Refused, Unreachable
from idlepool.protocol.invite import Invite, fingerprint_of
from idlepool.protocol.proxies import Way


def join_pool(home: Home, invite: Invite, *, only_as: Role | None = None, proxy: str = "") -> Enrolled:
    """`proxy` is one to try if neither the environment nor the system names any."""
    known = find_credentials(home)
    if known and fingerprint_of(known.authority) != invite.fingerprint:
        raise UserError(
            "this invite is to a different pool from the one that this home has joined",
            fix="Leave that one first, in the idlepool window or with `idlepool leave`."
            if set(known.tokens) == {Role.MACHINE}
            else f"It submits jobs there, so set IDLEPOOL_HOME to a new folder, or delete {home.credentials_file}.",
        )
    private_folder(home.state)
    way, authority = _find_authority(invite, proxy or (known.proxy if known else ""))
    addresses = (way.address, *(other for other in invite.addresses if other != way.address))
    blank = msgspec.structs.replace(Credentials.blank(addresses, authority), proxy=way.proxy)
    credentials = msgspec.structs.replace(known or blank, addresses=addresses, proxy=way.proxy)
    if set(credentials.tokens) == {Role.MACHINE}:
        # No job is known by this home's key, and a clone must not go on sharing it with its original.
        try:
            return _enrol(home, blank, invite, Role.MACHINE)
        except Refused as refusal:
            # A person's invite is not used up by that, and must get the key that the machine already has.
            if refusal.status != HTTPStatus.CONFLICT or only_as:
                raise
    return _enrol(home, credentials, invite, only_as)


def _enrol(home: Home, credentials: Credentials, invite: Invite, only_as: Role | None) -> Enrolled:
    with closing(ManagerConnection(credentials.addresses, credentials.authority, proxy=credentials.proxy)) as manager:
        enrolled = manager.call(
            "enrol", EnrolRequest(invite.secret, credentials.home_key, socket.gethostname(), only_as), Enrolled
        )
    save_credentials(home, credentials.with_token(enrolled.role, enrolled.token))
    return enrolled


def forget_machine_token(home: Home) -> Credentials:
    """Returns the credentials as they were. A home with no role left belongs to no pool."""
    known = find_credentials(home)
    if not known or Role.MACHINE not in known.tokens:
        raise UserError("this machine is in no pool, so there is nothing to leave")
    if others := {role: token for role, token in known.tokens.items() if role is not Role.MACHINE}:
        save_credentials(home, msgspec.structs.replace(known, tokens=others))
    else:
        home.credentials_file.unlink()
        sync_folder(home.state)
    return known


def withdraw_machine(former: Credentials) -> bool:
    """Whether the enrolment is now known to be over at the manager too."""
    token = former.token(Role.MACHINE)
    with closing(ManagerConnection(former.addresses, former.authority, token, former.proxy)) as manager:
        try:
            manager.call("leave", Departure(), type(None))
        except UserError as failure:
            return isinstance(failure, Refused) and failure.status == HTTPStatus.UNAUTHORIZED
    return True


def _find_authority(invite: Invite, proxy: str) -> tuple[Way, str]:
    """Ask each address for its authority's certificate, unverified and sending nothing, until one is the invite's."""
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname = False
    unverified.verify_mode = ssl.CERT_NONE
    obstacles: list[Unreachable] = []
    stranger = ""
    for address in invite.addresses:
        with closing(ManagerConnection([address], unverified, proxy=proxy)) as manager:
            try:
                # Rebuilt from the bytes that are fingerprinted, so no second certificate can ride along.
                authority = ssl.DER_cert_to_PEM_cert(manager.call("authority", None, bytes))
            except Unreachable as obstacle:
                obstacles.append(obstacle)
                continue
            except UserError:
                authority = ""
        if authority and fingerprint_of(authority) == invite.fingerprint:
            return manager.last_way or Way(address), authority
        stranger = address
    if obstacles and not stranger:
        raise Unreachable("; ".join(each.cause for each in obstacles), fix=obstacles[0].fix)
    raise UserError(
        f"the server at {stranger} is not the one that made this invite, so nothing was sent to it",
        fix="Ask the administrator for a new invite.",
    )
