"""`idlepool compile`."""

import subprocess
import sys
from pathlib import Path

import pytest

from idlepool.standard.relinked import cpu_features_of, is_relinked
from rigs.relinking import compile_in

pytestmark = pytest.mark.needs("gcc")
EXAMPLE = Path(__file__).parents[2] / "examples" / "standard" / "collatz.c"


def test_the_example_links_from_an_object_file_and_runs_by_itself(tmp_path):
    assert compile_in(tmp_path, "gcc", "-c", EXAMPLE).returncode == 0
    assert compile_in(tmp_path, "gcc", "collatz.o", "-s", "-Wl,--gc-sections", "-msse4.1").returncode == 0
    assert subprocess.check_output(["./a.out", "1000"], cwd=tmp_path, text=True) == "871 takes 178 steps\n"
    assert cpu_features_of(tmp_path / "a.out") == ("sse2", "ssse3", "sse4_1")
    assert is_relinked(tmp_path / "a.out")
    assert not any(map(is_relinked, (tmp_path / "collatz.o", EXAMPLE, sys.executable)))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["hello.c"], "is not gcc, g++ or gfortran"),
        (["gcc-0", "hello.c"], "gcc-0 is not installed"),
        (["gcc", "-shared", "hello.c"], "linked with -shared cannot be checkpointed"),
        (["gcc", "-c", "hello.c"], "No such file"),
    ],
)
def test_a_mistake_is_named(tmp_path, words, message):
    done = compile_in(tmp_path, *words)
    assert done.returncode == 1
    assert message in done.stderr
