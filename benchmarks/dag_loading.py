"""The time and memory that a new process needs to read a DAG of 100,000 nodes and be ready to run it."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from figures import Figure

_NODES = 100_000
_WIDTH = 1000
_TRIALS = 3
_LOAD = """
import json, time
from pathlib import Path
from idlepool.formats.dag import Readiness, read_dag

dag = read_dag(Path("large.dag"), folder=Path.cwd())
ready, snapshot = Readiness(dag).ready(), dag.snapshot()
peak_kib = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
print(json.dumps([len(dag.nodes), len(ready), time.process_time(), peak_kib]))
"""


def measure(folder: Path) -> Iterator[Figure]:
    for shape, links in (("two parents each", _single_edges), ("layers joined in full", _whole_layers)):
        with (folder / "large.dag").open("w") as file:
            file.writelines(_nodes())
            file.writelines(links())
        elapsed, cpu, peak = map(statistics.median, zip(*(_load(folder) for _ in range(_TRIALS)), strict=True))
        yield Figure(f"Loading {_NODES:,} nodes, {shape}", elapsed, "s", 5)
        yield Figure("  its CPU time", cpu, "s")
        yield Figure("  its peak memory", peak, "MB RSS", 300)


def _load(folder: Path) -> tuple[float, float, float]:
    start = time.monotonic()
    done = subprocess.run([sys.executable, "-c", _LOAD], cwd=folder, stdout=subprocess.PIPE, check=True)
    nodes, ready, cpu, peak_kib = json.loads(done.stdout)
    assert (nodes, ready) == (_NODES, _WIDTH)
    return time.monotonic() - start, cpu, peak_kib * 1024 / 1e6


def _nodes() -> Iterator[str]:
    for node in range(_NODES):
        yield f"JOB sample_{node} analyse.sub\n"
        yield f'VARS sample_{node} seed="{node}" source="data/part-{node}.csv" result="results/part-{node}.json"\n'
    yield "RETRY ALL_NODES 2\n"


def _single_edges() -> Iterator[str]:
    for node in range(_WIDTH, _NODES):
        above = node - _WIDTH
        for parent in (above, above ^ 1):
            yield f"PARENT sample_{parent} CHILD sample_{node}\n"


def _whole_layers() -> Iterator[str]:
    def layer(first: int) -> str:
        return " ".join(f"sample_{node}" for node in range(first, first + _WIDTH))

    for first in range(_WIDTH, _NODES, _WIDTH):
        yield f"PARENT {layer(first - _WIDTH)} CHILD {layer(first)}\n"
