import signal
import subprocess

import pytest

from idlepool.app.trial_report import missing_files
from rigs.pool import IDLEPOOL, Marker, Researcher
from rigs.waiting import wait_until


@pytest.fixture
def user(tmp_path):
    return Researcher(tmp_path / "user")


def prepare(user, script, commands=""):
    user.write("job.sh", script)
    user.write("job.sub", f"executable = job.sh\noutput = out.$(Process)\nlog = job.log\n{commands}\nqueue 3\n")


def trial(user, script, commands=""):
    prepare(user, script, commands)
    return user.attempt("submit", "--test", "job.sub")


def test_a_good_job_is_measured_and_changes_no_file(user):
    user.write("result.txt", "precious")
    script = "#!/usr/bin/python3\nimport time\nheld = b'x' * (150 << 20)\ntime.sleep(1)\nopen('result.txt', 'w')\n"
    done = trial(user, script)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "request_memory = 256MB" in done.stdout
    assert "Outputs:      result.txt" in done.stdout
    assert user.read("result.txt") == "precious"
    assert sorted(path.name for path in user.folder.iterdir()) == ["job.sh", "job.sub", "result.txt"]


def test_forgotten_inputs_and_every_missing_output_are_named(user):
    user.write("data.csv", "1")
    user.write("fit.py", "")
    done = trial(user, '#!/bin/sh\ncat data.csv "$PWD/fit.py"\n', "transfer_output_files = first, second")
    assert done.returncode == 1
    for words in ("Add data.csv to transfer_input_files", "Add fit.py", "names first", "names second", "exit code 1"):
        assert words in done.stdout


def test_a_missing_interpreter_is_named(user):
    done = trial(user, "#!/opt/nowhere/bin/tool\n")
    assert done.returncode == 1
    assert "/opt/nowhere/bin/tool" in done.stdout


def test_a_job_that_would_run_in_place_runs_in_a_copy(user):
    user.write("data", "old")
    done = trial(user, "#!/bin/sh\ngrep old data && echo new > data\n", "should_transfer_files = NO")
    assert done.returncode == 0, done.stdout + done.stderr
    assert user.read("data") == "old"


def test_ctrl_c_leaves_nothing(user):
    marker = Marker()
    prepare(user, "#!/bin/sh\nsleep 60\n", f"arguments = {marker}")
    command = [IDLEPOOL, "submit", "--test", "job.sub"]
    with subprocess.Popen(command, cwd=user.folder, env=user.env, stdout=subprocess.PIPE, text=True) as process:
        wait_until(marker.processes, "the job to start")
        process.send_signal(signal.SIGINT)
        assert "was interrupted" in process.communicate(timeout=30)[0]
    assert not marker.processes()
    assert not any(path.is_dir() for path in user.home.state.glob("test-run-*"))


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: 'my data.csv'", "my data.csv"),
        ("python3: can't open file 'fit.py': [Errno 2] No such file or directory", "fit.py"),
        ("ModuleNotFoundError: No module named 'model'", "model.py"),
        ("cat: data/a.csv: No such file or directory", "data/a.csv"),
        ("./job.sh: 2: cannot open in.txt: No such file", "in.txt"),
        ("./job.sh: 2: samtools: not found", "samtools"),
        ("  cannot open file 'a.rds': No such file or directory", "a.rds"),
        ("./sim: error while loading shared libraries: libgsl.so.27: cannot open shared object file", "libgsl.so.27"),
    ],
)
def test_missing_files_are_read_from_stderr(line, name):
    assert missing_files(f"starting\n{line}\n") == [name]
