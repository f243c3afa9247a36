"""With conda-forge and PyPI themselves."""

import pytest

from idlepool.formats.software import Wants
from idlepool.formats.systems import this_processor
from idlepool.home import Home
from idlepool.submitter.software.resolving import Platform, resolve
from rigs.software_builds import BuiltUnderBubblewrap

LINUX = Platform("LINUX", this_processor())
NUMPY = ("python", "-c", "import numpy; print(int(numpy.ones(3).sum()))")


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.needs("bubblewrap")
@pytest.mark.parametrize(
    ("wants", "command"),
    [
        (Wants(pypi=("numpy",)), NUMPY),
        (Wants(conda=("python=3.12", "numpy")), NUMPY),
        (Wants(conda=("r-base",)), ("Rscript", "-e", "cat(sum(1:2))")),
    ],
    ids=["wheels", "conda", "R"],
)
def test_real_software_builds_within_its_disk_and_runs_read_only(wants, command, tmp_path):
    resolution = resolve(wants, [LINUX], Home.at(tmp_path / "home"))
    assert not resolution.failures
    built = BuiltUnderBubblewrap(resolution.found[LINUX], resolution.sources, tmp_path)
    assert built.run(*command).strip() == "3"
    assert built.used_kib <= resolution.found[LINUX].disk_kib <= 2.5 * built.used_kib
