"""The manager's own home is the pool's administrator. Whoever can read the manager's folder can make it so again."""

import sqlite3
import sys
import time
from contextlib import closing, suppress

from msgspec.structs import replace

from idlepool.accounts import account_name, is_ours, owner_of, this_account
from idlepool.database import open_as_it_is, open_database
from idlepool.durable import write_file
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.locks import is_locked
from idlepool.manager.addresses import DEFAULT_LISTEN, Endpoint
from idlepool.manager.audit import Audit
from idlepool.manager.authority import Authority
from idlepool.manager.enrolments import Enrolments, Member
from idlepool.manager.schedd.store import QueueStore
from idlepool.manager.schema import MIGRATIONS
from idlepool.protocol.api import Role
from idlepool.protocol.credentials import Credentials, find_credentials, save_credentials
from idlepool.protocol.names import plain_name

_KEY_FILE = "home.key"
"""A copy of the home's key. Its jobs are known by it, so they still come home once the credentials have been lost."""


def own_credentials(home: Home, found: Credentials | None, authority: Authority) -> Credentials:
    if found is None:
        blank = Credentials.blank((), authority.certificate_pem)
        return replace(blank, home_key=_kept_key(home) or blank.home_key)
    if found.authority != authority.certificate_pem:
        raise UserError(
            "this home has already joined another pool", fix="Set IDLEPOOL_HOME to a new folder for this manager."
        )
    return found


def enrol_as_admin(home: Home, credentials: Credentials, enrolments: Enrolments, endpoint: Endpoint) -> None:
    """Unless its token is still good."""
    known = enrolments.bearer_of(credentials.tokens.get(Role.ADMIN, ""))
    if known is None or known.revoked:
        admin = enrolments.enrol(Role.ADMIN, plain_name(account_name(this_account())), credentials.home_key)
        credentials = credentials.with_token(Role.ADMIN, admin.token)
    save_credentials(home, replace(credentials, addresses=(str(endpoint.from_this_machine),)))
    if _kept_key(home) != credentials.home_key:
        write_file(home.manager_folder / _KEY_FILE, credentials.home_key.encode())


def recover_admin(home: Home) -> list[Member]:
    """Returns the administrators' tokens that it has made void. A running manager looks every token up afresh."""
    with closing(_open_store(home)) as database:
        found = None
        with suppress(UserError):  # Damaged is as good as lost.
            found = find_credentials(home)
        credentials = own_credentials(home, found, Authority(home.manager_folder))
        enrolments = Enrolments(database)
        void = enrolments.revoke_administrators()
        told = " ".join(["the administrator's token, revoking", *(f"({each.id})" for each in void)])
        Audit(database).record(None, "", "recover", told.removesuffix(", revoking"), time.time())
        endpoint = Endpoint.parse(QueueStore(database).setting("listen") or DEFAULT_LISTEN)
        enrol_as_admin(home, credentials, enrolments, endpoint)
        return void


def manager_is_running(home: Home) -> bool:
    return is_locked(home.manager_folder / "lock")


def _open_store(home: Home) -> sqlite3.Connection:
    folder = home.manager_folder
    if not ((folder / "queue.sqlite").exists() and (folder / "authority.pem").exists()):
        fix = "Run this on the manager's machine, as the account that runs it, in the same way as `idlepool invite`."
        raise UserError("this home has no pool of its own", file=folder, fix=fix)
    if sys.platform != "win32" and not is_ours(folder):
        # What root wrote there, the manager could not read.
        owner = account_name(owner_of(folder))
        raise UserError(f"this pool is {owner}'s", file=folder, fix=f"Run this as that account: `sudo -H -u {owner}`.")
    with suppress(sqlite3.Error), closing(open_as_it_is(folder / "queue.sqlite")) as database:
        if database.execute("PRAGMA user_version").fetchone()[0] < len(MIGRATIONS) and manager_is_running(home):
            raise UserError("the manager that is running is of an older release", fix="Restart it, and try again.")
    return open_database(folder / "queue.sqlite", MIGRATIONS)


def _kept_key(home: Home) -> str:
    try:
        return (home.manager_folder / _KEY_FILE).read_text("ascii", "ignore")
    except FileNotFoundError:
        return ""
