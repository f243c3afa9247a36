"""No user's jobs, and no owner's policy, take more than their part of the manager's time. It is judged in steps."""

import pytest

from idlepool.classad.limits import MAX_POLICY_STEPS, MAX_STEPS
from idlepool.manager import effort
from idlepool.manager.effort import MOST_STEPS_OF_A_LOOK, STEPS_OF_A_PASS, Look
from idlepool.manager.events import StorageReviewed
from idlepool.manager.schedd import policy
from idlepool.protocol import channel
from rigs.costly import KINDS, doubling
from rigs.manager_bench import advert


def weighty(steps):
    """Counts as about this many steps, and takes next to no time: a long text is charged for, but only measured."""
    return f'Text = "{"x" * 8 * steps}"; Costly = size(Text)'


@pytest.fixture
def spent(monkeypatch):
    """Gives the steps that matching has taken since it was last asked."""
    looks, begin = [], Look.__init__
    monkeypatch.setattr(Look, "__init__", lambda look, *most: (begin(look, *most), looks.append(look))[0])

    def since():
        steps = sum(look.steps for look in looks)
        looks.clear()
        return steps

    return since


def connect(bench, count, attributes="", prefix="desk", **details):
    for number in range(count):
        bench.connect(f"{prefix}{number}", advert(attributes, **details))


def hold_reason(bench, job):
    return bench.ad_of(job).get("HoldReason", "")


@pytest.mark.parametrize(
    ("of_the_job", "of_machines"),
    [
        ("Requirements = Costly < 0", ""),
        ("Rank = Costly", ""),
        ("RequestMemory = 1 + 0 * Costly", ""),
        ("", "Start = TARGET.Costly =!= -1"),
        ("", "Rank = TARGET.Costly"),
    ],
)
def test_a_job_that_is_too_costly_against_the_pool_is_held_and_another_users_runs(
    bench, spent, of_the_job, of_machines
):
    connect(bench, 60, of_machines)
    (job,) = bench.submit(f"{weighty(100_000)}; {of_the_job}")
    assert "takes too long to evaluate against the pool's machines" in hold_reason(bench, job)
    assert spent() < MOST_STEPS_OF_A_LOOK + 2 * STEPS_OF_A_PASS
    assert bench.where(bench.submit(owner="bob")[0])


@pytest.mark.parametrize(("steps", "is_held"), [(99_000, False), (101_000, True)])
def test_the_limit_is_on_the_sum_over_the_machines(bench, steps, is_held):
    connect(bench, MOST_STEPS_OF_A_LOOK // 100_000)
    (job,) = bench.submit(f"{weighty(steps)}; Requirements = Costly > 0")
    assert (bool(hold_reason(bench, job)), bool(bench.where(job))) == (is_held, not is_held)


def test_a_large_pool_and_a_wordy_policy_do_not_count_against_a_job():
    look = Look()
    for _ in range(10_000):
        look.note_trial(steps_of_policy=1000)
        look.steps += 1000 + 100
    assert not look.is_spent


def test_a_sweep_that_is_too_costly_is_held_whole_after_three_of_its_jobs(bench, spent):
    connect(bench, 40)
    jobs = bench.submit(f"{weighty(100_000)}; Requirements = Costly < ProcId", [""] * 300)
    for _ in range(12):
        bench.wait(1)
    assert all("too long" in hold_reason(bench, job) for job in jobs)
    assert spent() < 4 * MOST_STEPS_OF_A_LOOK


@pytest.mark.parametrize("details", [{}, {"attributes": "Rank = TARGET.ProcId"}, {"wants_demand": True}])
def test_a_sweep_just_under_the_limit_gets_a_fixed_rate_and_others_are_served(bench, spent, details):
    connect(bench, 28, **details)
    jobs = bench.submit(f"{weighty(100_000)}; Requirements = Costly < ProcId", [""] * 500)
    for second in range(10):
        assert bench.where(bench.submit(owner="bob")[0]), second
        bench.wait(1)
    uses = 2 if details else 1
    assert spent() < uses * (10 * effort.STEPS_PER_SECOND + MOST_STEPS_OF_A_LOOK)
    assert not any(hold_reason(bench, job) for job in jobs)


def test_a_job_behind_many_that_fit_nowhere_gets_its_turn(bench, spent):
    connect(bench, 5)
    jobs = bench.submit(f"{weighty(20_000)}; Requirements = Costly > 0 && ProcId == 39", [""] * 40)
    assert not bench.where(jobs[-1])
    for _ in range(16):
        assert spent() < 2 * STEPS_OF_A_PASS
        bench.wait(1)
    assert bench.where(jobs[-1])


def test_only_the_head_of_a_long_line_is_gone_through_and_yet_all_get_their_turn(bench, spent, monkeypatch):
    monkeypatch.setattr(effort, "_LONGEST_LINE", 50)
    monkeypatch.setattr(effort, "_HEAD_OF_A_LONG_LINE", 20)
    jobs = bench.submit("Requirements = ProcId == 150 || ProcId == 170", [""] * 170 + ["JobPrio = 1"] + [""] * 29)
    bench.connect("desk", advert(cpus=2))
    assert (bench.where(jobs[170]), bench.where(jobs[150])) == ("desk", None)
    for _ in range(16):
        assert spent() < 25 * 3 * effort.STEPS_OF_A_TRIAL
        bench.wait(1)
    assert bench.where(jobs[150])


def test_the_head_of_a_long_line_keeps_its_place_when_it_is_the_machines_that_run_out(bench, monkeypatch):
    monkeypatch.setattr(effort, "_LONGEST_LINE", 50)
    jobs = bench.submit("Requirements = ProcId > 0 || TARGET.Memory > 1000", [""] * 200)
    bench.connect("small")
    bench.connect("large", advert(memory=2000))
    assert [bench.where(job) for job in jobs[:2]] == ["large", "small"]


def test_jobs_with_their_own_expressions_are_grouped_by_all_that_those_read(bench):
    own = [f"Requirements = TARGET.Memory > Needs; Size = {size}; Unread = {n}" for n, size in enumerate((900, 900, 9))]
    jobs = bench.submit("Needs = Size * 2", own)
    assert len(bench.core.queue.waiting.groups) == 2
    bench.connect("desk", advert(cpus=3))
    assert [bench.where(job) for job in jobs] == [None, None, "desk"]


def test_why_stops_at_its_limit_and_says_so(bench, spent):
    connect(bench, 100, "Available = false")
    (job,) = bench.submit(f"{weighty(100_000)}; Requirements = Costly < 0")
    assert "takes too long" in bench.explain(job).summary
    assert spent() < 2 * MOST_STEPS_OF_A_LOOK + MAX_STEPS


def test_why_spends_little_on_another_users_costly_jobs(bench, spent):
    connect(bench, 20, "Available = false")
    bench.submit(f"{weighty(100_000)}; Requirements = Costly < ProcId", [""] * 200)
    (job,) = bench.submit(owner="bob")
    assert any(line.startswith("bob") for line in bench.explain(job).line)
    assert spent() / 2 < STEPS_OF_A_PASS + 100_000  # The rivals' steps are also added to the explanation's own.


@pytest.mark.parametrize("kind", KINDS)
def test_a_machine_with_a_costly_ad_is_given_nothing_and_says_why(bench, kind):
    bench.connect("costly", advert(f"{KINDS[kind]}; Start = Costly > 0"))
    (job,) = bench.submit()
    assert f"over {MAX_POLICY_STEPS:,} steps" in bench.why(job)
    bench.say("costly", advert(f"{doubling(8)}; Start = Costly > 0"))
    assert bench.where(job) == "costly"


def test_a_policy_that_is_costly_only_for_some_jobs_holds_none_and_is_asked_once(bench, spent):
    start = "isUndefined(TARGET.Text) || size(TARGET.Text) < 0"
    connect(bench, 40, f"Start = {start}; StartWhenOwnerAway = {start}")
    (job,) = bench.submit(weighty(100_000))
    for _ in range(6):
        bench.wait(1)
    assert bench.why(job) == "40 machines: its owner's policy takes too long to evaluate for this job"
    spent()
    bench.connect("plain")
    assert bench.where(job) == "plain"
    assert spent() < MAX_POLICY_STEPS


def test_periodic_policies_just_under_the_limit_leave_most_of_a_tick_to_others(bench, monkeypatch):
    looked_at, look = [], policy.while_queued
    monkeypatch.setattr(policy, "while_queued", lambda job, *rest: looked_at.append(job.id) or look(job, *rest))
    costly = bench.submit(f"{weighty(MAX_POLICY_STEPS - 100)}; PeriodicHold = Costly < 0", [""] * 100)
    plain = bench.submit("PeriodicHold = NumJobStarts > 5", [""] * 300, owner="bob")
    bench.wait(1)
    assert set(plain) <= set(looked_at)
    assert len(set(looked_at) & set(costly)) == 3
    assert not any(hold_reason(bench, job) for job in costly)


def test_a_user_who_is_out_of_storage_gets_no_machine_until_that_ends(bench):
    bench.tell(StorageReviewed(frozenset({"alice"})))
    bench.connect("desk", advert("Rank = TARGET.ProcId", cpus=2))
    (job,) = bench.submit()
    assert "quota" in bench.why(job)
    assert not bench.messages(channel.Offer)
    assert bench.where(bench.submit(owner="bob")[0])
    bench.tell(StorageReviewed(frozenset()))
    assert bench.where(job)
