import io
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from idlepool.cli.watching import keep_showing
from idlepool.interrupts import interrupts_noted
from idlepool.protocol.ids import JobPattern
from idlepool.submitter import following

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


class InterruptedAsItIsFreed(io.IOBase):
    def close(self):
        signal.raise_signal(signal.SIGINT)


def test_a_wait_ends_at_a_ctrl_c_that_came_in_a_finaliser(pool):
    researcher = pool.researcher()
    jobs = [JobPattern(int(researcher.submit_script("true")))]
    with researcher.client() as client, pytest.raises(KeyboardInterrupt):
        following.wait(researcher.home, client, jobs, 30, print, lambda *_: InterruptedAsItIsFreed())
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_so_does_a_watch():
    views = []

    def view():
        assert not views, "the watch went on"
        InterruptedAsItIsFreed()
        views.append(["a line"])
        return views[0]

    keep_showing(view)
    assert views


def test_one_that_was_dropped_is_raised_at_the_end_of_the_block_at_the_latest():
    with pytest.raises(KeyboardInterrupt), interrupts_noted():
        InterruptedAsItIsFreed()


def test_a_programs_own_handler_is_left_alone():
    heard = []
    earlier = signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    try:
        with interrupts_noted() as raise_if_interrupted:
            signal.raise_signal(signal.SIGINT)
            raise_if_interrupted()
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert heard == [signal.SIGINT]


def test_another_thread_changes_no_handler():
    def handler_within():
        with interrupts_noted():
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(handler_within).result() is signal.default_int_handler
