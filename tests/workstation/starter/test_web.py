"""URL transfers, against real servers on loopback."""

import io
import itertools
import os
import ssl
import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from idlepool.workstation.starter import web as web_module
from idlepool.workstation.starter.throttle import Throttle
from idlepool.workstation.starter.transfers import CalledOff
from idlepool.workstation.starter.web import Web
from idlepool.workstation.starter.web_address import Hopeless, WebAddress, is_this_machine
from rigs.web_server import web_server

CONTENT = os.urandom(300_000)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(web_module, "retry_delays", lambda: itertools.repeat(0))
    with web_server() as server:
        server.files["/data"] = CONTENT
        yield server


def fetch(url, room=1 << 20, web=None):
    into = io.BytesIO()
    (web or Web(Throttle())).fetch(WebAddress.parse(url), into, room)
    return into.getvalue()


def failure(url, **options):
    with pytest.raises(Hopeless) as caught:
        fetch(url, **options)
    return str(caught.value)


def test_a_download_that_keeps_breaking_resumes_and_pays_for_each_byte_once(server):
    server.breaks_after, paid = 10_000, []
    assert fetch(f"{server.url}/data", web=Web(SimpleNamespace(spend=lambda size, _: paid.append(size)))) == CONTENT
    assert (len(server.requests), sum(paid)) == (30, len(CONTENT))


def test_a_file_that_changes_midway_is_fetched_afresh(server):
    server.breaks_after, server.after_each = 10_000, lambda: server.files.update({"/data": b"new"})
    assert fetch(f"{server.url}/data") == b"new"


def test_a_busy_server_is_tried_again_but_not_for_ever(server):
    server.answers = [(503,), (429,)]
    assert fetch(f"{server.url}/data") == CONTENT
    server.answers = [(503,)] * 20
    assert failure(f"{server.url}/data").endswith("503 Service Unavailable (tried 13 times)")


def test_a_failure_names_the_url_without_its_secrets(server):
    told = failure(f"http://me:hush@{server.address}/absent?token=hush#hush")
    assert told == f"cannot fetch {server.url}/absent: the server answered 404 Not Found"
    assert len(server.requests) == 1


@pytest.mark.parametrize("states_length", [True, False])
def test_a_download_stays_within_the_jobs_disk(server, states_length):
    server.states_length = states_length
    assert "raise request_disk" in failure(f"{server.url}/data", room=len(CONTENT) - 1)
    assert fetch(f"{server.url}/data", room=len(CONTENT)) == CONTENT


def test_a_login_goes_only_to_the_server_that_it_was_written_for(server, tmp_path, monkeypatch):
    (tmp_path / ".netrc").write_text("default login owner password owners\n")
    with web_server() as other, web_server() as proxy:
        for name, value in {"HOME": tmp_path, "NETRC": tmp_path / ".netrc", "http_proxy": proxy.url}.items():
            monkeypatch.setenv(name, str(value))
        other.files["/moved"] = b"here"
        server.answers = [(302, {"Location": "/next"}), (302, {"Location": f"{other.url}/moved"})]
        assert fetch(f"http://me:p%40ss@{server.address}/data") == b"here"
    assert [each["Authorization"] for each in server.requests + other.requests] == [*["Basic bWU6cEBzcw=="] * 2, None]
    assert not proxy.requests


def test_a_redirect_leads_to_no_other_scheme_and_not_round_in_circles(server, tmp_path):
    (tmp_path / "private").write_text("private")
    server.answers = [(302, {"Location": (tmp_path / "private").as_uri()})]
    assert "not an http or https URL" in failure(f"{server.url}/data")
    server.answers = [(302, {"Location": "/data"})] * 20
    assert "redirects more than 10 times" in failure(f"{server.url}/data")


@pytest.mark.skipif(sys.platform != "linux", reason="Linux's sandbox closes the port that DISPLAY names")
def test_the_displays_port_is_reached_neither_directly_nor_by_a_redirect(server, monkeypatch):
    with web_server() as display:
        monkeypatch.setenv("DISPLAY", f"127.0.0.1:{display.server_port - 6000}")
        server.answers = [(307, {"Location": f"{display.url}/x"})]
        assert all("kept from jobs" in failure(f"{each.url}/x") for each in (display, server))
    assert not display.requests


def test_this_machines_own_addresses_are_known_in_every_spelling():
    assert all(map(is_this_machine, ["127.0.0.9", "::1", "::ffff:127.0.0.1", "0.0.0.0"]))
    assert not is_this_machine("198.51.100.7")


def self_signed(path):
    key, name, now = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = builder.add_extension(loopback, critical=False).sign(key, None).public_bytes(Encoding.PEM)
    path.write_bytes(certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return path


def test_https_needs_a_trusted_certificate_and_never_falls_back_to_http(server, tmp_path, monkeypatch):
    certificate = self_signed(tmp_path / "certificate")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with web_server(tls) as secure:
        secure.files["/data"] = CONTENT
        assert "does not trust its certificate" in failure(f"{secure.url}/data")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert fetch(f"{secure.url}/data") == CONTENT
        secure.answers = [(302, {"Location": f"{server.url}/data"})]
        assert "from https to plain http" in failure(f"{secure.url}/data")


def test_an_upload_is_tried_again_and_follows_a_redirect(server, tmp_path):
    (tmp_path / "result").write_bytes(CONTENT)
    server.answers = [(500,), (307, {"Location": "/moved"})]
    Web(Throttle()).send(tmp_path / "result", WebAddress.parse(f"{server.url}/result"))
    assert server.files["/moved"] == CONTENT


def test_a_transfer_that_the_owners_cap_holds_up_can_be_called_off(server):
    throttle = Throttle()
    throttle.set_rate(1)
    web = Web(throttle)
    server.breaks_after, server.after_each = 1000, web.call_off
    with pytest.raises(CalledOff):
        fetch(f"{server.url}/data", web=web)
