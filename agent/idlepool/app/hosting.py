"""What the doctor finds on a machine that has a manager."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing

from idlepool.database import open_as_it_is
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.manager import reachability
from idlepool.manager.addresses import DEFAULT_LISTEN, Endpoint, listen, public_endpoints
from idlepool.manager.own_admin import manager_is_running
from idlepool.manager.schedd.store import QueueStore
from idlepool.protocol.api import Role
from idlepool.protocol.credentials import load_credentials
from idlepool.workstation.doctor.checkup import examine_machine
from idlepool.workstation.doctor.reaching import examine_reach
from idlepool.workstation.doctor.rounds import failure_of
from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.waiting_invite import has_invite

_TOPIC = "Manager"


def examine_host(home: Home, agents_home: Home) -> Iterator[Finding]:
    """A server that runs no jobs has no screen to watch, and is none the worse for it."""
    if agents_home != home or home.agent_folder.exists() or has_invite(home):
        yield from examine_machine(agents_home)
    else:
        sentence = "None has run in this home, so sensors and the sandbox are not tried."
        yield Finding("Agent", Verdict.ABSENT, sentence, "To lend this machine too, run `idlepool up`.")
        try:
            yield from examine_reach(load_credentials(home), Role.ADMIN) if manager_is_running(home) else ()
        except UserError as mistake:
            yield failure_of("Pool", mistake)
    yield from _examine_manager(home)


def _examine_manager(home: Home) -> Iterator[Finding]:
    try:
        with closing(open_as_it_is(home.manager_folder / "queue.sqlite")) as database:
            store = QueueStore(database)
            endpoint, aliases = Endpoint.parse(store.setting("listen") or DEFAULT_LISTEN), store.setting("known_as")
    except sqlite3.Error as damage:
        yield Finding(_TOPIC, Verdict.FAILS, f"Its store cannot be read: {damage}.", "Restore it from a backup.")
        return
    if manager_is_running(home):
        named = aliases.split() if aliases else map(str, public_endpoints(endpoint))
        yield Finding(_TOPIC, Verdict.HOLDS, f"Running on {endpoint}. Invites name {', '.join(named)}.")
    else:
        yield Finding(_TOPIC, Verdict.FAILS, "It is not running.", "Run `idlepool up` or `idlepool manager`.")
        try:
            listen(endpoint).close()
        except UserError as obstacle:
            yield failure_of(_TOPIC, obstacle)
    if reachability.is_loopback_only(endpoint.host):
        yield Finding(_TOPIC, Verdict.WEAK, *reachability.loopback_advice(endpoint.port))
    else:
        sentence = f"This cannot be tried from here. {reachability.firewall_advice(endpoint.port)}"
        yield Finding("Firewall", Verdict.ABSENT, sentence)
