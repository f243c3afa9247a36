"""One shadow starts, however many commands look for it while it loads."""

import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from idlepool.home import Home
from idlepool.submitter import summon
from idlepool.submitter.ledger import Ledger
from idlepool.submitter.summon import SHADOW, dismiss_shadow, note_loaded, summon_shadow, summoning_ahead
from rigs.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows hands down no lock")


@pytest.fixture
def home(tmp_path):
    home = Home.at(tmp_path)
    with closing(Ledger(home)) as ledger:
        ledger.record({1: []}, 0)
    home.credentials_file.touch()
    return home


@pytest.fixture
def started(monkeypatch):
    """Shadows that never finish loading."""
    processes, start_apart = [], summon.start_apart

    def start(command, **options):
        assert command[-2] == SHADOW
        processes.append(start_apart([sys.executable, "-c", "import signal; signal.pause()", *command[-2:]], **options))
        return processes[-1]

    monkeypatch.setattr(summon, "start_apart", start)
    yield processes
    for process in processes:
        process.kill()
        process.wait()


def test_one_that_is_loading_is_not_summoned_again_unless_it_dies(home, started):
    summon_shadow(home)
    summon_shadow(home)
    [first] = started
    first.kill()
    first.wait()
    summon_shadow(home)
    assert len(started) == 2


def test_one_that_has_loaded_counts_only_while_it_holds_the_lock(home, started):
    summon_shadow(home)
    note_loaded(home)
    summon_shadow(home)
    assert len(started) == 2


def test_one_is_summoned_even_if_its_start_cannot_be_marked(home, started):
    (home.shadow_folder / "starting").mkdir()
    summon_shadow(home)
    assert len(started) == 1


def test_one_that_is_loading_can_be_dismissed(home, started):
    summon_shadow(home)
    dismiss_shadow(home)
    assert started[0].wait(30) == -signal.SIGTERM


@pytest.mark.skipif(sys.platform != "linux", reason="It gives way only on Linux")
def test_one_that_is_giving_way_is_counted_on_and_can_be_dismissed(home, tmp_path, monkeypatch):
    (endless := tmp_path / "sleep").write_text(f"#!/bin/sh\nwhile kill -0 $PPID; do {shutil.which('sleep')} $1; done\n")
    endless.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(summon, "_FEW_CORES", psutil.cpu_count())
    earlier = set(psutil.Process().children())
    summon_shadow(home, gives_way=True)
    summon_shadow(home)
    [shadow] = set(psutil.Process().children()) - earlier
    wait_until(shadow.children, "the pause")
    with ThreadPoolExecutor() as threads:
        ending = threads.submit(shadow.wait, 60)
        dismiss_shadow(home)
    assert ending.result() == -signal.SIGTERM


def test_one_that_came_ahead_is_counted_on_once_the_submit_is_over(home, started):
    with summoning_ahead(home, "jobs"):
        assert len(started) == 1
    summon_shadow(home)
    with summoning_ahead(home, "jobs"):
        pass
    assert len(started) == 1


def test_a_long_submit_does_not_keep_other_jobs_waiting_for_its_shadow(home, started):
    with summoning_ahead(home, "jobs"):
        summon_shadow(home)
        assert len(started) == 2


def test_one_that_came_ahead_and_died_is_replaced(home, started):
    with summoning_ahead(home, "jobs"):
        started[0].kill()
        started[0].wait()
    assert len(started) == 2


def test_a_submit_goes_on_though_none_can_be_started_ahead(home, started):
    (obstacle := home.shadow_folder / "shadow.log").mkdir()
    with summoning_ahead(home, "jobs"):
        obstacle.rmdir()
    assert len(started) == 1


@pytest.mark.parametrize(("gives_way", "can_sleep"), [(False, True), (True, True), (True, False)])
def test_a_real_one_gives_up_the_mark_that_it_inherits(home, monkeypatch, gives_way, can_sleep):
    monkeypatch.setattr(summon, "_FEW_CORES", psutil.cpu_count())
    if not can_sleep:
        monkeypatch.setenv("PATH", str(home.state))
    home.credentials_file.unlink()
    earlier = set(psutil.Process().children())
    summon_shadow(home, gives_way=gives_way)
    [shadow] = set(psutil.Process().children()) - earlier
    shadow.wait(60)  # Its home has joined no pool.
    assert "Stopping" in (home.shadow_folder / "shadow.log").read_text()
    assert not (home.shadow_folder / "starting").exists()
