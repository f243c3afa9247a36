"""What a grant opens, and what stays shut. Every target is one that the test itself sets up."""

import os
import socket
import tempfile
import uuid
from pathlib import Path

import pytest

from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox import grant_trials, granting, wipe
from idlepool.workstation.sandbox.interface import Level, SandboxFailure
from idlepool.workstation.sandbox.launcher import landlock

pytestmark = [pytest.mark.parametrize("level", [Level.FULL]), pytest.mark.needs("bubblewrap", "system-numpy")]
needs_port_rules = pytest.mark.skipif(landlock.version() < landlock.GUARDS_PORTS_SINCE, reason="needs Linux 6.7")

NETWORK = Grants(network=True)
WHICH_WORK = """#!/usr/bin/python3 -IS
import os, sys
from socket import *
for statement in sys.argv[1:]:
    try:
        exec(statement)
        print(statement)
    except OSError:
        continue
"""
OWN_SOCKET = "s = create_server('/tmp/own', family=AF_UNIX); socket(AF_UNIX).connect('/tmp/own')"


@pytest.fixture
def lab():
    folder = Path(tempfile.mkdtemp(dir="/var/tmp"))
    for path in folder, folder / "data", folder / "results":
        path.mkdir(exist_ok=True)
        path.chmod(0o777)
    yield folder
    wipe(folder)


@pytest.fixture(params=["this-kernel", "linux-6.7"])
def version(request, monkeypatch):
    version = landlock.version() if request.param == "this-kernel" else min(landlock.version(), 4)
    monkeypatch.setattr(landlock, "version", lambda: version)
    return version


def check(bench, grants, allowed, refused):
    assert bench.sandbox.enforceable(grants) == (grants, "")
    assert bench.output_of(WHICH_WORK, *allowed, *refused, grants=grants).splitlines() == allowed


@needs_port_rules
def test_the_network_opens_no_way_to_a_display_or_a_bus(bench, version):
    abstract = f"\0{uuid.uuid4()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        grant_trials._listen_like_a_display() as display,
        socket.create_server(abstract, family=socket.AF_UNIX),
    ):
        allowed = [f"create_connection(('localhost', {server.getsockname()[1]}))", "socket(type=SOCK_DGRAM)"]
        allowed += [OWN_SOCKET] * (version >= landlock.GUARDS_ABSTRACT_SOCKETS_SINCE)
        refused = [
            f"socket(AF_UNIX).connect({abstract!r})",
            f"socket().connect({display.getsockname()})",
            f"socket(AF_INET6).connect(('::ffff:127.0.0.1', {display.getsockname()[1]}))",
            f"socket(proto=262).connect({display.getsockname()})",
            f"socket().sendto(b'x', MSG_FASTOPEN, {display.getsockname()})",
        ]
        check(bench, NETWORK, allowed, refused)


@needs_port_rules
def test_with_the_network_come_the_machines_names_and_certificates(bench, monkeypatch, tmp_path):
    for name, text in ("resolv.conf", "nameserver 127.0.0.9\n"), ("hosts", "127.0.0.7 lab-server\n"):
        (tmp_path / name).write_text(text)
        monkeypatch.setitem(granting.NAME_FILES, f"/etc/{name}", tmp_path / name)
    script = """#!/usr/bin/python3 -IS
import socket, ssl
print(socket.gethostbyname("lab-server"), *open("/etc/resolv.conf").read().split())
print(ssl.create_default_context().cert_store_stats()["x509_ca"] > 0)
"""
    assert bench.output_of(script, grants=NETWORK).split() == ["127.0.0.7", "nameserver", "127.0.0.9", "True"]


def test_folders_appear_under_their_own_paths_and_their_sockets_stay_shut(bench, lab, version):
    (lab / "data/input").write_text("1")
    (lab / "data/out").symlink_to(lab / "private")
    (lab / "private").write_text("2")
    named = str(lab / "results/socket")
    with socket.create_server(named, family=socket.AF_UNIX):
        os.chmod(named, 0o777)
        allowed = [f"open('{lab}/data/input')", f"open('{lab}/results/new', 'w')"]
        allowed += ["os.makedirs('a/b'); os.rename('a/b', 'b')"]
        allowed += [OWN_SOCKET] * (version >= landlock.GUARDS_NAMED_SOCKETS_SINCE)
        refused = [f"open('{lab}/data/new', 'w')", f"open('{lab}/data/out')", f"socket(AF_UNIX).connect({named!r})"]
        check(bench, Grants(False, (f"{lab}/data",), (f"{lab}/results",)), allowed, refused)
    assert (lab / "results/new").exists()


def test_unsafe_folders_are_withheld_each_with_its_reason(bench, lab):
    (lab / "link").symlink_to(bench.sandbox.scratch_root)
    (lab / "results/inner").mkdir()
    own = "would show jobs idlepool's own files"
    reasons = {
        "/": own,
        str(bench.sandbox.scratch_root.parent): own,
        f"{lab}/link": own,
        "/proc": "belongs to the running system",
        "/etc": "would hide a folder",
        "data": "is not the full path",
        f"{lab}/missing": "is not the full path",
        f"{lab}/results/inner": "is inside the writable",
    }
    given, said = bench.sandbox.enforceable(Grants(False, (*reasons, f"{lab}/data"), (f"{lab}/results",)))
    assert given == Grants(False, (f"{lab}/data",), (f"{lab}/results",))
    for folder, reason in reasons.items():
        assert f"get {folder}, because it {reason}" in said
    with pytest.raises(SandboxFailure, match=own):
        bench.start("true", grants=Grants(readable=(f"{lab}/link",)))


def test_a_folder_that_jobs_cannot_write_is_withheld_until_it_is_mended(bench, lab):
    grants = Grants(writable=(f"{lab}/results",))
    (lab / "results").chmod(0o555)
    given, said = bench.sandbox.enforceable(grants)
    assert (given, "could not write to it" in said, "`nobody`" in said) == (Grants(), True, os.geteuid() == 0)
    (lab / "results").chmod(0o777)
    assert bench.sandbox.enforceable(grants) == (grants, "")


@needs_port_rules
def test_a_fence_that_fails_its_trial_is_not_trusted(bench, monkeypatch):
    monkeypatch.setattr(granting, "closed_ports", list)
    given, said = bench.sandbox.enforceable(NETWORK)
    assert (given, "could reach a display over TCP" in said) == (Grants(), True)


def test_an_old_kernel_gives_no_network(bench, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 3)
    given, said = bench.sandbox.enforceable(NETWORK)
    assert (given, "Linux 6.7" in said) == (Grants(), True)


def test_a_trial_runs_once_and_only_when_asked_for(bench, lab, monkeypatch):
    grants = Grants(readable=(str(lab),))
    bench.sandbox.enforceable(grants)
    monkeypatch.delattr(grant_trials, "attempt")
    assert [bench.sandbox.enforceable(each) for each in (Grants(), grants)] == [(Grants(), ""), (grants, "")]
