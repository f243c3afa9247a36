"""Real processes with loops that really stick. Only the time between looks is shortened."""

import os
import pty
import signal
import socket
import subprocess
import sys
import time

import pytest

from idlepool import watchdog
from rigs.pool import Marker
from rigs.waiting import wait_until

DAEMON = """
import asyncio, ctypes, os, sys, time
from idlepool import watchdog
watchdog.LOOK_SECONDS = 0.1
LONGER_THAN_PATIENCE = watchdog.backstop_seconds("manager") + 1

async def serve():
    with watchdog.watched("manager"):
        print("serving", flush=True)
        {}
asyncio.run(serve())
"""
STICKS_ON_REQUEST = """
import signal, sys, time
from idlepool import cli, watchdog

def stick(*_):
    watchdog.LOOK_SECONDS = 0.2
    time.sleep(600)
signal.signal(signal.SIGUSR1, stick)
del sys.argv[1]
cli.main()
"""


@pytest.fixture
def start():
    started = []

    def start(body, stdin=subprocess.DEVNULL, **variables):
        command, pipe = [sys.executable, "-c", DAEMON.format(body)], subprocess.PIPE
        started.append(
            subprocess.Popen(command, stdin=stdin, stdout=pipe, stderr=pipe, text=True, env=os.environ | variables)
        )
        assert started[-1].stdout.readline() == "serving\n"
        return started[-1]

    yield start
    for daemon in started:
        daemon.kill()
        daemon.communicate()


@pytest.fixture
def terminal():
    """A daemon at a terminal sets no alarm, which leaves the looks alone to judge it."""
    keyboard, line = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(line, "rb") as stdin:
        yield keys, stdin


def test_a_stuck_loop_ends_its_process_and_says_where(start, terminal):
    daemon = start("while True: time.sleep(0.001)", stdin=terminal[1])
    assert daemon.wait(60) == watchdog.HUNG
    assert "in serve" in daemon.stderr.read()


def test_so_does_code_that_sticks_while_it_holds_the_interpreter(start):
    daemon = start("await asyncio.sleep(1); ctypes.PyDLL(None).sleep(600)")
    assert daemon.wait(60) == -signal.SIGALRM
    assert "in serve" in daemon.stderr.read()


def test_a_long_commit_is_no_hang(start):
    daemon = start("with watchdog.waiting_for_the_disk(): time.sleep(LONGER_THAN_PATIENCE)")
    assert daemon.wait(60) == 0


def test_time_in_which_nothing_ran_is_no_hang(start, terminal):
    keys, stdin = terminal
    daemon = start("await asyncio.to_thread(input); await asyncio.sleep(0.5)", stdin=stdin)
    daemon.send_signal(signal.SIGSTOP)
    time.sleep(4.5)
    daemon.send_signal(signal.SIGCONT)
    keys.write(b"\n")
    assert daemon.wait(60) == 0


@pytest.mark.parametrize("prefix", ["/tmp/", "@"])
def test_systemd_hears_from_the_daemon_and_its_children_do_not_inherit_the_line(start, prefix):
    address = f"{prefix}idlepool-notify-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address.replace("@", "\0"))
        systemd.settimeout(60)
        try:
            body = "print('NOTIFY_SOCKET' in os.environ, flush=True); await asyncio.sleep(600)"
            daemon = start(body, NOTIFY_SOCKET=address)
            assert [systemd.recv(99) for _ in range(4)] == [b"READY=1", *[b"WATCHDOG=1"] * 3]
            assert daemon.stdout.readline() == "False\n"
        finally:
            if prefix != "@":
                os.unlink(address)


def test_a_stuck_agent_takes_its_job_with_it_and_a_stuck_manager_ends_too(pool):
    desk, researcher, marker = pool.workstation("desk", start=False), pool.researcher(), Marker()
    pool.manager.stop()
    for daemon in pool.manager, desk:
        daemon.launcher = (sys.executable, "-c", STICKS_ON_REQUEST)
        daemon.start()
    researcher.submit_script(f"sh -c 'sleep 200; true' {marker}")
    wait_until(marker.processes, desk.log)

    for daemon in pool.manager, desk:
        daemon.process.send_signal(signal.SIGUSR1)

    for daemon in pool.manager, desk:
        assert daemon.process.wait(90) == watchdog.HUNG
        assert "has stopped answering" in daemon.log()
        assert "in stick" in daemon.log()
    wait_until(lambda: not marker.processes(), "the job to go")
