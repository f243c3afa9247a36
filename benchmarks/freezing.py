"""From a mouse movement entering the display server to the kernel's word that every process of a job is frozen."""

import itertools
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
from Xlib import X
from Xlib.display import Display
from Xlib.ext.xtest import fake_input

from figures import Figure
from rigs.desktop import Desktop
from rigs.frozen import is_frozen
from rigs.login import Login
from rigs.pool import Marker, Pool, desk_policy
from rigs.waiting import wait_until
from rigs.wayland import Mutter, Sway

_TRIALS = 100
_SCREENS = {"X11": Desktop, "mutter": Mutter, "sway": Sway}


def measure(folder: Path) -> Iterator[Figure]:
    for name in _SCREENS:
        yield from _measure_on(name, folder / name)


def _measure_on(name: str, folder: Path) -> Iterator[Figure]:
    with _SCREENS[name](folder / "screen") as desktop, Pool(folder) as pool, _mouse(desktop) as move:
        delays = _delays_ms(pool, desktop, move)
    yield Figure(f"Input to frozen job on {name}, median", statistics.median(delays), "ms", 25)
    p99 = statistics.quantiles(delays, n=100, method="inclusive")[-1]
    yield Figure(f"Input to frozen job on {name}, p99", p99, "ms", 100)
    yield Figure(f"Input to frozen job on {name}, worst of {_TRIALS}", max(delays), "ms")


def _delays_ms(pool: Pool, desktop: Login, move: Callable[[], None]) -> list[float]:
    marker, spinners = Marker(), psutil.cpu_count() + 1
    pool.manager.start()
    policy = desk_policy(StartIdleTime=1, ContinueIdleTime=1, MinimumSandbox="full")
    workstation = pool.workstation("desk", policy, env=desktop.env)
    script = "spin() { while :; do :; done; }\n" + "spin &\n" * (spinners - 1) + "spin"
    pool.researcher().submit_script(script, f"arguments = {marker}")
    wait_until(lambda: len(marker.processes()) == spinners, "the job to start")
    processes, delays = marker.processes(), []
    for _ in range(_TRIALS):
        workstation.wait_for(activity="Busy")
        time.sleep(random.uniform(0.1, 0.6))  # Out of step with any timer of the agent's.
        assert not any(map(is_frozen, processes))
        moved = time.perf_counter()
        move()
        wait_until(lambda: all(map(is_frozen, processes)), "the job to freeze", interval=0.0005)
        delays.append(1000 * (time.perf_counter() - moved))
        workstation.wait_for(activity="Suspended")
    return delays


@contextmanager
def _mouse(desktop: Login) -> Iterator[Callable[[], None]]:
    """A movement must be one message on an open connection, or starting a program would be timed too."""
    if not isinstance(desktop, Desktop):
        yield desktop.move_mouse
        return
    places = itertools.cycle((100, 120))
    with closing(Display(desktop.env["DISPLAY"])) as display:

        def move() -> None:
            fake_input(display, X.MotionNotify, x=next(places), y=100)
            display.flush()

        yield move
