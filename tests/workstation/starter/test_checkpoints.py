"""Real starters, a real sandbox and shell scripts that save their work. The test plays the startd and the store."""

import asyncio
import hashlib
from contextlib import asynccontextmanager

import pytest
import zstandard

from idlepool.protocol import channel
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.files import Outputs
from idlepool.protocol.grants import Grants
from idlepool.protocol.ids import AttemptId, HoldCode
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.resources import Resources
from idlepool.workstation.sandbox import find_sandbox
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.starter.ration import Ration
from idlepool.workstation.starter.starter import Starter
from idlepool.workstation.starter.transfers import Conduit
from rigs.api_callers import entry_for

SAVES = {"SuccessCheckpointExitCode": 85}
STANDARD = {"JobUniverse": 1}
WAITS = "echo up; while :; do sleep 0.02; done"


class Bench:
    def __init__(self):
        self.stored, self.heard = {}, asyncio.Queue()

    def download(self, entry, into, **_):
        into.write(self.stored[entry.sha256])

    def upload(self, path, entry, **_):
        self.stored[entry.sha256] = path.read_bytes()
        assert hashlib.sha256(self.stored[entry.sha256]).hexdigest() == entry.sha256

    def store(self, name, content):
        entry = entry_for(name, content)
        self.stored[entry.sha256] = content
        return entry

    def generation(self, name, content):
        return Generation(7, Outputs(files=(self.store(name, content),)), 1)

    @asynccontextmanager
    async def job(self, root, script, ad, resume=None, files=()):
        sandbox, attempt = await find_sandbox(root), AttemptId(1, 0, 1, 1)
        self.folder = sandbox.scratch_root / str(attempt)
        inputs = Inputs(
            self.store("job.sh", f"#!/bin/sh\n{script}\n".encode()),
            files=tuple(self.store(name, b"input") for name in files),
        )
        offer = channel.Offer(attempt, {"Out": "out"} | ad, inputs, Resources(1, 100, 1000), resume)
        self.conduit = Conduit(lambda: self)
        self.starter = Starter(Stage(offer, Grants(), 100), sandbox, self.conduit, self.heard.put_nowait)
        try:
            self.starter.stage()
            yield
        finally:
            await self.starter.wipe()
            sandbox.close()

    async def next(self, kind):
        while not isinstance(event := await self.heard.get(), kind):
            assert not isinstance(event, events.Concluded | events.Exited), event
        return event

    async def launch(self):
        await self.next(events.Staged)
        self.starter.direct(Act.LAUNCH)
        await self.next(events.Launched)

    async def outcome(self):
        await self.next(events.Exited)
        self.starter.direct(Act.COLLECT)
        return (await self.next(events.Concluded)).outcome

    async def until_said(self, text):
        while (self.folder / "stdout").read_text() != text:
            await asyncio.sleep(0.01)


@pytest.fixture
def play():
    return lambda story: asyncio.run(asyncio.wait_for(story(Bench()), 60))


def test_a_vacated_job_goes_on_elsewhere_with_its_files_and_its_output_so_far(tmp_path, play):
    script = f"""[ -e .state ] && echo again && exit
    trap 'mkdir d; echo 1 > d/kept; truncate -s 50M .state; exit 85' USR1; {WAITS}"""

    async def story(bench):
        async with bench.job(tmp_path, script, ad := SAVES | {"CheckpointSig": "SIGUSR1", "NumCkpts": 4}):
            await bench.launch()
            await bench.until_said("up\n")
            bench.starter.direct(Act.FREEZE)
            bench.starter.direct(Act.SOFT_KILL)
            await bench.next(events.Saving)
            assert bench.starter.memory_held_mib() == 0
            generation = (await bench.next(events.Noted)).news.generation
            await bench.next(events.Exited)
        assert generation.number == 5
        async with bench.job(tmp_path, script, ad, generation):
            await bench.launch()
            outputs = (await bench.outcome()).outputs
            state = (bench.folder / "work/.state").stat()
        assert (state.st_size, state.st_blocks) == (50 << 20, 0)
        assert bench.stored[outputs.stdout.sha256] == b"up\nagain\n"
        assert [entry.name for entry in outputs.files] == ["d/kept"]

    play(story)


@pytest.mark.parametrize(("wanted", "left"), [({}, ""), ({"TransferCheckpoint": "d, out, swap"}, "./gone ")])
def test_links_and_deleted_inputs_travel_and_no_link_is_followed(tmp_path, play, wanted, left):
    (outside := tmp_path / "outside").mkdir()
    (outside / "in").write_text("private")
    script = f"""[ -L out ] && echo $(find . -mindepth 1 | sort) $(readlink out swap d/near) $(cat d/near) && exit
    rm -r gone d/gone swap; ln -s {outside}/in out; ln -s {outside} swap; ln -s kept d/near; exit 85"""

    async def story(bench):
        files = ("gone", "d/gone", "d/kept", "swap/in")
        async with bench.job(tmp_path / "root", script, SAVES | wanted, files=files):
            await bench.launch()
            generation = (await bench.next(events.Noted)).news.generation
        bench.heard = asyncio.Queue()
        async with bench.job(tmp_path / "root", script, SAVES | wanted, generation, files):
            await bench.launch()
            said = bench.stored[(await bench.outcome()).outputs.stdout.sha256].decode()
        assert said == f"./d ./d/kept ./d/near {left}./job.sh ./out ./swap {outside}/in {outside} kept input\n"
        assert {entry.name for entry in generation.contents.files} <= {".idlepool-layout", "d/kept"}
        assert [path.read_text() for path in outside.iterdir()] == ["private"]

    play(story)


def test_times_and_permissions_travel_and_an_untouched_input_is_still_no_output(tmp_path, play):
    show = "stat -c '%n %a %y' d d/secret input job.sh"
    script = f"""[ -e d ] && {show} && exit
    mkdir -m 750 d; echo 1 > d/secret; chmod 440 d/secret; ln -s secret d/near
    touch -d 2001-02-03 d/secret d; {show}; exit 85"""

    async def story(bench):
        async with bench.job(tmp_path, script, SAVES, files=["input"]):
            await bench.launch()
            generation = (await bench.next(events.Noted)).news.generation
        bench.heard = asyncio.Queue()
        async with bench.job(tmp_path, script, SAVES, generation, ["input"]):
            await bench.launch()
            outputs = (await bench.outcome()).outputs
        said = bench.stored[outputs.stdout.sha256].decode().splitlines()
        assert said[:4] == said[4:] and said[1].startswith("d/secret 440 2001-02-03")
        assert [entry.name for entry in outputs.files] == ["d/secret"]

    play(story)


@pytest.mark.parametrize("links", [b'{"a": "Lg==", "a/b": "Lg=="}', b'{"../a": "Lg=="}'])
def test_a_link_below_a_link_or_outside_scratch_makes_a_generation_damaged(tmp_path, play, links):
    async def story(bench):
        generation = bench.generation(".idlepool-layout", zstandard.compress(b'{"links": %s}' % links))
        async with bench.job(tmp_path, "", SAVES, generation):
            assert (await bench.next(events.Concluded)).outcome.failed_generation == 7

    play(story)


def test_a_job_frozen_between_two_starts_stays_unstarted_until_it_is_thawed(tmp_path, play):
    async def story(bench):
        async with bench.job(tmp_path, "echo up; [ -e state ] && exit; touch state; exit 85", SAVES):
            bench.conduit.hashing.set_rate(0)
            await bench.launch()
            while not (bench.folder / "generation-0").exists():
                await asyncio.sleep(0.01)
            bench.starter.direct(Act.FREEZE)
            bench.conduit.hashing.set_rate(None)
            await bench.next(events.Noted)
            await asyncio.sleep(0.5)
            assert (bench.folder / "stdout").read_text() == "up\n"
            bench.starter.direct(Act.THAW)
            assert bench.stored[(await bench.outcome()).outputs.stdout.sha256] == b"up\nup\n"

    play(story)


@pytest.mark.parametrize(
    ("trap", "act", "is_kept"),
    [("exit 0", Act.SOFT_KILL, True), ("exit 0", Act.KILL, False), ("-", Act.SOFT_KILL, False)],
)
def test_files_are_kept_at_an_eviction_only_if_the_job_exits_by_itself(tmp_path, play, trap, act, is_kept):
    async def story(bench):
        async with bench.job(tmp_path, f"trap '{trap}' TERM; {WAITS}", {"WhenToTransferOutput": "ON_EXIT_OR_EVICT"}):
            await bench.launch()
            await bench.until_said("up\n")
            bench.starter.direct(act)
            assert isinstance(await bench.next(events.Noted | events.Exited), events.Noted) == is_kept

    play(story)


@pytest.mark.parametrize(
    ("script", "ad", "reason"),
    [
        (WAITS, SAVES | {"CheckpointSig": "SIGUSR1", "CheckpointInterval": 0.1}, "must catch SIGUSR1"),
        ("exit 85", SAVES | {"TransferCheckpoint": "state"}, "transfer_checkpoint_files names state"),
        ("echo it called fork > .idlepool-fault; exit 1", STANDARD, "it called fork"),
    ],
)
def test_a_job_that_cannot_checkpoint_is_held_with_the_cause(tmp_path, play, script, ad, reason):
    async def story(bench):
        async with bench.job(tmp_path, script, ad):
            await bench.launch()
            outcome = await bench.outcome()
        assert reason in outcome.reason
        assert outcome.code in (HoldCode.FAILED_TO_CHECKPOINT, HoldCode.TRANSFER_OUTPUT_ERROR)

    play(story)


def test_a_relinked_program_may_end_with_85_of_its_own(tmp_path, play):
    async def story(bench):
        async with bench.job(tmp_path, "exit 85", STANDARD):
            await bench.launch()
            assert (await bench.outcome()).exit_code == 85

    play(story)


def test_an_image_that_is_still_there_at_the_end_was_not_restored(tmp_path, play):
    async def story(bench):
        async with bench.job(
            tmp_path, "exit 85", STANDARD, bench.generation(".idlepool-image", zstandard.compress(b"x"))
        ):
            await bench.launch()
            assert (await bench.next(events.Concluded)).outcome.failed_generation == 7

    play(story)


@pytest.mark.parametrize("make", [lambda: b"not compressed", lambda: zstandard.compress(b"x" * (140 << 20), 1)])
def test_a_damaged_generation_is_named_so_that_the_one_before_is_used(tmp_path, play, make):
    async def story(bench):
        async with bench.job(tmp_path, "", SAVES, bench.generation("state", make())):
            assert (await bench.next(events.Concluded)).outcome.failed_generation == 7

    play(story)


def test_turns_come_freely_at_first_and_then_at_a_steady_rate():
    ration = Ration(2)
    assert [ration.seconds_until_turn(0) for _ in range(12)] == [0] * 10 + [2, 4]
    assert ration.seconds_until_turn(100) == 0
