"""A researcher names packages, and they are there on a workstation that never had them."""

import json
import shutil
from pathlib import Path

import pytest

from rigs.api_callers import played_agent
from rigs.described_software import WINDOWS
from rigs.images import Built, archive_of, digest, file, layout_files, shell_layer, tar
from rigs.package_sources import package_sources, python_version
from rigs.waiting import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
SCRIPT = "import sys\nsys.tracebacklimit = 0\nimport shapes\nprint(shapes.VERSION, shapes.__file__)\n"


@pytest.fixture
def researcher(pool):
    pool.workstation("desk")
    return pool.researcher()


def submit_example(researcher, name, submit_file):
    shutil.copytree(EXAMPLES / name, researcher.folder, dirs_exist_ok=True)
    researcher.run("submit", submit_file)
    researcher.run("wait", "1")


@pytest.mark.needs("bubblewrap", "micromamba")
@pytest.mark.slow
def test_a_script_fails_for_want_of_a_package_and_runs_once_it_is_brought(researcher):
    researcher.write("script.py", SCRIPT)
    researcher.write("job.sub", "executable = script.py\noutput = out\nerror = err\nqueue\n")
    researcher.run("submit", "job.sub")
    assert "add `--with shapes` after `idlepool run`" in researcher.refused("run", "script.py")
    assert "write `packages = shapes` in the submit file" in researcher.run("wait", "1")

    with package_sources() as sources:
        researcher.env |= sources.env
        conflict = researcher.refused("run", "--with", "tinyplot", "--with", "tinynum>=2", "script.py")
        assert "nothing is queued" in conflict and researcher.jobs() == []
        researcher.write("environment.yml", "dependencies: [shapes]\n")
        said = researcher.run("run", "--software", "environment.yml", "python", "script.py")
        assert said.startswith("2.0 /software/")
        assert "The test passed" in researcher.run("submit", "--test", "job.sub", "software = environment.yml")
    assert researcher.run("history", "3", "-af", "SoftwareVersions") == f"python={python_version()} shapes=2.0\n"


@pytest.mark.needs("bubblewrap", "busybox")
@pytest.mark.slow
def test_one_command_and_a_test_run_take_an_image(researcher):
    image = Built([shell_layer(), tar(file("etc/only-here", "inside\n"))], {"Env": ["PATH=/bin"]})
    (researcher.folder / "tiny.tar").write_bytes(archive_of(layout_files(image)))
    assert researcher.run("run", "--image", "tiny.tar", "cat", "/etc/only-here") == "inside\n"
    assert researcher.run("history", "1", "-af", "ImageDigest") == f"{digest(image.configuration)}\n"
    researcher.write("job.sub", "container_image = tiny.tar\nshell = cat /etc/only-here\nqueue\n")
    assert "The test passed" in researcher.run("submit", "--test", "job.sub")


@pytest.mark.slow
def test_software_is_resolved_for_a_machine_that_is_off(pool):
    researcher = pool.researcher()
    with played_agent(pool.workstation("laptop", start=False), WINDOWS):
        pass
    wait_until(lambda: not pool.manager.machines(), "the machine to go")
    researcher.write("script.py", SCRIPT)
    researcher.write("job.sub", "executable = script.py\npackages = python\nqueue\n")
    with package_sources(builds=False) as sources:
        researcher.env |= sources.env
        assert "It can run on 1 of the pool's 1 machine" in researcher.attempt("submit", "job.sub").stderr


def test_a_job_that_waits_for_an_interpreter_is_told_how_to_bring_it(pool):
    researcher = pool.researcher()
    researcher.write("fit.R", "print(1)\n")
    researcher.write("job.sub", "executable = fit.R\nqueue\n")
    with played_agent(pool.workstation("desk", start=False), 'OpSys = "LINUX"; Interpreters = "python3"'):
        researcher.run("submit", "job.sub")
        assert "write `packages = R` in the submit file" in researcher.run("why", "1.0")


@pytest.mark.slow
@pytest.mark.needs("bubblewrap")
def test_a_numpy_sweep_uses_the_numpy_that_it_brought(researcher):
    submit_example(researcher, "numpy-sweep", "walk.sub")
    versions = researcher.run("history", "1.0", "-af", "SoftwareVersions").split()
    for steps in (100, 400, 900, 1600):
        answer, origin = researcher.read(f"walk.{steps}.out").splitlines()
        assert float(answer.split()[-1]) == pytest.approx(steps**0.5, rel=0.02)
        _, version, _, path = origin.split()
        assert path.startswith("/software/") and f"numpy=={version}" in versions
    # The same wish, so the same environment.
    short_form = ("run", "--with", "numpy>=2", "--with", "python>=3.11", "python", "-c")
    assert researcher.run(*short_form, "import numpy; print(numpy.__file__)") == f"{path}\n"


@pytest.mark.slow
@pytest.mark.needs("bubblewrap")
def test_an_r_script_uses_the_r_that_it_brought(researcher):
    submit_example(researcher, "r-script", "fit.sub")
    assert "from /software/lib/R" in researcher.read("fit.out"), researcher.read("fit.err")
    assert json.loads(researcher.read("fit.json")) == {"feet_per_mph": 3.93}
