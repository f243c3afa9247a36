"""A researcher maps a function over the pool. Most of these use the workstation's own Python, which is quicker."""

import asyncio
import io
import itertools
import os
import shutil
import signal
import sys
import threading
import time
import zipfile
from concurrent.futures import as_completed, wait
from importlib import metadata
from pathlib import Path

import pytest

import idlepool
from idlepool.protocol.https import Unreachable
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import parcels
from rigs.cutting_relay import cutting_relay
from rigs.package_sources import package_sources, python_version
from rigs.python_programs import leftovers, output_of, start_file, start_program
from rigs.waiting import wait_until

EXAMPLE = Path(__file__).parents[2] / "examples" / "executor"
same_python = pytest.mark.skipif(
    not python_version().startswith("{}.{}.".format(*sys.version_info)), reason="the system's Python is another version"
)


@pytest.fixture
def desk(pool):
    return pool.workstation("desk")


@pytest.fixture
def researcher(pool):
    return pool.researcher()


def executor_of(researcher, **options):
    return idlepool.Executor(home=researcher.home.state, bring_python=False, **options)


def wheel_of_installed(name):
    """Its file's name and content."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as wheel:
        for file in metadata.files(name):
            if file.suffix != ".pyc":
                wheel.write(file.locate(), str(file))
    return f"{name}-{metadata.version(name)}-py3-none-any.whl", content.getvalue()


def waiter():
    """A function that goes by value, as a notebook's does."""

    def wait_for_go():
        while not os.path.exists("go"):
            time.sleep(0.02)
        return "went"

    return wait_for_go


@same_python
@pytest.mark.slow
def test_results_and_every_kind_of_failure_come_back(desk, researcher, capsys):
    class Picky(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def throw(kind, *arguments):
        raise kind(*arguments)

    table = researcher.write("table.txt", "42")
    with executor_of(researcher, commands={"transfer_input_files": [table]}) as executor:
        quotients = executor.map(lambda a, b: a // b, range(10, 60, 10), [1, 2, 3, 0, 5], chunksize=2)
        good = executor.submit(lambda *, name: print("héllo") or Path(name).read_text(), name="table.txt")
        failures = {
            executor.submit(throw, Picky, 1, 2): (idlepool.RemoteError, "Picky: 1 and 2"),
            executor.submit(lambda: throw(KeyError, threading.Lock())): (idlepool.RemoteError, "KeyError"),
            executor.submit(lambda: threading.Lock()): (idlepool.RemoteError, "a lock, cannot be pickled"),
            executor.submit(os._exit, 7): (idlepool.JobError, "exited with code 7"),
            executor.submit(os.abort): (idlepool.JobError, r"killed by signal 6 \(SIGABRT\)"),
            executor.submit(lambda: __import__("absent")): (idlepool.MissingPackageError, r"absent .* packages=\[\]"),
            executor.submit(lambda: os.remove(*Path().glob("*.result"))): (idlepool.JobError, r"was held: .*\.result"),
        }
        heard = []
        good.add_done_callback(heard.append)
        assert [next(quotients) for _ in range(3)] == [10, 10, 10]
        with pytest.raises(ZeroDivisionError) as caught:
            next(quotients)
        assert f'File "{__file__}"' in str(caught.value.__cause__)
        assert "lambda a, b: a // b" in str(caught.value.__cause__)
        for future in as_completed(failures, timeout=120):
            with pytest.raises(failures[future][0], match=failures[future][1]):
                future.result()
    assert (good.result(), heard, capsys.readouterr().out) == ("42", [good], "héllo\n")
    assert leftovers(researcher) == []
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(int)


@same_python
@pytest.mark.slow
def test_a_call_survives_an_eviction_and_a_restart_and_another_is_cancelled_as_it_runs(pool, desk, researcher):
    with executor_of(researcher) as executor:
        first = executor.submit(waiter())
        wait_until(first.running, "the call to start")
        researcher.run("vacate", "1")
        researcher.wait_for_job(JobStatus=2, NumJobStarts=2)
        pool.manager.kill()
        second = executor.submit(waiter())
        desk.tell_job()
        pool.manager.start()
        assert first.result(120) == "went"
        wait_until(second.running, "the second call to start")
        assert second.cancel() and wait([second], 0).done == {second}
        wait_until(lambda: not researcher.jobs(), "its job to go")
    assert leftovers(researcher) == []


@same_python
@pytest.mark.slow
def test_asyncio_an_endless_map_an_input_and_a_thread_that_is_left_running(desk, researcher, monkeypatch):
    def linger():
        threading.Thread(target=time.sleep, args=[3600]).start()

    async def read_and_linger():
        run = asyncio.get_running_loop().run_in_executor
        return await asyncio.wait_for(asyncio.gather(run(executor, lambda: input()), run(executor, linger)), 120)

    monkeypatch.chdir(researcher.write("typed", "words\n").parent)
    with executor_of(researcher, commands={"input": "typed"}) as executor:
        numbers = itertools.count()
        endless = executor.map(str, numbers, chunksize=2, buffersize=1)
        assert asyncio.run(read_and_linger()) == ["words", None]
        assert (list(itertools.islice(endless, 3)), next(numbers)) == (["0", "1", "2"], 6)
        endless.close()
    assert leftovers(researcher) == []


@same_python
@pytest.mark.slow
def test_a_call_waits_for_periodic_release_only_while_that_can_free_it(desk, researcher):
    commands = {"on_exit_hold": True, "periodic_release": "NumHolds < 2 && time() - EnteredCurrentStatus > 1"}
    with executor_of(researcher, commands=commands) as executor, pytest.raises(idlepool.JobError, match="was held"):
        executor.submit(int).result(120)
    assert researcher.run("history", "-af", "NumHolds") == "2\n"
    assert leftovers(researcher) == []


@same_python
@pytest.mark.slow
def test_a_call_outlasts_cut_connections_and_a_manager_killed_during_its_upload(pool, desk, researcher):
    def restart_once():
        if relay.cuts == 1:
            pool.manager.kill()
            pool.manager.start()

    with cutting_relay(pool.manager, researcher, 2 << 20, restart_once) as relay, executor_of(researcher) as executor:
        assert executor.submit(len, os.urandom(6 << 20)).result(120) == 6 << 20
        executor.shutdown()
        assert relay.cuts >= 2 and len(researcher.json("history")) == 1
        assert leftovers(researcher) == []


@same_python
def test_a_call_runs_once_though_the_manager_never_hears_of_it_and_then_never_answers(desk, researcher, monkeypatch):
    real, clusters = PoolClient.submit, []

    def unanswered(client, submission):
        clusters.append(submission.clusters[0].id)
        if clusters[-1] != clusters[0]:
            real(client, submission)
        raise Unreachable("the connection broke")

    monkeypatch.setattr(PoolClient, "submit", unanswered)
    monkeypatch.setattr(parcels, "_TRIES", 1)
    with executor_of(researcher) as executor:
        assert executor.submit(abs, -1).result(120) == 1
    assert [job["ClusterId"] for job in researcher.json("history")] == clusters[1:]
    assert leftovers(researcher) == []


@pytest.mark.slow
def test_calls_that_no_machine_matches_say_so_and_make_few_clusters(desk, researcher, caplog):
    executor = executor_of(researcher, memory="900TB")
    try:
        late = executor.map(abs, range(300), timeout=0)
        future = executor.submit(abs, 1)
        wait_until(lambda: "waits until a machine matches" in caplog.text, "the warning")
        assert "memory" in caplog.text.lower()
        wait_until(lambda: len(researcher.jobs()) == 301, "every call to be queued")
        assert len({job["ClusterId"] for job in researcher.jobs()}) <= 2
        with pytest.raises(TimeoutError):
            next(late)
        wait_until(lambda: len(researcher.jobs()) == 1, "the map's jobs to go")
    finally:
        executor.shutdown(cancel_futures=True)
    assert future.cancelled() and leftovers(researcher) == []


@pytest.mark.parametrize(
    ("how", "waiting"),
    [(signal.SIGINT, "future.result()"), (signal.SIGINT, "executor.shutdown()"), (signal.SIGKILL, "future.result()")],
)
@pytest.mark.slow
def test_a_program_that_is_stopped_leaves_nothing(researcher, how, waiting):
    text = f"""
        import signal, idlepool
        signal.signal(signal.SIGINT, signal.default_int_handler)
        executor = idlepool.Executor(bring_python=False)
        future = executor.submit(abs, 1)
        {waiting}
    """
    with start_program(researcher, text) as program:
        try:
            researcher.wait_for_job(JobStatus=1)
            program.send_signal(how)
            program.communicate(timeout=60)
        finally:
            program.kill()
    if how == signal.SIGKILL:
        researcher.attempt("hold", "1")  # If the shadow is in its long poll, news saves half a minute.
        wait_until(lambda: not leftovers(researcher), "the shadow to clear up")
        assert "Python program that was waiting for it has died" in researcher.run("history", "-af", "RemoveReason")
    assert leftovers(researcher) == []


@pytest.mark.needs("bubblewrap", "micromamba")
@pytest.mark.parametrize(
    "is_real",
    [pytest.param(False, marks=same_python, id="tiny"), pytest.param(True, marks=pytest.mark.slow, id="real")],
)
def test_the_example_runs_with_a_python_that_it_brings(desk, researcher, is_real):
    shutil.copytree(EXAMPLE, researcher.folder, dirs_exist_ok=True)
    with package_sources() as sources:
        sources.add_file("cloudpickle", *wheel_of_installed("cloudpickle"))
        researcher.env |= {} if is_real else sources.env
        assert output_of(start_file(researcher, "count.py")) == "9592 primes\n"
    versions = researcher.run("history", "1.0", "-af", "SoftwareVersions").split()
    assert f"cloudpickle=={metadata.version('cloudpickle')}" in versions
    assert any(each.startswith("python={}.{}.".format(*sys.version_info)) for each in versions)


@pytest.mark.slow
@pytest.mark.needs("bubblewrap")
def test_a_real_python_is_brought_with_the_callers_packages_modules_and_classes(desk, researcher):
    researcher.write("lab/__init__.py", "import idlepool, yaml\ndef parse(text):\n    return yaml.safe_load(text)\n")
    text = """
        import dataclasses, os, sys, idlepool, lab, yaml

        @dataclasses.dataclass
        class Report:
            parsed: list
            versions: tuple
            python: str

        def report(text):
            return Report(lab.parse(text), (sys.version_info[:2], yaml.__version__), os.path.realpath(sys.executable))

        with idlepool.Executor(packages=["pyyaml"]) as executor:
            there, here = executor.submit(report, "[1]").result(), report("[1]")
        assert type(there) is Report and (there.parsed, there.versions) == (here.parsed, here.versions)
        print(there.python)
    """
    assert output_of(start_program(researcher, text)).startswith("/software/bin/python")
