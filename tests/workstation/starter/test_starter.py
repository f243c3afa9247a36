"""A real starter and a real sandbox, with the startd's part played by the test."""

import asyncio
from types import SimpleNamespace

import pytest

from idlepool.protocol import channel
from idlepool.protocol.grants import Grants
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.resources import Resources
from idlepool.workstation.sandbox import find_sandbox, wipe
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.starter import wiping
from idlepool.workstation.starter.starter import Starter
from idlepool.workstation.starter.transfers import Conduit
from idlepool.workstation.starter.workspace import Workspace
from rigs.api_callers import entry_for

ATTEMPT = AttemptId(1, 0, 1, 1)
SCRIPT = b"#!/bin/sh\n"


def with_staged_job(root, story):
    async def run():
        sandbox, heard = await find_sandbox(root), asyncio.Queue()
        folder = sandbox.scratch_root / str(ATTEMPT)
        store = SimpleNamespace(download=lambda entry, into, **_: into.write(SCRIPT))
        offer = channel.Offer(ATTEMPT, {}, Inputs(entry_for("job.sh", SCRIPT)), Resources(1, 100, 1000))
        starter = Starter(Stage(offer, Grants(), 100), sandbox, Conduit(lambda: store), heard.put_nowait)
        try:
            starter.stage()
            assert isinstance(await heard.get(), events.Staged)
            await story(starter, folder / "work" / "job.sh", heard)
        finally:
            await starter.wipe()
            is_wiped = not folder.exists()
            sandbox.close()
        assert is_wiped

    asyncio.run(asyncio.wait_for(run(), 60))


@pytest.mark.parametrize(
    ("meddle", "fate"),
    [
        (lambda path: path.unlink(), "deleted"),
        (lambda path: path.chmod(0), "locked"),
        (lambda path: path.write_bytes(b""), "changed"),
    ],
)
def test_an_executable_that_is_meddled_with_is_blamed_on_the_machine(tmp_path, monkeypatch, meddle, fate):
    def stage_and_meddle(workspace, *arguments, stage=Workspace.stage):
        stage(workspace, *arguments)
        meddle(workspace.path_of("job.sh"))

    monkeypatch.setattr(Workspace, "stage", stage_and_meddle)

    async def story(starter, executable, heard):
        starter.direct(Act.LAUNCH)
        outcome = (await heard.get()).outcome
        assert isinstance(outcome, channel.Declined) and f"executable was {fate}" in outcome.reason

    with_staged_job(tmp_path, story)


def test_clean_up_tries_again_while_a_file_is_held(tmp_path, monkeypatch):
    refusals = [PermissionError(), PermissionError()]

    def held_at_first(folder):
        if refusals:
            raise refusals.pop()
        wipe(folder)

    async def story(starter, executable, heard):
        monkeypatch.setattr(wiping, "wipe", held_at_first)

    with_staged_job(tmp_path, story)
    assert not refusals
