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

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

BENCHMARKS = (
    "freezing", "slowdown", "idling", "growth", "starting", "software", "job_memory", "large_file", "migrating",
    "dag_loading", "dag_chain", "big_queue", "throughput", "dashboard", "trends", "scale",
)  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 dev.py bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default, all")
    names = parser.parse_args().names or BENCHMARKS
    if unknown := set(names) - set(BENCHMARKS):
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
