"""Relinked programs, moved to a new sandbox and a new folder at every checkpoint."""

import os
import signal
import subprocess

import pytest

from idlepool.protocol.checkpoints import IMAGE_NAME, STANDARD_EXIT_CODE
from idlepool.workstation.sandbox.interface import Level
from rigs.relinking import IN_POOL, relink

NUMBERS = "".join(f"{number * 7}\n" for number in range(1, 30))
TOURS = [
    pytest.param(compiler, source, marks=pytest.mark.needs(compiler))
    for compiler, source in (("gcc", "tour.c"), ("g++", "tour.cpp"), ("gfortran", "tour.f90"))
]


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "job")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("level", [Level.FULL])
@pytest.mark.parametrize(("compiler", "source"), TOURS)
@pytest.mark.needs("bubblewrap")
def test_twenty_moves_change_no_byte_of_the_output(bench, tmp_path, compiler, source):
    compare_with_an_undisturbed_run(bench, tmp_path, compiler, source)


@pytest.mark.parametrize("level", [Level.REDUCED])
@pytest.mark.needs("gcc", "landlock")
def test_nor_do_they_in_the_reduced_sandbox_where_the_folders_path_changes(bench, tmp_path):
    compare_with_an_undisturbed_run(bench, tmp_path, "gcc", "tour.c")


def compare_with_an_undisturbed_run(bench, tmp_path, compiler, source):
    program, typed, direct = relink(tmp_path, compiler, source), tmp_path / "typed", tmp_path / "direct"
    attempt = bench.prepare(program.read_bytes())
    direct.mkdir()
    for path in typed, direct / "input", attempt.scratch / "input":
        path.write_text(NUMBERS)
    with typed.open() as stdin:
        undisturbed = subprocess.run([program], cwd=direct, stdin=stdin, capture_output=True, text=True, check=True)

    moves = 0
    while attempt.start(environment=IN_POOL, stdin=typed, disk_kib=1 << 24).wait().code == STANDARD_EXIT_CODE:
        assert (attempt.scratch / IMAGE_NAME).stat().st_size < 4 << 20
        earlier, attempt = attempt, bench.prepare(b"")
        (attempt.scratch / "job").unlink()
        for name in "work", "stdout", "stderr":
            os.rename(earlier.folder / name, attempt.folder / name)
        moves += 1
        assert moves <= 20

    assert (attempt.exit.code, attempt.stderr, moves) == (0, undisturbed.stderr, 20)
    assert attempt.stdout == undisturbed.stdout
    assert files_in(attempt.scratch) == files_in(direct)


@pytest.mark.needs("gcc", "bubblewrap")
@pytest.mark.parametrize("level", [Level.FULL])
def test_a_signal_at_the_very_start_or_during_a_restore_gives_a_checkpoint(bench, tmp_path):
    attempt = bench.prepare(relink(tmp_path, "gcc", "trials.c").read_bytes())
    for _ in range(4):
        attempt.start("sleep", environment=IN_POOL).job.soft_kill(signal.SIGUSR2)
        assert attempt.wait().code == STANDARD_EXIT_CODE
    assert attempt.start("sleep", environment=IN_POOL).wait().code == 0
    assert attempt.stdout == "began\n0\nended\n"
