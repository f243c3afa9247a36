"""The control pipe, the one-agent claim, private files, shims and Ctrl-C."""

import asyncio
import signal
import subprocess
import threading
from contextlib import closing, suppress

import pytest
import win32security

from idlepool.accounts import ADMINISTRATORS, LOCAL_SYSTEM, this_account
from idlepool.cli.condor.scripts import write_shims
from idlepool.durable import write_file
from idlepool.errors import UserError
from idlepool.interrupts import interrupts_noted
from idlepool.locks import try_lock
from idlepool.workstation.control import pipe
from idlepool.workstation.logins.claim import CoreClaim


async def name_the_caller(reader, writer):
    await reader.readline()
    writer.write(pipe.account_of(writer, as_elevated=False).encode() + b"\n")
    writer.close()


def while_listening(path, work, serve=name_the_caller):
    async def run():
        close = await pipe.listen(path, serve, public=True, limit=4096)
        try:
            return await asyncio.to_thread(work)
        finally:
            close()

    return asyncio.run(run())


def call(path, timeout=20):
    with pipe.dial(path, timeout) as connection:
        connection.sendall(b"hello\n")
        return connection.makefile("rb").read().decode().strip()


def test_callers_are_known_by_their_token_even_after_one_that_says_nothing(tmp_path):
    def work():
        pipe.dial(tmp_path, 1).close()
        return [call(tmp_path) for _ in range(5)]

    assert while_listening(tmp_path, work) == [this_account()] * 5


def test_a_silent_agent_is_a_timeout_and_an_absent_one_is_not_found(tmp_path):
    async def say_nothing(reader, writer):
        with closing(writer):
            await reader.read()

    with pytest.raises(FileNotFoundError):
        call(tmp_path)
    with pytest.raises(TimeoutError):
        while_listening(tmp_path, lambda: call(tmp_path, 0.1), say_nothing)


@pytest.mark.real_windows
def test_an_agent_does_not_share_a_name_that_is_taken(tmp_path):
    with pytest.raises(UserError, match="has taken the agent's pipe"):
        while_listening(tmp_path, lambda: while_listening(tmp_path, lambda: None))


def test_a_caller_refuses_a_pipe_that_is_not_its_own_or_the_systems(tmp_path, monkeypatch):
    def work():
        monkeypatch.setattr(pipe, "this_account", lambda: "S-1-5-21-1-2-3-4")
        return call(tmp_path)

    with pytest.raises(UserError, match="has taken the agent's pipe"):
        while_listening(tmp_path, work)


def test_one_agent_at_a_time_holds_the_cores(tmp_path):
    with closing(CoreClaim(tmp_path)) as second:
        with closing(CoreClaim(tmp_path)) as first:
            assert (first.take(), second.take()) == (True, False)
        assert second.take()


def test_a_lock_has_one_holder(tmp_path):
    with try_lock(tmp_path / "lock"):
        assert try_lock(tmp_path / "lock") is None
    try_lock(tmp_path / "lock").close()


def test_a_file_is_replaced_once_its_reader_lets_go(tmp_path):
    write_file(tmp_path / "file", b"old")
    threading.Timer(0.1, (tmp_path / "file").open("rb").close).start()
    write_file(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"


@pytest.mark.real_windows
def test_a_secret_is_for_its_account_and_the_administrators(tmp_path):
    write_file(tmp_path / "file", b"secret")
    security = win32security.GetFileSecurity(str(tmp_path / "file"), win32security.DACL_SECURITY_INFORMATION)
    rules = security.GetSecurityDescriptorDacl()
    allowed = {win32security.ConvertSidToStringSid(rules.GetAce(index)[2]) for index in range(rules.GetAceCount())}
    assert allowed == {this_account(), LOCAL_SYSTEM, ADMINISTRATORS}


def test_a_shim_passes_on_quoted_words_and_the_exit_code(tmp_path):
    write_shims(folder := tmp_path / "my shims")
    line = f'"{folder / "condor_q"}" -constraint "a && b < * |"'
    done = subprocess.run(line, shell=True, input="", capture_output=True, text=True)
    assert done.returncode == 1 and "ERROR: the constraint 'a && b < * |' is not" in done.stderr, done

    (folder / "condor_rm.exe").touch()
    with pytest.raises(UserError, match="not one of idlepool's shims"):
        write_shims(folder)


def test_a_ctrl_c_that_was_dropped_is_raised_again():
    with pytest.raises(KeyboardInterrupt), interrupts_noted(), suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
