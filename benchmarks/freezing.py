"""From a mouse movement entering the X server to the kernel's word that every process of a job is frozen."""

import random
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from Xlib import X
from Xlib.display import Display
from Xlib.ext.xtest import fake_input

from figures import Figure
from rigs.desktop import Desktop
from rigs.pool import Marker, Pool, desk_policy, is_frozen
from rigs.waiting import wait_until

_TRIALS = 30
_SPINNERS = "spin() { while :; do :; done; }\nspin &\nspin &\nspin"


def measure(folder: Path) -> Iterator[Figure]:
    marker = Marker()
    with Desktop(folder / "screen") as desktop, Pool(folder) as pool:
        pool.manager.start()
        policy = desk_policy(StartIdleTime=1, ContinueIdleTime=1, MinimumSandbox="full")
        workstation = pool.workstation("desk", policy, env=desktop.env)
        pool.researcher().submit_script(_SPINNERS, f"arguments = {marker}")
        wait_until(lambda: len(marker.processes()) == 3, "the job to start")
        processes, delays = marker.processes(), []
        with closing(Display(desktop.env["DISPLAY"])) as display:
            for trial in range(_TRIALS):
                workstation.wait_for(activity="Busy")
                time.sleep(random.uniform(0.1, 0.6))  # Out of step with any timer of the agent's.
                assert not any(map(is_frozen, processes))
                moved = time.perf_counter()
                fake_input(display, X.MotionNotify, x=100 + trial, y=100)
                display.flush()
                wait_until(lambda: all(map(is_frozen, processes)), "the job to freeze", interval=0.0005)
                delays.append(1000 * (time.perf_counter() - moved))
                workstation.wait_for(activity="Suspended")
    yield Figure("Input to frozen job, median", statistics.median(delays), "ms", 50)
    yield Figure(f"Input to frozen job, worst of {_TRIALS}", max(delays), "ms")
