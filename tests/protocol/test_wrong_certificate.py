"""What a server that is not the pool's manager gets to hear."""

import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import pytest

from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.manager.authority import Authority
from idlepool.protocol.api import InviteRequest, Role
from idlepool.protocol.https import ManagerConnection, Unreachable
from idlepool.protocol.invite import Invite, fingerprint_of
from idlepool.protocol.joining import join_pool


class Listening(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.heard.append((self.path, self.headers["Authorization"], body))
        status, answer = self.server.answer
        self.send_response(status)
        self.end_headers()
        self.wfile.write(answer)


@pytest.fixture
def stranger(tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("stranger"))
    with HTTPServer(("127.0.0.1", 0), Listening) as server:
        server.socket = authority.server_context().wrap_socket(server.socket, server_side=True)
        server.address, server.heard = f"127.0.0.1:{server.server_port}", []
        server.answer = 200, msgspec.json.encode(authority.certificate_der)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def ours(tmp_path):
    return Authority(tmp_path)


def test_no_token_is_sent_to_another_certificate(stranger, ours):
    connection = ManagerConnection([stranger.address], ours.certificate_pem, "token")
    with closing(connection), pytest.raises(Unreachable, match="not this pool's manager"):
        connection.call("jobs", None, list)
    assert stranger.heard == []


@pytest.mark.parametrize("shows_our_authority", [False, True])
def test_no_invite_secret_is_sent_to_another_certificate(stranger, ours, tmp_path, shows_our_authority):
    if shows_our_authority:
        stranger.answer = 200, msgspec.json.encode(ours.certificate_der)
    home = Home.at(tmp_path / "home")
    with pytest.raises(UserError, match=r"not the one that made this invite|not this pool's manager"):
        join_pool(home, Invite((stranger.address,), fingerprint_of(ours.certificate_pem), "secret"))
    assert stranger.heard == [("/v1/authority", None, b"null")]
    assert not home.credentials_file.exists()


def test_a_web_server_at_an_invites_first_address_is_passed_over(stranger, pool, tmp_path):
    with pool.manager.client() as admin:
        invite = Invite.parse(admin.invite(InviteRequest(Role.USER, "alice", 3, 600)))
    invite = msgspec.structs.replace(invite, addresses=(stranger.address, *invite.addresses))
    for status in (200, 404, 503):
        stranger.answer = status, b"<html>"
        assert join_pool(Home.at(tmp_path / str(status)), invite).name == "alice"
    assert set(stranger.heard) == {("/v1/authority", None, b"null")}
