"""The doctor's way to the manager, broken at each step. The servers are real, and all on loopback."""

import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec.structs import replace

from idlepool.app.hosting import examine_host
from idlepool.home import Home
from idlepool.manager import authority
from idlepool.manager.authority import Authority
from idlepool.protocol import versions
from idlepool.protocol.api import Role
from idlepool.protocol.credentials import Credentials, load_credentials
from idlepool.protocol.invite import Invite
from idlepool.workstation.doctor import checkup
from idlepool.workstation.doctor.reaching import examine_reach
from idlepool.workstation.findings import Verdict
from idlepool.workstation.waiting_invite import leave_invite
from rigs.impostor import impostor
from rigs.own_manager import DAY, own_manager


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with own_manager(tmp_path_factory.mktemp("own")) as own:
        own.spawn()
        own.wait_until_up()
        yield own


@pytest.fixture
def ours(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def other(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("other"))


def examined(credentials, patience=30):
    findings = examine_reach(credentials, Role.MACHINE, patience)
    assert all(each.fix for each in findings if each.verdict != "holds")
    return [each.topic for each in findings if each.verdict == "holds"], " ".join(map(str, findings))


def at(pool, *addresses, **options):
    return examined(Credentials.blank(addresses, pool.certificate_pem).with_token(Role.MACHINE, "token"), **options)


def address_of(listener):
    return f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture
def deaf():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield address_of(bound)


@contextmanager
def web_server(status):
    class Answering(BaseHTTPRequestHandler):
        def handle(self):
            self.request.recv(1 << 16)
            self.wfile.write(b"HTTP/1.1 %d No\r\n\r\n" % status)

    with ThreadingHTTPServer(("127.0.0.1", 0), Answering) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield address_of(server.socket)
        finally:
            server.shutdown()


def test_a_name_that_does_not_resolve(ours, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    passed, said = at(ours, "localhost:9620")
    assert passed == [] and "localhost, does not resolve" in said and "DNS" in said


def test_a_refused_call(ours, deaf):
    passed, said = at(ours, deaf.replace("127.0.0.1", "localhost"))
    assert passed == ["Pool: name"] and "nothing is listening there" in said and "loopback" in said


def test_a_call_that_is_taken_in_silence_and_then_one_that_is_dropped(ours):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, ExitStack() as callers:
        assert "says nothing" in at(ours, address_of(full), patience=0.2)[1]
        with pytest.raises(TimeoutError):
            for _ in range(200):
                callers.enter_context(socket.create_connection(full.getsockname(), 0.2))
        assert "timed out" in at(ours, address_of(full), patience=0.2)[1]


def test_another_kind_of_server(ours):
    with web_server(400) as address:
        passed, said = at(ours, address)
    assert passed == ["Pool: port"] and "not an idlepool manager" in said


@pytest.mark.parametrize(
    ("name", "word"), [(authority.MANAGER_NAME, "another pool's"), ("filter.test", "inspects TLS")]
)
def test_a_wrong_certificate_is_named_and_gets_no_token(ours, other, monkeypatch, name, word):
    monkeypatch.setattr(authority, "MANAGER_NAME", name)
    with impostor("127.0.0.1", other, other) as server:
        assert word in at(ours, server.address)[1]
    assert not server.deciphered


@pytest.mark.parametrize(("years", "word"), [(1, "far behind"), (-3, "far ahead of")])
def test_a_clock_that_is_too_far_off_for_the_certificate(ours, years, word):
    with impostor("127.0.0.1", ours, ours) as server:
        assert ours.renew_if_due(time.time() + years * 365 * DAY)
        assert f"clock is {word}" in at(ours, server.address)[1]


@pytest.mark.parametrize(
    ("status", "word"), [(407, "valid login"), (403, "forbids it"), (502, "could not get through")]
)
def test_a_proxy_that_opens_no_tunnel_and_its_password_is_not_shown(ours, monkeypatch, status, word):
    with web_server(status) as proxy:
        monkeypatch.setenv("https_proxy", f"http://ann:hunter2@{proxy}")
        monkeypatch.setenv("no_proxy", "nothing.test")
        said = at(ours, "manager.test:9620")[1]
    assert word in said and "hunter2" not in said


def test_a_proxy_that_is_not_there(ours, monkeypatch, deaf):
    monkeypatch.setenv("https_proxy", f"http://ann:hunter2@{deaf}")
    monkeypatch.setenv("no_proxy", "nothing.test")
    said = at(ours, "manager.test:9620")[1]
    assert f"Cannot reach the proxy at {deaf}" in said and "hunter2" not in said


def test_a_machine_that_has_yet_to_join_is_told_whether_the_way_is_open(tmp_path, deaf):
    home = Home.at(tmp_path)
    leave_invite(home, Invite((deaf,), b"", "secret"))
    assert "nothing is listening there" in checkup._examine_pool(home, None)[-1].sentence
    with socket.create_server(("127.0.0.1", 0)) as listener:
        leave_invite(home, Invite((deaf, address_of(listener)), b"", "secret"))
        assert [each.fix for each in checkup._examine_pool(home, None)] == ["Start its agent."]


def test_a_healthy_server_that_runs_no_jobs_is_not_faulted_for_its_sensors(own):
    findings = list(examine_host(own.manager.home, own.manager.home))
    assert [(each.topic, each.verdict) for each in findings] == [
        ("Agent", Verdict.ABSENT),
        ("Pool", Verdict.HOLDS),
        ("Manager", Verdict.HOLDS),
        ("Manager", Verdict.WEAK),
    ]


def test_what_a_real_manager_answers(own, deaf, monkeypatch):
    desk = own.member(Role.MACHINE)
    credentials = replace(load_credentials(desk.home), addresses=(deaf, own.manager.address))
    passed, said = examined(credentials)
    assert passed == ["Pool"] and deaf not in said and "clock" not in said
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: datetime.now(UTC).timestamp() + 10 * 3600)
        assert "h ahead of the manager's" in examined(credentials)[1]
        patch.setattr(versions, "SPOKEN", versions.Span(90, 90))
        assert "too new for the manager" in examined(credentials)[1]
    assert "does not know this home" in examined(credentials.with_token(Role.MACHINE, "other"))[1]
    own.admin.client.revoke(desk.name)
    passed, said = examined(credentials)
    assert passed == ["Pool: port", "Pool: certificate"] and "revoked" in said and "new invite" in said
