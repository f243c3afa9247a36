"""What each running job adds to the memory of the agent and of the sandbox's own processes."""

from collections.abc import Iterator
from pathlib import Path

import psutil

from figures import Figure
from rigs.pool import ALWAYS, Pool
from rigs.waiting import wait_until


def measure(folder: Path) -> Iterator[Figure]:
    jobs = psutil.cpu_count()
    with Pool(folder) as pool:
        pool.manager.start()
        workstation = pool.workstation("desk", ALWAYS + "MinimumSandbox = full\n")
        agent, researcher = psutil.Process(workstation.process.pid), pool.researcher()
        # The first jobs load code that all later ones share.
        researcher.run("wait", researcher.submit_script("true", queue=f"queue {jobs}"), "--timeout", 60)
        wait_until(lambda: not workstation.scratch_folders(), "the first jobs to be gone")
        wait_until(lambda: not agent.children(), "the shared launcher to leave")
        idle = _our_mib(agent)
        researcher.submit_script("exec sleep 600", queue=f"queue {jobs}")
        wait_until(lambda: sum(map(_is_job, agent.children(recursive=True))) == jobs, "every job to start")
        at_first = _our_mib(agent)
        wait_until(lambda: len(agent.children()) == 2 * jobs, "only the jobs and their bubblewraps to be left")
        busy = _our_mib(agent)
    yield Figure("Our memory per running job", (busy - idle) / jobs, "MiB PSS", 2)
    yield Figure("The shared launcher, for five seconds after a start", at_first - busy, "MiB PSS")


def _is_job(process: psutil.Process) -> bool:
    return process.name() == "sleep"


def _our_mib(agent: psutil.Process) -> float:
    ours = (process for process in (agent, *agent.children(recursive=True)) if not _is_job(process))
    return sum(process.memory_full_info().pss for process in ours) / 2**20
