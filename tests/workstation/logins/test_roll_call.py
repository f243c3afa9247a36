import os
import pwd
import queue
import subprocess
import threading

import pytest

from idlepool.workstation.findings import Verdict
from idlepool.workstation.logins.examination import examine
from idlepool.workstation.logins.login import Roll, Source
from idlepool.workstation.logins.roll_call import call_roll, follow_logins
from rigs.logind import NO_SEAT, MockLogind


@pytest.fixture
def root(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("root")
    monkeypatch.setenv("IDLEPOOL_ROOT", str(folder))
    for name in ("DBUS_SYSTEM_BUS_ADDRESS", "IDLEPOOL_HOME"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def logind(root):
    with MockLogind(root) as logind:
        yield logind


@pytest.mark.needs("dbus")
def test_loginds_sessions_are_told_apart(root, logind):
    logind.log_in(1001, "front", Type="wayland")
    logind.log_in(1002, "behind", Active=False, State="online")
    logind.log_in(1003, "vnc", Active=False, Seat=NO_SEAT)
    logind.log_in(1004, "ssh", Type="tty", Remote=True, Seat=NO_SEAT)
    logind.log_in(120, "gdm", Class="greeter")
    logind.log_in(1005, "cron", Type="unspecified", Class="background")
    logind.log_in(1001, "front", Type="unspecified", Class="manager")
    logind.log_in(1006, "gone", State="closing")
    assert [(each.name, each.graphical, each.gets_input, each.greeter) for each in call_roll(root).logins] == [
        ("front", True, True, False),
        ("behind", True, False, False),
        ("vnc", True, True, False),
        ("ssh", False, True, False),
        ("gdm", True, True, True),
    ]
    assert examine()[0][1:3] == (Verdict.HOLDS, "logind lists 4 logins.")


@pytest.mark.needs("dbus")
def test_changes_are_heard_and_a_hung_logind_is_a_fault_until_it_answers(root, logind):
    rolls, stop = queue.Queue(), threading.Event()
    threading.Thread(target=follow_logins, args=(root, rolls.put, stop), daemon=True).start()
    try:
        assert rolls.get(timeout=20) == Roll(Source.LOGIND)
        session = logind.log_in(1001, "desk")
        assert not rolls.get(timeout=20).logins[0].locked
        logind.change(session, LockedHint=True)
        assert rolls.get(timeout=20).logins[0].locked
        logind.hung = True
        logind.log_out(session)
        assert "logind does not answer" in rolls.get(timeout=20).fault
        logind.hung = False
        assert rolls.get(timeout=20) == Roll(Source.LOGIND)
    finally:
        stop.set()


@pytest.mark.needs("utmpdump")
def test_utmp_is_read_where_there_is_no_logind(root):
    assert call_roll(root) == Roll(Source.NONE)
    assert examine()[0].verdict is Verdict.WEAK
    me, alive, dead = pwd.getpwuid(os.getuid()).pw_name, os.getpid(), 2**22 + 1
    records = [(7, alive, "tty7", ":0"), (7, alive, "pts/0", ":0"), (7, alive, "pts/1", "::1"), (7, dead, ":1", ":1")]
    text = "".join(
        f"[{kind}] [{pid:05}] [id  ] [{me:8}] [{line:12}] [{host:20}] [0.0.0.0] [2026-01-01T00:00:00,000000+00:00]\n"
        for kind, pid, line, host in [*records, (8, alive, "tty2", "")]
    )
    written = subprocess.run(["utmpdump", "--reverse"], input=text.encode(), capture_output=True, check=True).stdout
    (root / "run").mkdir()
    (root / "run/utmp").write_bytes(written + b"half a record")
    assert [(each.id, each.account, each.graphical, each.began) for each in call_roll(root).logins] == [
        ("tty7", os.getuid(), True, 1767225600),
        ("pts/1", os.getuid(), False, 1767225600),
    ]
