"""Exchanging an invite for a token."""

import socket
import ssl
import warnings
from contextlib import closing

import msgspec
from urllib3.exceptions import InsecureRequestWarning

from idlepool.durable import private_folder
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Enrolled, EnrolRequest
from idlepool.protocol.credentials import Credentials, find_credentials, save_credentials
from idlepool.protocol.https import ManagerConnection, Unreachable
from idlepool.protocol.invite import Invite, fingerprint_of


def join_pool(home: Home, invite: Invite) -> Enrolled:
    known = find_credentials(home)
    if known and fingerprint_of(known.authority) != invite.fingerprint:
        raise UserError(
            "this invite is to a different pool from the one that this home has joined",
            fix=f"Set IDLEPOOL_HOME to a new folder, or leave the old pool by deleting {home.credentials_file}.",
        )
    private_folder(home.state)
    address, authority = _find_authority(invite)
    addresses = (address, *(other for other in invite.addresses if other != address))
    credentials = msgspec.structs.replace(known or Credentials.blank(addresses, authority), addresses=addresses)
    with closing(ManagerConnection(addresses, authority)) as manager:
        enrolled = manager.call(
            "enrol", EnrolRequest(invite.secret, credentials.home_key, socket.gethostname()), Enrolled
        )
    save_credentials(home, credentials.with_token(enrolled.role, enrolled.token))
    return enrolled


def _find_authority(invite: Invite) -> tuple[str, str]:
    """Ask each address for its authority's certificate, unverified and sending nothing, until one is the invite's."""
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname = False
    unverified.verify_mode = ssl.CERT_NONE
    obstacles: list[Unreachable] = []
    stranger = ""
    for address in invite.addresses:
        with closing(ManagerConnection([address], unverified)) as manager, warnings.catch_warnings():
            warnings.simplefilter("ignore", InsecureRequestWarning)
            try:
                # Rebuilt from the bytes that are fingerprinted, so no second certificate can ride along.
                authority = ssl.DER_cert_to_PEM_cert(manager.call("authority", None, bytes))
            except Unreachable as obstacle:
                obstacles.append(obstacle)
                continue
            except UserError:
                authority = ""
        if authority and fingerprint_of(authority) == invite.fingerprint:
            return address, authority
        stranger = address
    if obstacles and not stranger:
        raise Unreachable("; ".join(each.cause for each in obstacles), fix=obstacles[0].fix)
    raise UserError(
        f"the server at {stranger} is not the one that made this invite, so nothing was sent to it",
        fix="Ask the administrator for a new invite.",
    )
