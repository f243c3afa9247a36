"""No event twice and none lost, wherever the shadow dies."""

import itertools
import multiprocessing
import os
import resource
import signal
import sys
from contextlib import closing

import pytest

from idlepool.submitter.ledger import Append, Ledger
from idlepool.submitter.writing import finish_append

CHANGES_THE_DISK = {"open", "write", "flush", "fsync", "replace", "mkdir", "execute", "executemany"}


def deliver_until_killed(submitter, deliveries, steps):
    countdown = itertools.count(steps, -1)

    def watch(frame, event, function):
        is_step = event == "c_call" and function.__name__ in CHANGES_THE_DISK
        if is_step and frame.f_globals["__name__"].startswith(("idlepool", "pathlib")) and not next(countdown):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(watch)
    submitter.deliver(deliveries)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_step_leaves_each_event_and_file_exactly_once(new_submitter):
    whole = {"out.1": "stdout", "out.2": "stdout", "plots/a": "plots/a"}
    logged_when_killed = set()
    for steps in itertools.count():
        submitter = new_submitter(steps)
        deliveries = submitter.job(1, outputs=["plots/a"]) + submitter.job(2)
        shadow = multiprocessing.get_context("fork").Process(
            target=deliver_until_killed, args=(submitter, deliveries, steps)
        )
        shadow.start()
        shadow.join()
        assert shadow.exitcode in (0, -signal.SIGKILL)
        visible = {name: text for name, text in submitter.files().items() if ".idlepool-" not in name}
        is_logged = submitter.log.exists() and bool(submitter.events())
        assert visible == whole if is_logged else visible.items() <= whole.items()

        assert submitter.deliver(deliveries).delivered == {(1, 0): 2, (2, 0): 2}
        assert submitter.events() == [(0, 1), (12, 1), (0, 2), (12, 2)], steps
        assert submitter.files() == whole
        if shadow.exitcode == 0:
            break
        logged_when_killed.add(is_logged)
    assert logged_when_killed == {False, True}


@pytest.fixture
def interrupt(submitter):
    """Puts the ledger and the log back to the middle of an append."""
    deliveries = submitter.job()
    submitter.deliver(deliveries)
    text = submitter.log.read_bytes()

    def resume_from(written):
        submitter.log.write_bytes(b"earlier\n" + written)
        with closing(Ledger(submitter.home)) as ledger:
            ledger.promise([Append(str(submitter.log), len(b"earlier\n"), text)], {})
        assert not submitter.deliver(deliveries).failed
        return submitter.log.read_bytes().removeprefix(b"earlier\n")

    return text, resume_from


def test_an_append_that_was_torn_is_completed(interrupt):
    text, resume_from = interrupt
    for length in (*range(0, len(text), 13), len(text) - 1, len(text)):
        assert resume_from(text[:length]) == text


def test_a_write_that_fails_midway_leaves_only_whole_events(submitter, interrupt):
    text, _ = interrupt
    first = text[: text.index(b"\n...\n") + 5]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room, kept in ((20, b""), (len(first), first), (len(first) + 20, first)):
        submitter.log.unlink()
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                finish_append(Append(str(submitter.log), 0, text))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert submitter.log.read_bytes() == kept


def test_no_event_is_repeated_when_another_program_has_since_written_to_the_log(interrupt):
    text, resume_from = interrupt
    first, second = (event + b"...\n" for event in text.split(b"...\n")[:2])
    theirs = b"000 (777.000.000) 2001-01-01 00:00:00 Job submitted from host: <other>\n...\n"
    assert resume_from(theirs) == theirs + text
    assert resume_from(text + theirs) == text + theirs
    assert resume_from(first + theirs) == first + theirs + second
    assert resume_from(theirs + first + second[:20]) == theirs + text


def test_a_repeated_delivery_leaves_a_result_that_the_user_has_edited(submitter):
    deliveries = submitter.job()
    submitter.deliver(deliveries)
    (submitter.folder / "out.1").write_text("edited")
    submitter.deliver(deliveries)
    assert submitter.files() == {"out.1": "edited"}
