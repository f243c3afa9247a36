"""`idlepool compile`."""

import subprocess
import sys
from pathlib import Path

import pytest

from idlepool.standard.instructions import features_in_objects
from idlepool.standard.relinked import cpu_features_of, is_relinked
from rigs.relinking import compile_in

pytestmark = pytest.mark.needs("gcc")
EXAMPLE = Path(__file__).parents[2] / "examples" / "standard" / "collatz.c"


def test_the_example_links_from_an_object_file_and_runs_by_itself(tmp_path):
    assert compile_in(tmp_path, "gcc", "-c", EXAMPLE).returncode == 0
    assert compile_in(tmp_path, "gcc", "collatz.o", "-s", "-Wl,--gc-sections", "-msse4.1").returncode == 0
    assert subprocess.check_output(["./a.out", "1000"], cwd=tmp_path, text=True) == "871 takes 178 steps\n"
    assert cpu_features_of(tmp_path / "a.out") == ("sse2", "pni", "ssse3", "sse4_1")
    assert is_relinked(tmp_path / "a.out")
    assert not any(map(is_relinked, (tmp_path / "collatz.o", EXAMPLE, sys.executable)))


def test_a_program_keeps_its_own_names_and_asks_for_the_cpu_that_its_objects_need(tmp_path):
    (tmp_path / "data.c").write_text("double system[] = {1, 2}, times[] = {3, 4};")
    (tmp_path / "main.c").write_text("extern double system[], times[]; int main() { return system[1] * times[1]; }")
    (tmp_path / "fast.c").write_text("double f(double a, double b) { return a * b + 1; }")
    subprocess.run(["gcc", "-c", "-O2", "-march=haswell", "fast.c"], cwd=tmp_path, check=True)
    done = compile_in(tmp_path, "gcc", "-w", "main.c", "data.c", "fast.o")
    assert (done.returncode, done.stderr) == (0, "")
    assert subprocess.call(["./a.out"], cwd=tmp_path) == 8
    assert cpu_features_of(tmp_path / "a.out") == ("sse2", "avx", "fma")


@pytest.mark.parametrize(
    ("code", "features"),
    [
        ("pextrw $1, %xmm0, %eax; tzcnt %eax, %eax; call popcnt", ""),
        ("roundsd $1, %xmm0, %xmm0; shlx %eax, %eax, %eax", "sse4_1 bmi2"),
        ("vpaddd %xmm0, %xmm0, %xmm0; vpermilps $1, %ymm0, %ymm0", "avx"),
        ("vpaddd %ymm0, %ymm0, %ymm0", "avx avx2"),
        ("vcvtusi2sd %rax, %xmm0, %xmm0", "avx512f avx512cd avx512bw avx512dq avx512vl"),
    ],
)
def test_the_instructions_in_a_library_of_ones_own_are_told_apart(tmp_path, code, features):
    subprocess.run(["as", "-o", "code.o"], input=f"{code}\n", text=True, cwd=tmp_path, check=True)
    subprocess.run(["ar", "rc", "libmodel.a", "code.o"], cwd=tmp_path, check=True)
    assert features_in_objects(["-L", str(tmp_path), "-lmodel", "-lm"]) == features.split()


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
