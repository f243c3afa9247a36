"""Measures a real pool on loopback, and prints each figure beside its target. Exits 1 if a target is missed."""

import argparse
import compileall
import importlib
import platform
import sys
import tempfile
from pathlib import Path

import psutil

import idlepool

_ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(_ROOT / "tests"), str(_ROOT)]

BENCHMARKS = (
    "side_by_side", "freezing", "slowdown", "idling", "growth", "software", "large_file", "migrating", "dag_loading",
    "dag_chain", "dashboard", "trends", "scale",
)  # fmt: skip
OF_IDLEPOOL_ALONE = ("starting", "throughput", "big_queue", "job_memory")
"""The parts of side_by_side."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 dev.py bench", description=__doc__)
    known = BENCHMARKS + OF_IDLEPOOL_ALONE
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; by default, all")
    names = parser.parse_args().names or BENCHMARKS
    if unknown := set(names) - set(known):
        parser.error(f"there is no benchmark named {unknown.pop()}")
    print(f"{psutil.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}")
    # As an install does. Compiling at each start would cost time and memory that no user pays.
    compileall.compile_dir(Path(idlepool.__file__).parent, quiet=1)
    all_met = True
    for name in names:
        with tempfile.TemporaryDirectory(prefix="idlepool-bench-") as folder:
            for figure in importlib.import_module(name).measure(Path(folder)):
                print(figure, flush=True)
                all_met &= figure.is_met
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
