"""What holds at every level: a job starts as it was asked to, and its fate is told truly."""

import asyncio
import errno
import os
import signal
import uuid
from pathlib import Path

import pytest

from idlepool.workstation.sandbox import nursery, reclaim
from idlepool.workstation.sandbox.interface import CannotExecute, SandboxFailure
from idlepool.workstation.sandbox.launching import Launcher

PYTHON = "#!/usr/bin/python3 -IS\n"
needs_python = pytest.mark.needs("system-numpy")


def test_a_job_reads_its_inputs_and_leaves_its_outputs(bench):
    attempt = bench.prepare('cat - data/b > data/both; printf "%s|" "$@"; echo trouble >&2; echo x > "$TMPDIR/temp"')
    (attempt.scratch / "data").mkdir(mode=0o700)
    for name, text in ("a", "one\n"), ("data/b", "two\n"):
        (attempt.scratch / name).write_text(text)
        (attempt.scratch / name).chmod(0o600)
    assert attempt.start("two words", "", "$é*", stdin=attempt.scratch / "a").wait().code == 0
    assert (attempt.stdout, attempt.stderr) == ("two words||$é*|", "trouble\n")
    assert (attempt.scratch / "data/both").read_text() == "one\ntwo\n"
    assert sorted(os.listdir(attempt.scratch)) == ["a", "data", "job"]


def test_streams_can_be_opened_by_name(bench):
    attempt = bench.prepare("cat /dev/stdin > /dev/stdout; echo two > /dev/stderr; echo three >&2")
    (attempt.folder / "input").write_text("one\n")
    (attempt.folder / "input").chmod(0o600)
    attempt.start(stdin=attempt.folder / "input").wait()
    assert (attempt.stdout, attempt.stderr) == ("one\n", "two\nthree\n")


def test_both_streams_can_share_one_file(bench):
    attempt = bench.prepare("echo one; echo two >&2; echo three")
    attempt.start(stderr=attempt.folder / "stdout").wait()
    assert attempt.stdout == "one\ntwo\nthree\n"


def test_outputs_that_the_job_locked_can_be_reclaimed(bench):
    attempt = bench.run("mkdir out; echo kept > out/result; chmod 000 out/result out .")
    reclaim(attempt.folder)
    assert (attempt.scratch / "out/result").read_text() == "kept\n"


@pytest.mark.parametrize(
    ("script", "code", "number"),
    [
        ("exit 127", 127, None),
        ("exit 139", 139, None),
        ("kill -SEGV $$", None, signal.SIGSEGV),
        ("kill -PIPE $$", None, signal.SIGPIPE),
        ("trap '' TERM; kill 0; exit 3", 3, None),
    ],
)
def test_the_fate_is_the_true_one(bench, script, code, number):
    ended = bench.run(script).exit
    assert (ended.code, ended.signal) == (code, number)


@pytest.mark.parametrize(
    ("program", "changes", "number"),
    [
        ("#!/no/such/interpreter\n", {}, errno.ENOENT),
        ("#!/bin/sh\r\necho saved on Windows\r\n", {}, errno.ENOENT),
        (b"MZ\x90\x00 a Windows program", {}, errno.ENOEXEC),
        ("", {"argv": ["/usr/bin/no-such-program"]}, errno.ENOENT),
        ("", {"argv": ["./job", "x" * 3_000_000]}, errno.E2BIG),
        ("", {"argv": ["./job", "a\0b"]}, errno.EINVAL),
        ("", {"environment": {"A=B": "c"}}, errno.EINVAL),
    ],
    ids=["interpreter", "crlf", "format", "missing", "huge-argument", "nul", "bad-name"],
)
def test_a_program_that_cannot_start_is_told_apart(bench, program, changes, number):
    with pytest.raises(CannotExecute) as raised:
        bench.start(program, **changes)
    assert raised.value.errno == number


def test_a_fault_of_the_machine_is_not_blamed_on_the_job(bench):
    attempt = bench.prepare("true")
    with pytest.raises(SandboxFailure, match="No such file"):
        attempt.start(stdout=attempt.folder / "gone" / "stdout")


def test_the_environment_is_the_jobs_own_over_the_defaults(bench, monkeypatch):
    monkeypatch.setenv("DISPLAY", ":77")
    monkeypatch.setenv("LD_LIBRARY_PATH", os.environ.get("LD_LIBRARY_PATH", "/agents/libraries"))
    own = {"PATH": "/nowhere", "odd.name-1": "a b\n'c' $d", "PYTHONHOME": "/nowhere"}
    printed = bench.output_of("", argv=["/usr/bin/env", "-0"], environment=own, cpus=3)
    seen = dict(entry.split("=", 1) for entry in printed.split("\0")[:-1])
    assert own.items() <= seen.items()
    assert seen["OMP_NUM_THREADS"] == "3"
    assert not {"DISPLAY", "LD_LIBRARY_PATH", "PYTEST_CURRENT_TEST"} & seen.keys()


def test_home_is_the_working_folder(bench):
    assert bench.output_of('echo found > "$HOME/file"; cd /usr; cat "$_CONDOR_SCRATCH_DIR/file"') == "found\n"


def test_the_jobs_environment_reaches_no_process_but_the_job(bench):
    library = f"/no/such/{uuid.uuid4()}.so"
    attempt = bench.start("", argv=["/bin/sleep", "600"], environment={"LD_PRELOAD": library})
    bench.wait_until(lambda: attempt.stderr, "the loader's complaint")
    assert attempt.stderr.count(library) == 1
    assert len(attempt.pids()) == 1
    assert not any(library in command for command in read_of_every_process("cmdline").values())


def test_the_job_inherits_nothing_and_is_not_root(bench, tmp_path):
    ignored = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    try:
        with open(tmp_path / "agents-own", "w") as file:
            os.set_inheritable(file.fileno(), True)
            attempt = bench.start("", argv=["/bin/sleep", "600"])
    finally:
        signal.signal(signal.SIGHUP, ignored)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    [pid] = bench.wait_until(attempt.pids, "the job")
    bench.wait_until(lambda: status_of(pid)["State"][0] == "S", "the job to settle")
    status = status_of(pid)
    assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]
    assert {int(status[name][0], 16) for name in ("SigIgn", "SigBlk", "CapPrm", "CapEff")} == {0}
    assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
    assert status["NoNewPrivs"] == ["1"]


def test_the_job_comes_last_for_the_processor_and_disk_and_first_for_the_oom_killer(bench):
    attempt = bench.start("setsid sleep 600 & ionice; exec sleep 600")
    attempt.wait_for_output("idle")
    bench.wait_until(lambda: len(set(map(os.getsid, attempt.pids()))) == 2, "a second session")
    for pid in attempt.pids():
        assert os.sched_getscheduler(pid) == os.SCHED_IDLE
        assert os.getpriority(os.PRIO_PROCESS, pid) == 19
        assert Path(f"/proc/{pid}/oom_score_adj").read_text() == "1000\n"
        if (autogroup := Path(f"/proc/{pid}/autogroup")).exists():
            bench.wait_until(lambda file=autogroup: file.read_text().endswith("nice 19\n"), "the autogroup's nice")


@pytest.mark.skipif(os.geteuid() != 0, reason="the kernel rations an ordinary account's changes to autogroups")
@pytest.mark.skipif(not Path("/proc/self/autogroup").exists(), reason="this kernel has no autogroups")
def test_under_root_jobs_that_start_close_together_are_all_idle_from_their_start(bench):
    async def autogroup_at_start(attempt):
        job = await bench.sandbox.start(attempt.launch())
        return Path(f"/proc/{job.first}/autogroup").read_text().split()[-1]

    async def start_all():
        return await asyncio.gather(*(autogroup_at_start(bench.prepare("exec sleep 600")) for _ in range(4)))

    assert bench.runner.run(start_all()) == ["19"] * 4


def test_jobs_started_together_keep_apart(bench):
    attempts = [bench.prepare(f"exit {number}") for number in range(5)]

    async def run(attempt):
        return (await (await bench.sandbox.start(attempt.launch())).wait()).code

    async def run_all():
        return await asyncio.gather(*map(run, attempts))

    assert bench.runner.run(run_all()) == [0, 1, 2, 3, 4]


def test_nothing_is_left_of_jobs_that_ended_failed_or_were_cancelled_in_starting(bench, monkeypatch):
    async def cancel_start(attempt, delay):
        starting = asyncio.create_task(bench.sandbox.start(attempt.launch()))
        await asyncio.sleep(delay)
        if not starting.cancel():
            starting.result().kill()

    def holdings():
        children = {
            pid for pid, status in read_of_every_process("status").items() if f"PPid:\t{os.getpid()}\n" in status
        }
        return children, len(os.listdir("/proc/self/fd"))

    def wait_for_quiet():
        bench.wait_until(lambda: not asyncio.all_tasks(bench.runner.get_loop()), "the starts to be undone")

    monkeypatch.setattr(nursery, "LINGER_SECONDS", 0.1)
    bench.run("true")
    wait_for_quiet()
    before = holdings()
    bench.run("true")
    with pytest.raises(CannotExecute):
        bench.start(b"\0")
    for delay in 0, 0.005, 0.02:
        bench.runner.run(cancel_start(bench.prepare("exec sleep 600"), delay))
    wait_for_quiet()
    assert holdings() == before


def test_a_start_that_is_cut_short_by_shutdown_still_reaps_its_process(bench, monkeypatch):
    async def tell_and_shut_down(launcher, orders):
        await tell(launcher, orders)
        if b"./job" in orders:
            raise asyncio.CancelledError

    tell = Launcher.tell
    monkeypatch.setattr(Launcher, "tell", tell_and_shut_down)
    attempt = bench.prepare("exec sleep 600")
    with pytest.raises(asyncio.CancelledError):
        attempt.start()
    assert attempt.pids() == []


@pytest.mark.needs("gcc")
def test_gcc_compiles_and_its_program_runs(bench):
    script = """echo 'int puts(const char *); int main(void) { return puts("hello") < 0; }' > a.c; cc a.c && ./a.out"""
    assert bench.output_of(script) == "hello\n"


@needs_python
def test_python_runs_threads_and_subprocesses(bench):
    script = (
        "import os, threading; threading.Thread(target=os.system, args=['echo a b | awk \"{print \\\\$2}\"']).start()"
    )
    assert bench.output_of(PYTHON + script) == "b\n"


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def read_of_every_process(name):
    found = {}
    for file in Path("/proc").glob(f"[0-9]*/{name}"):
        try:
            found[file.parent.name] = file.read_text(errors="replace")
        except OSError:
            continue
    return found
