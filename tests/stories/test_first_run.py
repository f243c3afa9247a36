"""What a newcomer does first: install, watch the demo, start a pool of one."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

from rigs.pool import ALWAYS, Account, Pool, Researcher, Workstation, path_without
from rigs.waiting import wait_until

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def nowhere(tmp_path):
    with Pool(tmp_path) as unstarted:
        yield unstarted


def assert_demo_tells_the_story(account, command):
    temporary = account.folder / "tmp"
    temporary.mkdir()
    env = account.env | {"TMPDIR": str(temporary)}
    done = subprocess.run(
        [*command, "demo"], cwd="/", env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for words in ("plays both owners", "Job was suspended", "Job was evicted", "<desk-2>", "3 lines in common"):
        assert words in done.stdout
    assert list(temporary.iterdir()) == []
    assert not account.home.state.exists()

    def left_running():
        return [
            each
            for each in psutil.process_iter(["environ"])
            if (each.info["environ"] or {}).get("TMPDIR") == str(temporary)
        ]

    wait_until(lambda: not left_running(), "the demo's processes to be gone")
    return done.stdout


def test_the_demo_runs_from_a_wheel_with_no_screen_and_no_bubblewrap(nowhere, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    newcomer = nowhere.account(Account, "newcomer")
    newcomer.env.update(PYTHONPATH=str(tmp_path / "site"), PATH=path_without("bwrap", tmp_path / "bin"))
    where = [sys.executable, "-c", "import idlepool.shipped as s; print(s.policy_folder())"]
    assert subprocess.check_output(where, cwd="/", env=newcomer.env, text=True).startswith(str(tmp_path / "site"))
    assert "the shipped one does not" in assert_demo_tells_the_story(newcomer, [sys.executable, "-m", "idlepool"])


def test_up_is_a_pool_of_one_that_runs_the_example(nowhere):
    class Newcomer(Workstation, Researcher):
        pass

    newcomer = nowhere.account(Newcomer, "newcomer")
    newcomer.spawn("up", "--listen", "127.0.0.1:0", "--no-tray", "--policy", newcomer.write("always.conf", ALWAYS))
    wait_until(lambda: newcomer.attempt("here").returncode == 0, newcomer.log)
    shutil.copytree(CHECKOUT / "examples" / "compare", newcomer.folder, dirs_exist_ok=True)
    newcomer.run("submit", "compare.sub")
    newcomer.run("wait", "1", "--timeout", "60")
    assert newcomer.read("common.txt") == "beech\nlarch\nrowan\n"

    (manager,) = (each for each in psutil.Process(newcomer.process.pid).children() if "manager" in each.cmdline()[-2])
    manager.kill()
    wait_until(lambda: newcomer.log().count("The manager is listening") == 2, newcomer.log)
    assert "compare" in newcomer.run("history")

    newcomer.kill()
    wait_until(lambda: "cannot reach the manager" in newcomer.attempt("status").stderr, "the manager to go too")


def test_a_port_in_use_is_explained(pool):
    assert "already in use" in pool.account(Account, "second").refused("up", "--listen", pool.manager.address)
