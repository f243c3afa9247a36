"""How much the agent's memory grows over thousands of short jobs."""

from collections.abc import Iterator
from pathlib import Path

import psutil

from figures import Figure
from rigs.pool import ALWAYS, Pool, Researcher, Workstation
from rigs.waiting import wait_until

_WARM_UP = 250
_BATCH = 250
_JOBS = 5000


def measure(folder: Path) -> Iterator[Figure]:
    with Pool(folder) as pool:
        pool.manager.start()
        workstation, researcher = pool.workstation("desk", ALWAYS + "MinimumSandbox = full\n"), pool.researcher()
        agent = psutil.Process(workstation.process.pid)
        _run(_WARM_UP, researcher, workstation)
        mib, files, threads = _own_mib(agent), agent.num_fds(), agent.num_threads()
        for done in range(_BATCH, _JOBS + 1, _BATCH):
            _run(_BATCH, researcher, workstation)
            if done % 1000 == 0:
                target = 2 if done == _JOBS else None
                yield Figure(f"Agent's growth over {done:,} jobs", _own_mib(agent) - mib, "MiB", target)
        yield Figure("Growth in its open files", agent.num_fds() - files, "")
        yield Figure("Growth in its threads", agent.num_threads() - threads, "")


def _run(jobs: int, researcher: Researcher, workstation: Workstation) -> None:
    cluster = researcher.submit_script("echo done", queue=f"queue {jobs}")
    wait_until(lambda: not researcher.jobs(), f"cluster {cluster} to finish", timeout=600, interval=1)
    wait_until(lambda: not workstation.scratch_folders(), "the last jobs to be gone")
    outputs = [researcher.folder / f"out.{number}" for number in range(jobs)]
    for output in outputs:
        assert output.read_text() == "done\n"
        output.unlink()


def _own_mib(agent: psutil.Process) -> float:
    """Anonymous memory, resident or swapped. Unlike PSS, it does not move as other processes come and go."""
    return sum(area.anonymous + area.swap for area in agent.memory_maps()) / 2**20
