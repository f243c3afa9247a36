"""Real processes under the real keeper. On a Mac they are confined too."""

import asyncio
import errno
import os
import pickle
import signal
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from idlepool.protocol.grants import Grants
from idlepool.workstation.findings import Verdict
from idlepool.workstation.macos.sandbox import choice, patrol, reclaim, wipe
from idlepool.workstation.macos.sandbox.examination import examine_control
from idlepool.workstation.macos.sandbox.seatbelt import MacSandbox, kill_orphans
from idlepool.workstation.sandbox.interface import CannotExecute, Level, SandboxFailure, SoftwareFolder
from rigs.mac_jobs import DAEMON, launch_of, printed_pids, run, states, until
from rigs.waiting import wait_until

FAMILY = f"{DAEMON}; echo $$; exec sleep 60"
AGENT = """
import asyncio, pickle, sys
from idlepool.workstation.macos.sandbox.seatbelt import MacSandbox

async def main(root, program, launch):
    job = await MacSandbox(root, program, ()).start(launch, idle=False)
    await asyncio.to_thread(input)
    print(job.freeze(), flush=True)
    await job.wait()

asyncio.run(main(*pickle.loads(bytes.fromhex(sys.argv[1]))))
"""
SANDBOX_EXEC = "/usr/bin/sandbox-exec" if sys.platform == "darwin" else None


@pytest.fixture
def sandbox(tmp_path):
    (root := tmp_path.resolve() / "scratch").mkdir()
    return MacSandbox(root, SANDBOX_EXEC, ())


def stand_in(tmp_path, script):
    (program := tmp_path / "sandbox-exec").write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o700)
    return str(program)


def test_arguments_variables_streams_and_exit_code_arrive_unchanged(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("OWNERS_SECRET", "x")
    odd = "a 'b' \"c\" $(d) `e` \\ é\nf"
    (stdin := tmp_path / "in").write_text("typed")
    script = 'printf "%s|" "$1" "$2" "$ODD" "$OWNERS_SECRET" "$(cat)"; echo trouble >&2; exit 139'
    launch = launch_of(sandbox, script, odd, "", environment={"ODD": odd}, stdin=stdin)
    (launch.scratch / "job").rename(launch.scratch / "n=1")
    ended = run(sandbox, replace(launch, argv=["./n=1", *launch.argv[1:]]))
    assert (ended.code, ended.signal) == (139, None)
    assert (launch.stdout.read_text(), launch.stderr.read_text()) == (f"{odd}||{odd}||typed|", "trouble\n")


@pytest.mark.parametrize(
    ("program", "number"),
    [(b"#!/no/such/shell\n", errno.ENOENT), (b"#!/bin/sh\r\necho\r\n", errno.ENOENT), (b"MZ\0\0", errno.ENOEXEC)],
)
def test_a_program_that_cannot_start_is_the_jobs_fault(sandbox, program, number):
    with pytest.raises(CannotExecute) as raised:
        run(sandbox, launch_of(sandbox, program))
    assert raised.value.errno == number


def test_a_daemon_is_frozen_thawed_and_killed_with_its_job_and_a_bystander_is_not(sandbox):
    async def story():
        job = await sandbox.start(launch := launch_of(sandbox, FAMILY))
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=launch.scratch) as bystander:
            pids = await until(lambda: printed_pids(launch, 2), "the daemon")
            assert {psutil.Process(pid).nice() for pid in pids} == {19}
            job.freeze()
            await until(lambda: states(pids) == {"stopped"}, "the freeze")
            assert job.freeze() == 2
            job.thaw()
            await until(lambda: not states(pids) & {"stopped", "gone"}, "the thaw")
            job.freeze()
            job.soft_kill(signal.SIGTERM)
            assert (await job.wait()).signal == signal.SIGTERM
            assert states(pids) == {"gone"}
            assert not states([bystander.pid]) & {"stopped", "gone"}
        assert job.freeze() == 0

    asyncio.run(story())


def test_a_daemons_processor_time_is_counted(sandbox):
    async def story():
        burner = DAEMON.replace("sleep 60", "1 while (times)[0] < 0.4; sleep 60")
        job = await sandbox.start(launch_of(sandbox, f"{burner}; exec sleep 60"), idle=False)
        await until(lambda: job.usage().user_seconds >= 0.35, "its time")
        job.kill()
        assert 0.35 <= (await job.wait()).usage.user_seconds < 1

    asyncio.run(story())


@pytest.mark.parametrize("killed", ["agent", "keeper", "both"])
def test_a_frozen_job_does_not_outlive_those_who_watch_it(sandbox, killed):
    launch = launch_of(sandbox, FAMILY)
    command = [sys.executable, "-c", AGENT, pickle.dumps((sandbox.scratch_root, SANDBOX_EXEC, launch)).hex()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as agent:
        try:
            pids = wait_until(lambda: printed_pids(launch, 2), "the daemon")
            os.write(agent.stdin.fileno(), b"\n")
            wait_until(lambda: states(pids) == {"stopped"}, "the freeze")
            kill_orphans(sandbox.scratch_root)
            assert states(pids) == {"stopped"}
            [keeper] = psutil.Process(agent.pid).children()
            if killed == "both":
                keeper.suspend()
            if killed != "keeper":
                agent.kill()
            if killed != "agent":
                keeper.kill()
            if killed == "both":
                wait_until(lambda: states([keeper.pid]) == {"gone"}, "the keeper's end")
                kill_orphans(sandbox.scratch_root)
            wait_until(lambda: states(pids) == {"gone"}, "the job's end")
        finally:
            agent.kill()


def test_doctor_sees_each_limit_and_the_freeze_hold(sandbox):
    findings = asyncio.run(examine_control(sandbox))
    assert [each.verdict for each in findings] == [Verdict.HOLDS] * 4, findings
    assert not list(sandbox.scratch_root.iterdir())


def test_a_job_that_writes_into_the_owners_reserve_is_stopped(sandbox, monkeypatch):
    monkeypatch.setattr(patrol, "spare_kib", lambda folder: -1)
    script = "for n in $(seq 40); do dd if=/dev/zero of=$n bs=1048576 count=1; sleep 0.2; done"
    assert run(sandbox, launch_of(sandbox, script)).excess.resource == "room"


def test_a_sandbox_that_does_not_hold_is_refused(tmp_path):
    leaky = stand_in(tmp_path, 'while [ "$1" = -D ] || [ "$1" = -p ]; do shift 2; done; exec "$@"')
    found = asyncio.run(choice.choose(tmp_path / "scratch", leaky, ()))
    assert found.level is Level.NONE and not found.refusal
    for escape in ("read a file", "write a file", "link to a file", "signal another", "use the network"):
        assert escape in found.advice
    assert found.enforceable(Grants(network=True))[0] == Grants()
    with pytest.raises(SandboxFailure, match="only the full sandbox"):
        run(found, launch_of(found, "true", grants=Grants(network=True)))


def test_a_profile_that_macos_rejects_is_the_machines_fault_and_is_quoted(tmp_path):
    broken = stand_in(tmp_path, "echo 'sandbox-exec: unbound variable' >&2; exit 65")
    found = asyncio.run(choice.choose(tmp_path / "scratch", broken, ()))
    assert found.level is Level.NONE and "unbound variable" in found.advice


def test_no_job_runs_as_root(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    found = asyncio.run(choice.find_sandbox(tmp_path / "scratch"))
    with pytest.raises(SandboxFailure, match="runs as root"):
        run(found, launch_of(found, "true"))


def test_locked_and_deep_leftovers_are_wiped_and_links_not_followed(tmp_path):
    (outside := tmp_path / "outside").write_text("kept")
    outside.chmod(0o200)
    (tree := tmp_path / "tree").mkdir()
    subprocess.run(["perl", "-e", 'for (1..1500) { mkdir "deep"; chdir "deep" }'], cwd=tree, check=True)
    (tree / "link").symlink_to(outside)
    (tree / "result").touch(0)
    (tree / "deep").chmod(0)
    reclaim(tree)
    assert (tree / "result").stat().st_mode & 0o777 == 0o400
    wipe(tree)
    assert not tree.exists() and outside.stat().st_mode & 0o777 == 0o200


def test_a_frozen_job_that_keeps_being_woken_is_killed(sandbox):
    async def story():
        job = await sandbox.start(launch_of(sandbox, "ulimit -t 20; while :; do :; done"), idle=False)
        job.freeze()
        while not job.ending.done():
            job.tree.signal(signal.SIGCONT)
            await asyncio.sleep(0.02)
        ended = await job.wait()
        assert ended.signal == signal.SIGKILL and ended.usage.user_seconds < 10

    asyncio.run(story())


def test_what_an_interrupted_self_test_left_is_swept(sandbox):
    (left := sandbox.scratch_root / "self-test-old").mkdir()
    os.utime(left, (0, 0))
    asyncio.run(choice.choose(sandbox.scratch_root, "/no/sandbox-exec", ()))
    assert not list(sandbox.scratch_root.iterdir())


def test_a_job_runs_a_program_that_a_build_left_and_only_the_build_pays_for_the_disk(sandbox):
    (folder := sandbox.scratch_root / "my software").mkdir()
    seen = sandbox.software_as_seen(folder)
    script = (
        r"""cd "$1"; printf '#!/bin/sh\necho brought\n' > tool; chmod +x tool; head -c 2000000 /dev/urandom > big"""
    )
    build = launch_of(sandbox, f"{script}; sleep 60", seen, software=SoftwareFolder(folder, True), disk_kib=1024)
    assert run(sandbox, build).excess.resource == "disk"
    job = launch_of(sandbox, "", argv=["tool"], environment={"PATH": f"/bin:{seen}"}, software=SoftwareFolder(folder))
    ended = run(sandbox, job)
    assert job.stdout.read_text() == "brought\n" and ended.usage.peak_disk_kib < 1024
    with pytest.raises(CannotExecute):
        run(sandbox, replace(job, environment={}))
    with pytest.raises(SandboxFailure, match="image"):
        run(sandbox, replace(job, software=SoftwareFolder(folder, is_root=True)))
