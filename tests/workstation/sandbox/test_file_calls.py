import asyncio
import os
import signal

import pytest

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


def test_a_frozen_job_whose_call_waits_still_hears_its_checkpoint_signal(waiting):
    waiting.job.freeze()
    waiting.job.soft_kill(signal.SIGUSR2)
    assert (waiting.wait().code, waiting.stdout) == (85, "")
