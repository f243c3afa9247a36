"""What a connected agent with a tray icon costs while it has no job, once it has run one."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import psutil

from figures import Figure
from idlepool.home import Home
from rigs.desktop import Desktop
from rigs.pool import Pool, Workstation, desk_policy
from rigs.waiting import wait_until

_SECONDS = 60
_AFTERMATH_SECONDS = 35
"""The agent watches memory and power closely for half a minute after a job."""
# The shortest wait at which sensors keep the shipped pace. Other load on the machine must not end the absence.
_SOON_AWAY = "StartIdleTime = 100\nMaxOwnerCpuPercent = 101\n"
_IN_EVERY_PROCESS = ("libc.so", "libm.so", "ld-linux")


def measure(folder: Path) -> Iterator[Figure]:
    with ExitStack() as stack:
        screens = [stack.enter_context(Desktop(folder / f"screen-{n}", tray_host=True)) for n in range(2)]
        pool = stack.enter_context(Pool(folder))
        pool.manager.start()
        researcher, desks = pool.researcher(), {}
        for owner, screen, policy in zip(("present", "away"), screens, ("", _SOON_AWAY), strict=True):
            desk = desks[owner] = _agent_with_tray(pool, owner, screen)
            script = researcher.submit_script("sleep 2", f'requirements = Machine == "{owner}"')
            researcher.run("wait", script, "--timeout", 60)
            desk.set_policy(policy)
        time.sleep(_AFTERMATH_SECONDS)
        yield from _watch(desks["present"], "Owner", screens[0])
        wait_until(lambda: desks["away"].status().state == "Unclaimed", "the owner to count as away", 120, 1)
        yield from _watch(desks["away"], "Unclaimed", None)


def _agent_with_tray(pool: Pool, name: str, screen: Desktop) -> Workstation:
    desk = pool.workstation(name, desk_policy(MinimumSandbox="full"), env=screen.env, start=False)
    # An owner's usual home, since an agent with IDLEPOOL_HOME does not follow the machine's logins.
    own = desk.folder.parent
    desk.home = Home.at(Path(desk.env.pop("IDLEPOOL_HOME")).rename(own / "idlepool"))
    # The real machine, by a path of its own: of agents that share a path, only one may lend it.
    (own / "root").symlink_to("/")
    desk.env |= dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME"), str(own))
    desk.env["IDLEPOOL_ROOT"] = str(own / "root")
    # Not a first run, at which the window opens.
    (desk.home.state / "window").mkdir()
    (desk.home.state / "window" / "welcomed").touch()
    desk.start(tray=True)
    screen.wait_for_tray_icon()
    return desk


def _watch(desk: Workstation, state: str, in_use: Desktop | None) -> Iterator[Figure]:
    agent = psutil.Process(desk.process.pid)
    family = [agent, *agent.children(recursive=True)]
    began, used = time.monotonic(), sum(map(_cpu_seconds, family))
    while time.monotonic() - began < _SECONDS:
        if in_use:
            in_use.move_mouse()
        time.sleep(2)
    cpu = (sum(map(_cpu_seconds, family)) - used) * 60 / (time.monotonic() - began)
    status = desk.status()
    assert (status.state, status.connected, status.problems) == (state, True, ()), status
    areas = [area for process in family for area in process.memory_maps()]
    alone = sum(area.pss if Path(area.path).name.startswith(_IN_EVERY_PROCESS) else area.rss for area in areas)
    name = f"Idle agent, owner {desk.name}"
    yield Figure(f"{name}: CPU", cpu, "s/min", 0.05)
    yield Figure(f"{name}: PSS if it shared only the C library", alone / 2**20, "MiB", 40)
    yield Figure(f"{name}: PSS beside other Python processes", sum(area.pss for area in areas) / 2**20, "MiB")
    yield Figure(f"{name}: RSS", sum(area.rss for area in areas) / 2**20, "MiB")


def _cpu_seconds(process: psutil.Process) -> float:
    """From the process's CPU clock, which unlike /proc counts nanoseconds. The number is clock_getcpuclockid's."""
    reaped = process.cpu_times()
    return time.clock_gettime(~process.pid << 3 | 2) + reaped.children_user + reaped.children_system
