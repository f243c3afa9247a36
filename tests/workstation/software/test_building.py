"""An agent's starters and a real sandbox, with the startd's part played by the test."""

import asyncio
from types import SimpleNamespace

import pytest

from idlepool.protocol import channel
from idlepool.protocol.grants import Grants
from idlepool.protocol.ids import AttemptId, HoldCode
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.resources import Resources
from idlepool.protocol.software import Environment, Image
from idlepool.workstation.sandbox.choice import enclosure_for
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.sandbox.linux import LinuxSandbox
from idlepool.workstation.sandbox.scratch import ScratchRoot
from idlepool.workstation.slots.states import Act
from idlepool.workstation.software import build
from idlepool.workstation.startd import events
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.starter.starters import Starters
from rigs.api_callers import entry_for

pytestmark = pytest.mark.needs("bubblewrap")

ATTEMPT = AttemptId(1, 0, 1, 1)
PART = b"no archive " * 100
ACTIVATE = ("/bin/sh", "-c", 'printf "PATH=%s/bin:/bin\\n" "$0"', "{prefix}")


def environment(script, disk_kib=4096, activation=ACTIVATE):
    steps = (("/bin/sh", "-c", script, "{prefix}", "{parts}"),)
    return Environment("LINUX", "X86_64", (entry_for("part", PART),), disk_kib, steps, activation)


def attempt(root, software, *, level=Level.FULL, lent_mib=8000):
    """The outcome of running the software's `tool`, and the CPU time that the agent takes for its jobs'."""

    async def run():
        sandbox, heard = LinuxSandbox(level, enclosure_for(level), ScratchRoot(root), None), asyncio.Queue()
        store = SimpleNamespace(enrolment="pool", download=lambda entry, into, **_: into.write(PART))
        starters = Starters(sandbox, lambda: store, heard.put_nowait, lambda event: None)
        ad, claim = {"Owner": "alice", "Cmd": "tool"}, Resources(1, 20, 100)
        offer = channel.Offer(ATTEMPT, ad, Inputs(software=(software,)), claim)
        try:
            starters.stage(Stage(offer, Grants(), 100, lent_memory_mib=lent_mib))
            while not isinstance(event := await heard.get(), events.Concluded):
                if act := {events.Staged: Act.LAUNCH, events.Exited: Act.COLLECT}.get(type(event)):
                    starters.direct(ATTEMPT, act)
            return event.outcome, starters.cpu_seconds()
        finally:
            starters.wipe(ATTEMPT)
            starters.set_disk_cap(1)
            while list(sandbox.scratch_root.iterdir()):
                await asyncio.sleep(0.01)
            await starters.finish_wiping(10)
            sandbox.close()

    return asyncio.run(asyncio.wait_for(run(), 60))


@pytest.mark.parametrize("level", [Level.FULL, pytest.param(Level.REDUCED, marks=pytest.mark.needs("landlock"))])
def test_a_build_has_its_own_allowance_and_its_time_is_the_agents_but_not_the_jobs(tmp_path, level):
    script = """cat "$1/part" && head -c 1000000 /dev/zero > "$0/large" && mkdir "$0/bin" && cp /bin/true "$0/bin/tool"
    ulimit -t 1; sh -c 'while :; do :; done'; true"""
    outcome, seconds = attempt(tmp_path / "with space", environment(script), level=level)
    assert outcome.exit_code == 0 and outcome.usage.user_seconds < 0.5 < seconds


@pytest.mark.parametrize(
    ("software", "words"),
    [
        (environment('head -c 9000000 /dev/zero > "$0/large"; sleep 30'), "took more than 4 MiB of disk"),
        (environment("true", activation=("/bin/sh", "-c", "yes | head -c 300000")), "printed more than 256 KiB"),
        (environment("true", activation=("./absent",)), "its activation cannot run ./absent"),
    ],
)
def test_software_that_cannot_be_built_holds_the_job(tmp_path, software, words):
    outcome, _ = attempt(tmp_path, software)
    assert isinstance(outcome, channel.Faulted) and words in outcome.reason


def test_a_build_that_never_ends_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "_LONGEST_SECONDS", 0.2)
    outcome, _ = attempt(tmp_path, environment("sleep 100"))
    assert isinstance(outcome, channel.Faulted) and "had not ended" in outcome.reason


def test_an_image_that_cannot_be_unpacked_is_invalid(tmp_path):
    outcome, _ = attempt(tmp_path, Image("LINUX", "X86_64", (entry_for("layer", PART),), 4096))
    assert outcome.code == HoldCode.INVALID_DOCKER_IMAGE and "layer 1" in outcome.reason


@pytest.mark.parametrize(
    ("software", "words"),
    [
        (environment("true", disk_kib=1 << 50), "no room"),
        (environment("/bin/echo x > /dev/full"), "disk is too full"),
        (environment("x=$(yes | head -c 60000000); sleep 30"), "too little memory"),
    ],
)
def test_a_machine_that_is_at_fault_declines(tmp_path, software, words):
    outcome, _ = attempt(tmp_path, software, lent_mib=30)
    assert isinstance(outcome, channel.Declined) and words in outcome.reason
