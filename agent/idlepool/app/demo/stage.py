"""The demo's throw-away pool: a manager, two workstations and a researcher, each with a home of its own."""

import os
import queue
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from idlepool import clock
from idlepool.app.demo import played_owner
from idlepool.app.roles import enrol_locally, manager_process
from idlepool.app.tethered import tethered
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Role
from idlepool.relaunch import own_command
from idlepool.submitter.summon import dismiss_shadow
from idlepool.workstation.control.client import AgentNotRunning, ControlClient
from idlepool.workstation.control.messages import GetStatus, MachineStatus
from idlepool.workstation.presence import Reading, system_presence

POLICY = """\
StartIdleTime = 2
ContinueIdleTime = 2
MaxSuspendTime = 5
MachineMaxVacateTime = 2
MinimumSandbox = none
RunOnBattery = True
MinBatteryPercent = 0
"""


def happens(condition: Callable[[], object], seconds: float) -> bool:
    deadline = clock.steady() + seconds
    while not condition():
        if clock.steady() > deadline:
            return False
        time.sleep(0.005)
    return True


@dataclass
class Workstation:
    name: str
    home: Home
    process: "subprocess.Popen[bytes]"

    def cue(self, line: str) -> None:
        assert self.process.stdin is not None
        self.process.stdin.write(f"{line}\n".encode())

    def status(self) -> MachineStatus:
        return ControlClient(self.home.control_socket).ask(GetStatus())

    def is_connected(self) -> bool:
        with suppress(AgentNotRunning):
            return self.status().connected
        return False

    def job_is(self, activity: str) -> bool:
        return any(job.activity == activity for job in self.status().jobs)


@dataclass
class Stage:
    folder: Path
    researcher: Home
    first: Workstation
    second: Workstation

    def run(self, home: Home, *arguments: str) -> str:
        done = subprocess.run(
            own_command(*arguments),
            cwd=self.folder / "job",
            env={**os.environ, "IDLEPOOL_HOME": str(home.state)},
            capture_output=True,
            encoding="utf-8",
        )
        if done.returncode:
            raise UserError(f"the demo's `idlepool {arguments[0]}` failed: {done.stderr.strip()}")
        return done.stdout

    def expect(self, condition: Callable[[], object], what: str) -> None:
        if not happens(condition, 30):
            raise UserError(
                f"the demo gave up waiting for {what}. Its log:\n{(self.folder / 'log').read_text('utf-8', 'replace')}"
            )


@contextmanager
def throw_away_pool() -> Iterator[Stage]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="idlepool-demo-")))
        log = stack.enter_context((folder / "log").open("ab"))
        manager, researcher = Home.at(folder / "manager"), Home.at(folder / "researcher")
        stack.enter_context(manager_process(manager, "127.0.0.1:0", {"IDLEPOOL_HOME": str(manager.state)}, log))
        enrol_locally(manager, researcher, Role.USER, "researcher")
        stack.callback(dismiss_shadow, researcher)

        def workstation(name: str, *options: str) -> Workstation:
            home = Home.at(folder / name)
            enrol_locally(manager, home, Role.MACHINE)
            home.policy_file.write_text(POLICY)
            child = tethered(played_owner.__name__, [name, *options], {"IDLEPOOL_HOME": str(home.state)}, log)
            return Workstation(name, home, stack.enter_context(child))

        stage = Stage(folder, researcher, workstation("desk-1", "tray"), workstation("desk-2"))
        stage.expect(lambda: stage.first.is_connected() and stage.second.is_connected(), "the agents to connect")
        yield stage


def can_see_the_screen() -> bool:
    readings: queue.SimpleQueue[Reading] = queue.SimpleQueue()
    sensor = system_presence()
    sensor.start(readings.put, lambda: 0.0)
    try:
        return not readings.get(timeout=3).fault
    except queue.Empty:
        return False
    finally:
        sensor.close()
