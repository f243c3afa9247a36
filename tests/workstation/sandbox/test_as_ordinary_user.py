"""Root passes checks that others fail, and takes other paths. So root runs this folder again as someone else."""

import importlib.util
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from idlepool.workstation.sandbox import cgroups, wipe

USER = 64000
TESTS = Path(__file__).parents[2]
FILES = sorted({path.name for path in Path(__file__).parent.glob("test_*.py")} - {Path(__file__).name})
LONG = ("test_relinked_programs.py", "test_running.py", "test_tree_control.py")
# The account may be able to read neither the checkout nor its Python, so it gets copies and the system's Python.
MODULES = [
    "idlepool",
    "pytest",
    "_pytest",
    "py",
    "pluggy",
    "iniconfig",
    "packaging",
    "pygments",
    "click",
    "msgspec",
    "platformdirs",
    "psutil",
    "zstandard",
]


@pytest.fixture(scope="module")
def copy():
    folder = Path(tempfile.mkdtemp())
    for module in map(importlib.util.find_spec, MODULES):
        if module.submodule_search_locations:
            shutil.copytree(Path(module.origin).parent, folder / module.name)
        else:
            shutil.copy(module.origin, folder)
    for part in ("rigs", "standard/programs"):
        shutil.copytree(TESTS / part, folder / part)
    shutil.copytree(Path(__file__).parent, folder / "tests" / "sandbox", ignore=lambda *_: [Path(__file__).name])
    shutil.copy(TESTS / "conftest.py", folder / "tests")
    (folder / "pytest.ini").write_text("[pytest]\nmarkers = needs\n")
    subprocess.run(["chown", "-R", str(USER), folder], check=True)
    yield folder
    wipe(folder)


@pytest.fixture
def delegated_cgroup():
    """As systemd gives one to each login."""
    if not (parent := cgroups.find_parent()):
        yield None
        return
    cgroup = cgroups.Cgroup.create(parent)
    for path in cgroup.path, cgroup.path / "cgroup.procs":
        os.chown(path, USER, USER)
    yield cgroup
    cgroup.kill()
    cgroup.remove()


@pytest.mark.skipif(os.geteuid() != 0, reason="the tests already run as an ordinary user")
@pytest.mark.needs("system-numpy")
@pytest.mark.parametrize("file", [pytest.param(file, marks=[pytest.mark.slow] * (file in LONG)) for file in FILES])
def test_the_same_holds_for_an_ordinary_user(copy, delegated_cgroup, file):
    if subprocess.run(["/usr/bin/python3", "-c", "import tomllib"], capture_output=True).returncode:
        pytest.skip("the system's Python is older than 3.11")
    command = f"read go; exec /usr/bin/python3 -m pytest -q --tb=short --basetemp=tmp-{file} tests/sandbox/{file}"
    with subprocess.Popen(
        ["/bin/sh", "-c", command],
        cwd=copy,
        env={"PATH": os.environ["PATH"], "PYTHONPATH": str(copy)},
        user=USER,
        group=USER,
        extra_groups=[],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as tests:
        if delegated_cgroup:
            delegated_cgroup.add(tests.pid)
        report, _ = tests.communicate("go\n")
    print(report)
    assert tests.returncode == 0
