"""The system agent's socket and what stands behind it, with an agent that only keeps a status."""

import asyncio
import os
import socket
import threading
from contextlib import ExitStack

import msgspec
import pytest
from msgspec.structs import replace

from idlepool.home import Home
from idlepool.workstation.control.client import AgentNotRunning, ControlClient
from idlepool.workstation.control.finding import agents_home
from idlepool.workstation.control.messages import GetStatus, MachineStatus, Mood, PolicyView, Report, Watch
from idlepool.workstation.control.server import MAX_CALLS_PER_ACCOUNT, ControlServer
from idlepool.workstation.logins.everyone import Everyone
from idlepool.workstation.logins.installs import prepare_folders
from idlepool.workstation.logins.merging import SOMEONE_IS_HERE
from idlepool.workstation.logins.reception import Reception
from idlepool.workstation.logins.screenless import screenless_presence
from idlepool.workstation.presence.reading import Reading
from rigs.waiting import wait_until

STRANGER = 64999
STATUS = MachineStatus(
    "desk", Mood.OWNER_ACTIVE, "Owner", "Idle", SOMEONE_IS_HERE, False, None, True, "full", "policy.conf", (), ()
)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("IDLEPOOL_ROOT", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "own"))
    monkeypatch.delenv("IDLEPOOL_HOME", raising=False)
    return Home.system()


@pytest.fixture
def reception(home, tmp_path):
    prepare_folders(home)
    reception = Reception(home, Everyone(screenless_presence(), tmp_path, None))
    server, loop = ControlServer(home.control_socket, reception), asyncio.new_event_loop()
    loop.run_until_complete(server.start(lambda request: STATUS))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield reception

    async def finish():
        server.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run_coroutine_threadsafe(finish(), loop).result(20)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_a_sign_is_shown_only_to_the_account_that_reported_it(home, reception):
    client = ControlClient(home.control_socket)
    with client.connect(Report(""), 20) as connection:
        connection.sendall(msgspec.json.encode(Reading(0, 0, 0, 0, sign="A video or a call is on.")) + b"\n")
        wait_until(lambda: client.ask(GetStatus()).reason == "A video or a call is on.", "the account's own sign")
        assert reception.shown_to(STRANGER, STATUS).reason == SOMEONE_IS_HERE


def test_only_administrators_see_the_ads_of_jobs(reception):
    status = replace(STATUS, views=(PolicyView({}), PolicyView({}, {"Environment": "KEY=secret"})))
    assert reception.shown_to(os.geteuid(), status).views == status.views
    assert reception.shown_to(STRANGER, status).views == (PolicyView({}),)


@pytest.mark.parametrize("line", [b"hello\n", b'{"console_idle": "long"}\n', b"x" * 5000])
def test_a_reporter_that_talks_nonsense_is_hung_up_on(home, reception, line):
    client = ControlClient(home.control_socket)
    with client.connect(Report(""), 20) as connection:
        connection.sendall(line)
        while connection.recv(4096):
            pass
    assert client.ask(GetStatus()).name == "desk"


def test_one_account_cannot_use_up_the_agents_connections(home, reception):
    client = ControlClient(home.control_socket)
    with ExitStack() as calls:
        for _ in range(MAX_CALLS_PER_ACCOUNT):
            assert calls.enter_context(client.connect(Watch(), 20)).recv(1)
        with pytest.raises(AgentNotRunning):
            client.ask(GetStatus())


def test_commands_go_to_the_system_unless_the_account_runs_its_own_agent(home, monkeypatch, tmp_path):
    own = Home.current()
    assert agents_home() == own != home
    prepare_folders(home)
    assert Home.current() == home

    monkeypatch.setattr(os, "geteuid", lambda: STRANGER)
    assert agents_home() == home
    own.agent_folder.mkdir(parents=True)
    monkeypatch.chdir(own.agent_folder)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(own.control_socket.name)
        listener.listen()
        assert agents_home() == own
    assert agents_home() == home
    monkeypatch.setenv("IDLEPOOL_HOME", str(tmp_path / "apart"))
    assert agents_home() == Home.at(tmp_path / "apart")
