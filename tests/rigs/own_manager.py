"""A real manager whose clock the test can set, and members of it who send requests byte by byte."""

import http.client
import secrets
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import msgspec

from idlepool.home import Home
from idlepool.protocol.api import Enrolled, EnrolRequest, InviteRequest, Role
from idlepool.protocol.credentials import Credentials, load_credentials, save_credentials
from idlepool.protocol.https import ManagerConnection
from idlepool.protocol.invite import Invite
from idlepool.protocol.pool_client import PoolClient
from idlepool.protocol.tls import client_context
from idlepool.protocol.trends import new_scraper
from rigs.pool import Pool

DAY = 86400
_WITH_ITS_OWN_CLOCK = """
import os, runpy, sys, time
true_time, link = time.time, sys.argv[1]
time.time = lambda: true_time() + float(os.readlink(link))
del sys.argv[:2]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@dataclass
class Caller:
    name: str
    home: Home
    token: str
    client: PoolClient


class OwnManager:
    def __init__(self, pool, closer):
        self.pool, self.manager, self._closer = pool, pool.manager, closer
        self._link = pool.folder / "clock"

    def set_clock(self, seconds_ahead):
        self.ahead = seconds_ahead
        (draft := self._link.with_name("clock.new")).symlink_to(str(seconds_ahead))
        draft.replace(self._link)

    def spawn(self, *options):
        self.manager.launcher = (sys.executable, "-c", _WITH_ITS_OWN_CLOCK, self._link)
        self.manager.spawn("manager", "--listen", "127.0.0.1:0", *options)
        self.manager.launcher = ()

    def wait_until_up(self):
        self.manager._wait_until_up(lambda: self.manager.machines() is not None)
        self.credentials = load_credentials(self.manager.home)
        self.admin = self._caller("admin", self.manager.home, Role.ADMIN)
        self._tls = client_context(self.credentials.authority)
        self._tls.check_hostname = False

    def invite(self, role, name="", days=None):
        ends = days and time.time() + self.ahead + days * DAY
        return Invite.parse(self.admin.client.invite(InviteRequest(role, name, 1, 600, ends)))

    def member(self, role, name="", days=None):
        name = name or f"{role}-{secrets.token_hex(4)}"
        credentials = Credentials.blank(self.credentials.addresses, self.credentials.authority)
        request = EnrolRequest(self.invite(role, name, days).secret, credentials.home_key, name)
        with closing(ManagerConnection(credentials.addresses, credentials.authority)) as stranger:
            token = stranger.call("enrol", request, Enrolled).token
        home = Home.at(self.pool.folder / f"member-{secrets.token_hex(4)}")
        save_credentials(home, credentials.with_token(role, token))
        return self._caller(name, home, role)

    def scraper(self):
        name = f"scraper-{secrets.token_hex(4)}"
        return Caller(name, None, new_scraper(self.admin.client, name).token, None)

    def _caller(self, name, home, role):
        client = self._closer.enter_context(closing(PoolClient(home, role)))
        return Caller(name, home, load_credentials(home).token(role), client)

    def connection(self, source="127.0.0.1"):
        address = self.credentials.addresses[0]
        return closing(http.client.HTTPSConnection(address, context=self._tls, timeout=30, source_address=(source, 0)))

    @contextmanager
    def calling(self, token, route, body=None, source="127.0.0.1", headers=()):
        """The request has been sent, and its answer not yet read."""
        method, path = route.split()
        content = body if isinstance(body, bytes) else msgspec.json.encode(body)
        with self.connection(source) as connection:
            sent = dict(headers) | ({"Authorization": f"Bearer {token}"} if token else {})
            connection.request(
                method, path if path.startswith("/") else f"/v1/{path}", None if method == "GET" else content, sent
            )
            yield connection

    def ask(self, *request, **details):
        with self.calling(*request, **details) as connection:
            response = connection.getresponse()
            return response.status, response.read().decode(errors="replace")


@contextmanager
def own_manager(folder, seconds_ahead=0):
    """Not started yet."""
    with Pool(folder) as pool, ExitStack() as closer:
        own = OwnManager(pool, closer)
        own.set_clock(seconds_ahead)
        yield own
