"""The examples of jobs that save their own state, as they are shipped."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from idlepool.formats.submit import read_submit_file
from rigs.waiting import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


def catches(process, number):
    caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return int(caught, 16) >> (number - 1) & 1


def sieved(limit):
    composites = {multiple for number in range(2, int(limit**0.5) + 1) for multiple in range(number**2, limit, number)}
    return limit - 2 - len(composites)


def test_the_python_example_saves_on_its_signal_and_goes_on_to_the_right_answer(tmp_path):
    command, state = [sys.executable, EXAMPLES / "checkpoint-python" / "primes.py"], tmp_path / "state.json"
    with subprocess.Popen([*command, "50000000"], cwd=tmp_path) as first:
        try:
            wait_until(lambda: catches(first, signal.SIGUSR1), "the program to be under way", interval=0.005)
            first.send_signal(signal.SIGUSR1)
            assert first.wait(30) == 85
        finally:
            first.kill()
    start, found = json.loads(state.read_text())
    # A marked count shows that the second run goes on from the file, and does not begin again.
    state.write_text(json.dumps([start, found + 1_000_000]))
    limit = start + 10_000
    second = subprocess.run([*command, str(limit)], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (second.stdout, state.exists()) == (f"{1_000_000 + sieved(limit)} primes below {limit}\n", False)


@pytest.mark.needs("R")
def test_the_r_example_ends_with_the_answer_of_an_undisturbed_run(tmp_path):
    shipped = EXAMPLES / "checkpoint-r" / "pi.R"
    (tmp_path / "hasty.R").write_text(shipped.read_text().replace("> 300", ">= 0"))
    first, resumed, undisturbed = (
        subprocess.run(["Rscript", script, "2"], cwd=tmp_path, capture_output=True, text=True)
        for script in ("hasty.R", shipped, shipped)
    )
    assert (first.returncode, resumed.returncode, resumed.stdout) == (85, 0, undisturbed.stdout)
    assert resumed.stdout.startswith("pi is about 3.14")


@pytest.mark.parametrize("name", ["checkpoint-python/primes.sub", "checkpoint-r/pi.sub"])
def test_the_submit_files_are_read_without_a_warning(name):
    file = read_submit_file(EXAMPLES / name, folder=(EXAMPLES / name).parent, environ={})
    [cluster] = file.expand(lambda: 1)
    assert (cluster.ad["SuccessCheckpointExitCode"], file.warnings, file.unsupported) == (85, [], [])
