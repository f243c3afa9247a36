import asyncio
import os
import signal

import pytest

from idlepool.workstation.sandbox.interface import StandIn
from rigs.errands import build_errands

pytestmark = pytest.mark.needs("gcc")


class SlowSource:
    """Supplies `data`, once it is let."""

    def __init__(self, scratch):
        self.scratch, self.asked, self.may_answer = scratch, 0, asyncio.Event()

    async def prepare(self, touch, paths, top):
        if paths == [f"{top}/data"]:
            self.asked += 1
            await self.may_answer.wait()
            (self.scratch / "data").write_text("content")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_errands(tmp_path_factory.mktemp("errands") / "errands").read_bytes()


@pytest.fixture
def waiting(bench, program):
    attempt = bench.prepare(program)
    attempt.source = SlowSource(attempt.scratch)
    attempt.start("read:data", files=attempt.source)
    bench.wait_until(lambda: attempt.source.asked, "the call to wait")
    return attempt


def test_a_call_that_waits_outlasts_a_handled_signal_and_a_freeze(bench, waiting):
    os.kill(waiting.job.first, signal.SIGUSR1)
    bench.wait_until(lambda: waiting.source.asked == 2, "the call to be made again")
    waiting.job.freeze()
    waiting.source.may_answer.set()
    bench.let_run(0.2)
    assert waiting.stdout == "signal\n"
    waiting.job.thaw()
    assert (waiting.wait().code, waiting.stdout) == (0, "signal\ncontent;\n")


class Diverting:
    async def prepare(self, touch, paths, top):
        name = paths[0].removeprefix("/far/") if paths else ""
        return StandIn(name, is_read_only=True) if paths and name != paths[0] else None


def test_a_stand_in_is_read_for_the_job_but_never_written_or_followed_as_a_link(bench, program, tmp_path):
    (tmp_path / "private").write_text("private")
    attempt = bench.prepare(program)
    (attempt.scratch / "data").write_text("content")
    (attempt.scratch / "file").symlink_to(tmp_path / "private")
    (attempt.scratch / "folder").symlink_to(tmp_path)
    errands = ("read:/far/data", "size:/far/data", "add:/far/data:x", "read:/far/file", "read:/far/folder/private")
    attempt.start(*errands, files=Diverting())
    assert attempt.wait().code == 0
    assert attempt.stdout == "content;\n7;\nRead-only file system;\nPermission denied;\nNot a directory;\n"


def test_a_frozen_job_whose_call_waits_still_hears_its_checkpoint_signal(waiting):
    waiting.job.freeze()
    waiting.job.soft_kill(signal.SIGUSR2)
    assert (waiting.wait().code, waiting.stdout) == (85, "")
