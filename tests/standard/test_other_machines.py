"""An image on another disk, and on another CPU."""

import shutil
import subprocess

import pytest

from rigs.relinking import IN_POOL, relink

pytestmark = pytest.mark.needs("gfortran")
QEMU = shutil.which("qemu-x86_64")


@pytest.fixture(scope="module")
def units(tmp_path_factory):
    return relink(tmp_path_factory.mktemp("units"), "gfortran", "units.f90")


def run(command, work, environment=IN_POOL):
    return subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True).stdout


def test_fortran_still_knows_which_files_are_open(units, tmp_path):
    output = ""
    for _ in range(3):
        output += run([units], tmp_path)
        # Each file gets the inode that the other had.
        for old, new in ("first", "spare"), ("second", "first"), ("spare", "second"):
            (tmp_path / old).rename(tmp_path / new)
    assert [line.split()[:2] for line in output.splitlines()] == [["10", "0"]] * 3


@pytest.mark.needs("qemu-user")
@pytest.mark.parametrize("model", ["qemu64", "Nehalem", "Haswell"])
def test_an_image_goes_on_to_the_same_bits_on_another_cpu(units, tmp_path, model):
    # The emulator has a thread of its own, so it can only restore.
    output = "".join(run([*emulator, units], tmp_path) for emulator in ([], [], [QEMU, "-cpu", model]))
    assert len(output.splitlines()) == 3
    assert output == run([units], tmp_path, {})


@pytest.mark.needs("g++")
@pytest.mark.needs("qemu-user")
def test_a_random_device_goes_on_where_the_cpu_has_no_random_numbers(tmp_path):
    dice = relink(tmp_path, "g++", "dice.cpp")
    assert (run([dice], tmp_path), run([QEMU, "-cpu", "Nehalem", dice], tmp_path)) == ("", "random\n")
