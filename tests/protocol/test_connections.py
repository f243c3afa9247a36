"""Calls over kept connections, to a real TLS server that misbehaves on request."""

import errno
import hashlib
import io
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from idlepool.manager.authority import Authority
from idlepool.protocol import connections
from idlepool.protocol.files import FileEntry
from idlepool.protocol.https import ManagerConnection, Refused, Unreachable
from idlepool.protocol.proxies import Way
from rigs.waiting import wait_until

CONTENT = bytes(range(256)) * 4096
ENTRY = FileEntry("data", hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))


class Answering(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.callers.append(self.connection)
        if self.path == "/v1/early":
            self.answer(413, b'{"cause": "too long"}')
            self.close_connection = True
            return
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/silent":
            self.rfile.read()
            return
        self.answer(200, body, withheld=1 if self.path == "/v1/short" else 0)

    def do_GET(self):
        self.server.offsets.append(offset := int(self.path.rpartition("=")[2]))
        self.answer(200, CONTENT[offset:], withheld=0 if offset else 1000)

    def answer(self, status, body, withheld=0):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) - withheld])
        self.close_connection = bool(withheld)


@pytest.fixture
def server(tmp_path):
    authority = Authority(tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), Answering) as server:
        server.socket = authority.server_context().wrap_socket(server.socket, server_side=True)
        server.callers, server.offsets, server.trust = [], [], authority.certificate_pem
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(server):
    with closing(ManagerConnection([f"127.0.0.1:{server.server_port}"], server.trust)) as client:
        yield client


def test_calls_of_any_size_share_a_connection_until_it_is_closed(server, client):
    for size in (0, 100, 16_300, 16_400, 1_000_000):
        assert client.call("echo", "x" * size, str) == "x" * size
    [caller] = set(server.callers)
    client.close()
    wait_until(lambda: caller.fileno() < 0, "the server to see the end")


def test_a_connection_that_the_manager_has_closed_is_replaced(server, client):
    client.call("echo", 1, int)
    server.callers[0].shutdown(socket.SHUT_RDWR)
    wait_until(lambda: server.callers[0].fileno() < 0, "the server to hang up")
    assert client.call("echo", 2, int) == 2


def test_each_thread_gets_its_own_answer(client):
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda number: client.call("echo", number, int), range(40))) == list(range(40))


def test_a_refusal_is_heard_though_the_request_was_cut_off(client):
    with pytest.raises(Refused, match="too long"):
        client.call("early", "x" * 20_000_000, str)
    assert client.call("echo", 1, int) == 1


def test_so_it_is_on_a_mac_which_has_its_own_word_for_that(client, monkeypatch):
    def send_as_a_mac_does(connection, data):
        try:
            send(connection, data)
        except OSError:
            raise OSError(errno.EPROTOTYPE, "Protocol wrong type for socket") from None

    send = ssl.SSLSocket.sendall
    monkeypatch.setattr(ssl.SSLSocket, "sendall", send_as_a_mac_does)
    with pytest.raises(Refused, match="too long"):
        client.call("early", "x" * 20_000_000, str)


@pytest.mark.parametrize(("route", "cause"), [("short", "incomplete"), ("silent", "timed out")])
def test_half_an_answer_or_none_leaves_the_next_call_unharmed(client, monkeypatch, route, cause):
    with monkeypatch.context() as patch, pytest.raises(Unreachable, match=cause):
        patch.setattr(connections, "ANSWER_SECONDS", 0.1 if route == "silent" else 60)
        client.call(route, 12, int)
    assert client.call("echo", 3, int) == 3


def test_a_download_that_is_cut_short_goes_on_from_there(server, client):
    client.download(ENTRY, into := io.BytesIO())
    assert (into.getvalue(), server.offsets) == (CONTENT, [0, len(CONTENT) - 1000])


def test_a_failure_to_write_a_download_is_not_blamed_on_the_manager(client):
    with pytest.raises(io.UnsupportedOperation):
        client.download(ENTRY, io.BufferedReader(io.BytesIO()))
    assert client.call("echo", 1, int) == 1


@pytest.mark.parametrize("address", ["127.0.0.1:port", "127.0.0.1:99999"])
def test_a_malformed_address_is_passed_over(server, client, address):
    with closing(ManagerConnection([address, *client.addresses], server.trust)) as other:
        assert other.call("echo", 1, int) == 1


def test_an_address_with_no_host_is_not_taken_for_this_machine(server):
    with pytest.raises(Unreachable, match="names no host"):
        ManagerConnection([f":{server.server_port}"], server.trust).call("echo", 1, int)


def test_a_proxy_is_asked_with_the_very_bytes_of_the_login():
    ours, proxy = socket.socketpair()
    with ours, proxy:
        proxy.sendall(b"HTTP/1.1 407 Who are you\r\n\r\n")
        assert connections.ask_for_tunnel(ours, Way("[::1]:9620", "é:a%2Fb@localhost:1")) == 407
        assert proxy.recv(1000).decode().splitlines() == [
            "CONNECT [::1]:9620 HTTP/1.1",
            "Host: [::1]:9620",
            "Proxy-Authorization: Basic w6k6YS9i",
            "",
        ]
