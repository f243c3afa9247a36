"""How much later a job starts for bringing numpy, the first time and once its workstation has it."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from rigs.pool import ALWAYS, Pool, Researcher

_PAIRS = 15
_TARGET_SECONDS = 0.1
# A shell reads the clock, so that two builds of Python are not compared. A second line proves the environment.
_PLAIN = "date +%s.%N", ""
_WITH_NUMPY = (
    "date +%s.%N\npython -c 'import numpy, sys; print(numpy.__file__.startswith(sys.prefix))'",
    "packages = numpy",
)


def measure(folder: Path) -> Iterator[Figure]:
    with Pool(folder) as pool:
        pool.manager.start()
        pool.workstation("desk", ALWAYS + "MinimumSandbox = full\n")
        researcher = pool.researcher()
        _seconds_to_start(researcher, _PLAIN, is_held=False)
        launched = time.time()
        cluster = _submit(researcher, _WITH_NUMPY, is_held=True)
        yield Figure("First `submit` with numpy: resolve, download and upload", time.time() - launched, "s")
        yield Figure("First start with numpy: fetch and build", _seconds_from_release(researcher, cluster), "s")
        for command, is_held in (("submit", False), ("release", True)):
            pairs = [
                [_seconds_to_start(researcher, job, is_held=is_held) for job in (_PLAIN, _WITH_NUMPY)]
                for _ in range(_PAIRS)
            ]
            later = statistics.median(with_numpy - plain for plain, with_numpy in pairs)
            yield Figure(
                f"`{command}` to running job with no software, median", statistics.median(p for p, _ in pairs), "s"
            )
            yield Figure("The same with numpy cached: later by, median", later, "s", _TARGET_SECONDS)


def _seconds_to_start(researcher: Researcher, job: tuple[str, str], *, is_held: bool) -> float:
    launched = time.time()
    cluster = _submit(researcher, job, is_held=is_held)
    return _seconds_from_release(researcher, cluster) if is_held else _start_of(researcher, cluster) - launched


def _submit(researcher: Researcher, job: tuple[str, str], *, is_held: bool) -> int:
    script, commands = job
    return int(researcher.submit_script(script, f"{commands}\nhold = {is_held}"))


def _seconds_from_release(researcher: Researcher, cluster: int) -> float:
    launched = time.time()
    researcher.run("release", cluster)
    return _start_of(researcher, cluster) - launched


def _start_of(researcher: Researcher, cluster: int) -> float:
    researcher.run("wait", cluster, "--timeout", 110)
    started, *proof = researcher.read("out.0").split()
    assert proof == ["True"] * ("numpy" in researcher.read("job.sh")), researcher.read("err.0")
    return float(started)
