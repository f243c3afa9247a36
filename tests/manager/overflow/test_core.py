"""Overflow's decisions, in the real core and store."""

from collections import Counter

import pytest

from idlepool.manager import reasons
from idlepool.manager.events import UserActed
from idlepool.manager.overflow import events, words
from idlepool.manager.overflow.core import (
    LONGEST_WAIT_THERE,
    LONGEST_WATCH,
    REST_SECONDS,
    RETRY_SECONDS,
    SECONDS_TO_NOTICE_INPUTS,
)
from idlepool.manager.overflow.errands import Failed, Fetched, RemoteJob, Submitted, Unfit, Unstarted
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobStatus
from idlepool.protocol.overflow import Forwarded, Rule
from rigs.manager_bench import LEASE_SECONDS

USERS = {"alice": 20, "bob": 10, "carol": 1}
FAR = "far.example"
IDLE, RUNNING, REMOVED, COMPLETED, HELD, SUSPENDED = JobStatus


def turn_on(bench, when="Go", most=100):
    bench.tell(events.TurnedOn(Rule("cm.example", FAR, when, most)))
    show(bench)


def show(bench, *copies):
    bench.tell(events.Listed(FAR, list(copies)))


def forward(bench):
    """The next job, if any. Its number there is its attempt's, so that a test can tell it."""
    bench.tell(events.ReadyToForward(FAR))
    if attempt := bench.core.overflow.to_submit():
        bench.tell(events.SubmitEnded(FAR, attempt, Submitted(number_of(attempt))))
    return attempt


def number_of(attempt):
    return attempt.cluster * 1_000_000 + attempt.proc * 10 + attempt.number


def copy_of(attempt, status, **details):
    return RemoteJob(number_of(attempt), str(attempt), status, **details)


def situation(bench, attempt):
    return reasons.situation(bench.core, bench.core.queue.find(attempt.job))


@pytest.fixture
def attempt(bench):
    turn_on(bench)
    bench.submit("Go = true")
    return forward(bench)


def test_a_job_goes_once_the_expression_is_true_of_it(bench):
    turn_on(bench, "Go && time() - EnteredCurrentStatus >= 600")
    (opted_in,), (other,) = bench.submit("Go = true"), bench.submit()
    assert forward(bench) is None
    bench.wait(600, asleep=True)
    assert "about to go to far.example" in bench.why(opted_in)
    assert forward(bench).job == opted_in and forward(bench) is None
    assert "far.example" not in bench.why(other) and "only when Go &&" in bench.explain(other).summary


def test_its_life_there_is_logged_as_any_other(bench, attempt):
    show(bench, copy_of(attempt, IDLE))
    assert bench.ad_of(attempt.job)["JobStatus"] == IDLE and "waits for a machine there" in situation(bench, attempt)
    bench.wait(100)
    for status in RUNNING, SUSPENDED, RUNNING:
        show(bench, copy_of(attempt, status, seconds_since_start=30))
    assert situation(bench, attempt) == f"is running on htcondor:{FAR} as {number_of(attempt)}.0"
    assert words.standing(bench.core.overflow, bench.now).jobs == [Forwarded("alice", running=1)]
    bench.wait(20)
    show(bench, copy_of(attempt, COMPLETED, exit_code=3, seconds_since_end=10, user_seconds=7))
    assert bench.core.overflow.to_fetch(bench.now) == [attempt] and not bench.core.overflow.to_remove()
    bench.tell(events.FetchEnded(FAR, attempt, Fetched(Outputs())))
    assert bench.story(attempt.job) == ["Submitted", "Remark", "Executing", "Suspended", "Unsuspended", "Terminated"]
    ad = bench.ad_of(attempt.job)
    assert (ad["ExitCode"], ad["RemoteWallClockTime"], ad["RemoteUserCpu"]) == (3, 40, 7)
    assert bench.core.overflow.to_remove() == [number_of(attempt)]


def test_it_takes_no_machine_no_share_and_no_lease_here(bench, attempt):
    bench.restart()
    bench.tell(events.Unreachable(FAR, "no route"))
    bench.wait(3 * LEASE_SECONDS)
    bench.connect("desk")
    assert bench.attempt_of(attempt.job) == attempt and not bench.core.queue.placed
    assert not +bench.core.ledger.accountant.cores and not bench.core.ledger.usage.running
    assert "cannot be reached; the job stays there" in situation(bench, attempt)


@pytest.mark.parametrize("news", [events.Unreachable(FAR, "no route"), events.Listed(FAR, [])])
def test_one_with_no_number_comes_back_at_once_and_its_copy_may_never_run(bench, news):
    turn_on(bench)
    (job,) = bench.submit("Go = true")
    bench.tell(events.ReadyToForward(FAR))
    attempt = bench.attempt_of(job)
    assert not bench.core.overflow.may_run(attempt, number_of(attempt))
    bench.restart()
    bench.connect("desk")
    bench.tell(news)
    assert bench.where(job) == "desk"
    show(bench, copy_of(attempt, HELD, hold_code=16))
    assert bench.core.overflow.to_remove() == [number_of(attempt)]


def test_only_the_copy_with_its_number_counts(bench, attempt):
    show(bench, RemoteJob(77, str(attempt), COMPLETED, exit_code=0), copy_of(attempt, IDLE))
    assert not bench.core.overflow.to_fetch(bench.now) and bench.core.overflow.to_remove() == [77]
    bench.tell(events.Listed("another.example", []))
    assert bench.attempt_of(attempt.job) == attempt


@pytest.mark.parametrize("verbs", [["hold", "release"], ["vacate"]])
def test_a_job_that_is_called_back_runs_here_only_once_it_is_gone_there(bench, attempt, verbs):
    show(bench, copy_of(attempt, RUNNING))
    bench.connect("desk")
    for verb in verbs:
        bench.act(verb, attempt.job)
    bench.restart()
    bench.connect("desk")
    show(bench, copy_of(attempt, REMOVED))
    assert bench.core.overflow.to_remove() == [number_of(attempt)] and not bench.core.queue.placed
    show(bench)
    assert bench.where(attempt.job) == "desk"


def test_a_removed_job_is_not_sent_its_inputs_and_its_result_is_not_fetched(bench, attempt):
    assert bench.core.overflow.may_run(attempt, number_of(attempt))
    bench.act("remove", attempt.job)
    assert not bench.core.overflow.may_run(attempt, number_of(attempt))
    show(bench, copy_of(attempt, COMPLETED, exit_code=0))
    assert not bench.core.overflow.to_fetch(bench.now) and bench.core.overflow.to_remove()
    bench.act("expel", attempt.job)
    assert bench.core.queue.find(attempt.job) is None


@pytest.mark.parametrize("verb", ["hold", "remove"])
def test_why_says_when_a_job_cannot_be_stopped_there(bench, attempt, verb):
    bench.act(verb, attempt.job)
    assert "cannot be stopped" not in situation(bench, attempt)
    bench.tell(events.Unreachable(FAR, "no route"))
    assert f"cannot be stopped on htcondor:{FAR} until that can be reached (no route)" in situation(bench, attempt)


def test_a_hold_there_comes_back_with_its_reason(bench, attempt):
    show(bench, copy_of(attempt, HELD, hold_reason="too much\x1b disk", hold_code=34, hold_subcode=104))
    bench.restart()
    show(bench)
    ad = bench.ad_of(attempt.job)
    assert ad["HoldReason"] == f"Held at htcondor:{FAR}: too much\\x1b disk"
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (34, 104)


@pytest.mark.parametrize("subcode", [0, 102])
def test_one_that_outgrows_its_memory_there_goes_again_with_more(bench, subcode):
    turn_on(bench)
    (job,) = bench.submit("Go = true; RequestMemory = 100; RetryRequestMemory = {400}")
    show(bench, copy_of(forward(bench), HELD, hold_reason="over its memory limit", hold_code=34, hold_subcode=subcode))
    show(bench)
    assert bench.story(job) == ["Submitted", "Remark", "Executing", "Evicted"]
    assert bench.core.overflow.current(forward(bench))[1].claim.memory_mib == 400


def test_one_that_vanishes_there_is_held_and_not_run_again(bench, attempt):
    show(bench)
    assert "It may have run" in bench.ad_of(attempt.job)["HoldReason"] and forward(bench) is None


@pytest.mark.parametrize(
    ("status", "seconds"), [(HELD, SECONDS_TO_NOTICE_INPUTS), (IDLE, LONGEST_WAIT_THERE)], ids=["inputs", "machine"]
)
def test_one_that_waits_there_too_long_comes_back(bench, attempt, status, seconds):
    copy = copy_of(attempt, status, hold_code=16)
    for pause, is_due in (0, False), (seconds - 1, False), (1, True):
        bench.wait(pause, asleep=True)
        show(bench, copy)
        assert bool(bench.core.overflow.to_remove()) == is_due
    show(bench)
    assert bench.where(attempt.job) is None and bench.story(attempt.job) == ["Submitted", "Remark", "Remark"]


def test_one_that_is_evicted_there_comes_back_unless_it_ends_first(bench, attempt):
    show(bench, copy_of(attempt, RUNNING))
    show(bench, copy_of(attempt, IDLE))
    assert bench.core.overflow.to_remove()
    show(bench, copy_of(attempt, COMPLETED, exit_code=0))
    assert not bench.core.overflow.to_remove() and bench.core.overflow.to_fetch(bench.now) == [attempt]


def test_a_result_that_cannot_be_fetched_is_tried_again(bench, attempt):
    show(bench, copy_of(attempt, COMPLETED, exit_code=0))
    bench.tell(events.FetchEnded(FAR, attempt, Failed("no room")))
    assert "could not be fetched yet: no room" in situation(bench, attempt)
    assert not bench.core.overflow.to_fetch(bench.now) and not bench.core.overflow.to_remove()
    bench.wait(RETRY_SECONDS)
    assert bench.core.overflow.to_fetch(bench.now) == [attempt]


@pytest.mark.parametrize(
    ("answer", "ending", "reason"),
    [(Unfit("no such file", 2), {"exit_code": 0}, "no such file"), (Fetched(Outputs()), {}, "does not say how")],
)
def test_a_result_that_will_not_do_holds_the_job(bench, attempt, answer, ending, reason):
    show(bench, copy_of(attempt, COMPLETED, **ending))
    bench.tell(events.FetchEnded(FAR, attempt, answer))
    assert reason in bench.ad_of(attempt.job)["HoldReason"]


def test_a_batch_that_cannot_start_there_rests(bench, attempt):
    show(bench, copy_of(attempt, COMPLETED, exit_code=127))
    bench.tell(events.FetchEnded(FAR, attempt, Unstarted("the machine has no julia")))
    assert "again in 10 min, since a job could not start there: the machine has no julia" in bench.why(attempt.job)
    assert forward(bench) is None
    bench.wait(REST_SECONDS, asleep=True)
    assert forward(bench).number == 2


def test_a_refusal_and_an_outage_leave_jobs_here_and_say_so(bench):
    turn_on(bench)
    (job,) = bench.submit("Go = true")
    bench.tell(events.ReadyToForward(FAR))
    bench.tell(events.SubmitEnded(FAR, bench.attempt_of(job), Failed("no project")))
    assert "a job was not accepted: no project" in bench.why(job) and bench.story(job) == ["Submitted"]
    bench.tell(events.Unreachable(FAR, "no route"))
    bench.wait(RETRY_SECONDS)
    assert forward(bench) is None and "far.example, which cannot be reached: no route" in bench.why(job)


def test_turning_off_recalls_the_waiting_and_abandoning_requeues_all(bench, attempt):
    bench.submit("Go = true")
    waiting = forward(bench)
    show(bench, copy_of(attempt, RUNNING), copy_of(waiting, IDLE))
    bench.tell(events.TurnedOff())
    assert bench.core.overflow.to_remove() == [number_of(waiting)]
    show(bench, copy_of(attempt, RUNNING))
    assert forward(bench) is None
    bench.tell(events.TurnedOff(abandon=True))
    assert bench.story(attempt.job)[-1] == "Evicted"
    bench.restart()
    show(bench, copy_of(attempt, RUNNING))
    assert bench.core.overflow.to_remove() == [number_of(attempt)]
    show(bench)
    bench.restart()
    assert bench.core.overflow.setting is None


def test_one_that_started_unseen_before_overflow_was_turned_off_runs_on(bench, attempt):
    show(bench, copy_of(attempt, IDLE))
    bench.tell(events.Unreachable(FAR, "no route"))
    bench.tell(events.TurnedOff())
    show(bench, copy_of(attempt, RUNNING))
    bench.restart()
    assert not bench.core.overflow.to_remove() and bench.story(attempt.job)[-1] == "Executing"


@pytest.mark.parametrize(
    ("status", "changes", "comes_back"),
    [(IDLE, {"Go": False}, True), (IDLE, {"JobPrio": 5}, False), (RUNNING, {"Go": False}, False)],
)
def test_an_edit_brings_back_one_that_still_waits_there(bench, attempt, status, changes, comes_back):
    bench.tell(UserActed("edit", [attempt.job], "alice", changes=changes))
    bench.restart()
    show(bench, copy_of(attempt, status))
    assert bool(bench.core.overflow.to_remove()) == comes_back
    if comes_back:
        show(bench)
        assert bench.ad_of(attempt.job)["JobStatus"] == IDLE and forward(bench) is None


def test_only_a_schedd_that_was_ever_reached_is_watched_once_overflow_is_off(bench):
    turn_on(bench)
    for schedd in FAR, "mistyped":
        bench.tell(events.TurnedOn(Rule("other.example", schedd, "Go", 1)))
        bench.tell(events.Unreachable(schedd, "no route"))
        bench.tell(events.TurnedOff())
        bench.restart()
        assert (bench.core.overflow.setting is not None) == (schedd == FAR)


def test_a_pool_that_is_gone_is_not_watched_for_ever(bench, attempt):
    bench.tell(events.Unreachable(FAR, "no route"))
    bench.wait(LONGEST_WATCH, asleep=True)
    for abandon in False, True:
        bench.tell(events.TurnedOff(abandon))
        bench.tell(events.Unreachable(FAR, "no route"))
        assert (bench.core.overflow.setting is None) == abandon


def test_places_are_shared_equally_and_a_single_one_in_turns(bench):
    turn_on(bench, most=7)
    owners = {bench.submit("Go = true", [""] * jobs, owner=name)[0].cluster: name for name, jobs in USERS.items()}
    there = list(iter(lambda: forward(bench), None))
    assert Counter(owners[each.cluster] for each in there) == {"alice": 3, "bob": 3, "carol": 1}
    assert "may have 7 jobs at once" in bench.why(there[0].job._replace(proc=9))
    turn_on(bench, most=1)
    turns = []
    for _ in range(4):
        turns.append(owners[forward(bench).cluster])
        show(bench)
    assert turns == ["alice", "bob"] * 2


def test_a_search_looks_at_few_jobs_and_in_the_end_at_all(bench, monkeypatch):
    turn_on(bench)
    sweep = bench.submit("", [""] * 1500 + ["Go = true"] + [""] * 500)
    (lone,) = bench.submit("Go = true")
    looks, real = Counter(), bench.core.overflow.is_meant
    monkeypatch.setattr(bench.core.overflow, "is_meant", lambda *both: looks.update([search]) or real(*both))
    found = {}
    for search in range(30):
        if attempt := forward(bench):
            found[attempt.job] = search
    assert found.keys() == {lone, sweep[1500]} and found[lone] == 0
    assert max(looks.values()) < 250
