"""Real packages reach Linux and, under wine, Windows."""

import json
import subprocess
import sys

import pytest

from installer.wine import ROOT, windows_path
from rigs.package_sources import package_sources
from rigs.pool import Pool
from rigs.waiting import wait_until
from rigs.windows_pool import windows_researcher, windows_workstation
from rigs.wine import Wine

pytestmark = [pytest.mark.slow, pytest.mark.needs("wine", "bubblewrap")]

# Wine 8 lacks calls that Python makes from 3.12.
SWEEP = """\
# /// script
# requires-python = "==3.11.*"
# dependencies = ["numpy>=2"]
# ///
import json, os, sys
import numpy

answer = numpy.linalg.det(numpy.eye(3) * int(sys.argv[1]))
origin = [sys.platform, sys.executable, numpy.__file__, numpy.__version__, os.stat(numpy.__file__).st_mtime_ns]
print(json.dumps([answer, origin]))
"""
SUBMIT = """\
executable = sweep.py
arguments = $(side)
requirements = TARGET.Machine == "$(desk)"
output = out.$(side)
error = err.$(side)
log = job.log
request_memory = 400MB
queue desk, side from (
  linux 1
  windows 2
  linux 3
  windows 4
  linux 5
  windows 6
)
"""


def test_one_numpy_sweep_runs_on_linux_and_windows_and_each_builds_its_environment_once(tmp_path):
    with Wine(tmp_path) as wine, Pool(tmp_path) as pool:
        wine.use_microsofts_c_library("python.exe")
        pool.manager.start()
        linux, windows = pool.workstation("linux"), windows_workstation(pool, wine, "windows")
        windows.start()

        def logs():
            return linux.log() + windows.log()

        researcher = pool.researcher()
        researcher.write("sweep.py", SWEEP)
        researcher.write("sweep.sub", SUBMIT)
        researcher.run("submit", "sweep.sub")
        wait_until(lambda: researcher.events().count(5) == 6 or "did not build" in logs(), logs, 280)
        assert sorted(researcher.events()) == [0] * 6 + [1] * 6 + [5] * 6, logs()

        versions = researcher.run("history", "1.0", "-af", "SoftwareVersions").partition(";")[0].split()
        for desk, system, sides in ((linux, "linux", (1, 3, 5)), (windows, "win32", (2, 4, 6))):
            assert [researcher.read(f"err.{side}") for side in sides] == ["", "", ""]
            answers, origins = zip(*(json.loads(researcher.read(f"out.{side}")) for side in sides), strict=True)
            assert answers == pytest.approx([side**3 for side in sides])
            assert origins[0] == origins[1] == origins[2]  # A second build would have written numpy at another time.
            (built,) = (desk.scratch_root if desk is linux else desk.home.scratch_folder).glob("software/*/files")
            prefix = "/software/" if desk is linux else windows_path(built) + "\\"
            platform, python, numpy, version, _ = origins[0]
            assert platform == system and python.startswith(prefix) and numpy.startswith(prefix)
            assert f"numpy=={version}" in versions


@pytest.mark.needs("micromamba")
def test_a_submitter_on_windows_resolves_for_a_linux_workstation(tmp_path):
    solvers = tmp_path / "solvers"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", solvers, "--only-binary", ":all:"]
    pip += ["--platform", "win_amd64", "--python-version", "3.11", "--constraint", ROOT / "requirements-dev.txt"]
    subprocess.run([*pip, "py-rattler", "uv"], check=True)
    with Wine(tmp_path) as wine, Pool(tmp_path) as pool, package_sources() as sources:
        pool.manager.start()
        pool.workstation("desk")
        researcher = windows_researcher(pool, wine)
        researcher.env |= sources.env | {"PYTHONPATH": windows_path(solvers), "PIP_CONFIG_FILE": "nul"}
        researcher.write("script.py", "import tinynum\nprint(tinynum.VERSION, tinynum.__file__)\n")
        researcher.write("job.sub", "executable = script.py\npackages = tinynum\noutput = out\nqueue\n")
        researcher.run("submit", "job.sub")
        researcher.run("wait", "1", "--timeout", "100")
        assert researcher.read("out").startswith("2.0 /software/")
