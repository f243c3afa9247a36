"""`idlepool run`, on a real pool."""

import json
import signal
import subprocess

import pytest

from rigs.pool import IDLEPOOL, Pool
from rigs.waiting import wait_until


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    with Pool(tmp_path_factory.mktemp("pool")) as pool:
        pool.manager.start()
        pool.workstation("desk")
        yield pool.researcher()


def test_files_go_out_and_come_home_and_the_exit_code_is_the_jobs(user):
    user.write("count.sh", '#!/bin/sh\ncat "$1" "$2"\necho made > made.txt\necho oops >&2\nexit 7\n')
    user.write("data/a, b.txt", "below ")
    outside = user.write("../elsewhere.txt", "outside")
    done = user.attempt("run", "--memory", "64MB", "./count.sh", "data/a, b.txt", outside)
    assert (done.returncode, done.stdout) == (7, "below outside"), done.stderr
    assert "Sending ./count.sh, data/a, b.txt" in done.stderr
    assert done.stderr.endswith("oops\n")
    assert user.read("made.txt") == "made\n"
    assert not list((user.home.state / "runs").iterdir())


def test_arguments_stay_text(user):
    words = ["", "a  b", "$(Process)", "$$(Name)", "it's", "'$'", '"q"', "two\nlines", "é\u00a0", "*", "--cpus", "x\\"]
    program = "import json, os, sys; print(json.dumps([os.environ['A'], *sys.argv[1:]]))"
    value = """$$(x) $(y) "é" 'z'"""
    assert json.loads(user.run("run", "--env", f"A={value}", "python3", "-c", program, *words)) == [value, *words]


def test_it_says_why_it_waits_and_ctrl_c_removes_the_job(user):
    command = [IDLEPOOL, "run", "--cpus", "4000", "true"]
    with subprocess.Popen(command, cwd=user.folder, env=user.env, stderr=subprocess.PIPE, text=True) as process:
        assert any("is waiting: " in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "removed" in process.stderr.read()
    assert process.returncode == 130
    wait_until(lambda: not user.jobs(), "the queue to empty")


def test_a_mistake_names_no_file_that_the_user_never_wrote(user):
    said = user.refused("run", "--memory", "lots", "true")
    assert "lots" in said
    assert "run.sub" not in said
