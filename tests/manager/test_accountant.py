import pytest

from idlepool.manager.accountant import Account, Accountant
from idlepool.protocol.fairness import ResetUsage, SetFactor, SetHalfLife
from idlepool.protocol.ids import JobId
from rigs.manager_bench import FINISHED, advert

DAY = 86400


def accounts(bench):
    return bench.core.ledger.accountant.accounts


def five_ten_and_twenty(bench, jobs):
    """With a half-life so long that real priorities stay at 0.5."""
    factors = {"alice": 10, "bob": 20, "carol": 40}
    bench.adjust(SetHalfLife(1e9), *(SetFactor(*each) for each in factors.items()))
    for owner, count in zip(factors, jobs, strict=True):
        bench.submit(procs=[""] * count, owner=owner)


@pytest.mark.parametrize("steps", [1, 1000])
@pytest.mark.parametrize(("days", "real"), [(1, 5), (2, 2.5), (30, 0.5)])
def test_unused_priority_halves_each_day_down_to_a_half(days, real, steps):
    accountant = Accountant({"alice": Account(1000, real=10)}, None, 0)
    for step in range(steps):
        accountant.advance(days * DAY * (step + 1) / steps)
    assert accountant.account("alice").effective == pytest.approx(real * 1000)


def test_real_priority_tends_to_the_cores_in_use():
    accountant = Accountant({}, None, 0)
    accountant.charge(JobId(1, 0), "alice", 8, 0)
    accountant.advance(DAY)
    assert accountant.account("alice").real == pytest.approx(0.5 * 0.5 + 0.5 * 8)
    assert accountant.account("alice").core_seconds == 8 * DAY


@pytest.mark.parametrize(("jobs", "cores"), [((70, 70, 70), [40, 20, 10]), ((10, 70, 70), [10, 40, 20])])
def test_cores_go_as_the_inverse_of_priority_and_what_one_cannot_use_is_divided_again(bench, jobs, cores):
    five_ten_and_twenty(bench, jobs)
    bench.connect("server", advert(cpus=70))
    assert [bench.core.queue.cores_in_use[owner] for owner in ("alice", "bob", "carol")] == cores


@pytest.mark.parametrize("cores", [1, 2, 3])
def test_shares_hold_on_very_few_cores_whatever_the_length_of_each_users_jobs(bench, cores):
    five_ten_and_twenty(bench, (900, 200, 200))
    bench.connect("desk", advert(cpus=cores))
    bench.work(350, lambda _, job: ({1: 1, 2: 5, 3: 2}[job.cluster], FINISHED))
    used = [accounts(bench)[owner].core_seconds / (350 * cores) for owner in ("alice", "bob", "carol")]
    assert used == pytest.approx([4 / 7, 2 / 7, 1 / 7], abs=0.02)


def test_once_usage_has_settled_four_times_the_factor_gives_half_the_cores(bench):
    bench.adjust(SetHalfLife(50), SetFactor("bob", 4000))
    for owner in ("alice", "bob"):
        bench.submit(procs=[""] * 600, owner=owner)
    bench.connect("desk", advert(cpus=3))
    bench.work(400, lambda *_: (2, FINISHED))
    assert [accounts(bench)[owner].real for owner in ("alice", "bob")] == pytest.approx([2, 1], abs=0.1)


def test_a_user_saves_up_no_turns_while_their_jobs_fit_nowhere(bench):
    bench.adjust(SetHalfLife(1e9))
    bench.submit("Requirements = false", owner="bob")
    bench.submit(procs=[""] * 200)
    bench.connect("desk")
    bench.work(100, lambda *_: (1, FINISHED))
    bench.submit(procs=[""] * 50, owner="bob")
    bench.work(20, lambda *_: (1, FINISHED))
    assert accounts(bench)["bob"].core_seconds == pytest.approx(10, abs=1)


def test_a_nice_users_jobs_take_only_what_nobody_else_wants(bench):
    nice = bench.submit("NiceUser = true", [""] * 4)
    plain = bench.submit(procs=[""] * 3)
    bench.connect("desk", advert(cpus=4))
    assert [sum(bool(bench.where(job)) for job in jobs) for jobs in (nice, plain)] == [1, 3]
    assert accounts(bench)["nice-user.alice"].factor == 1e10


def test_usage_and_settings_survive_a_restart_and_steps_of_the_wall_clock(bench):
    bench.adjust(SetHalfLife(100), SetFactor("alice", 7))
    bench.connect("desk", advert(cpus=4))
    bench.submit("RequestCpus = 4")
    bench.now = bench.now._replace(wall=bench.now.wall + 365 * DAY)
    bench.wait(100)
    bench.now = bench.now._replace(steady=3.0, wall=bench.now.wall - 700 * DAY)
    bench.restart()
    assert accounts(bench)["alice"].effective == pytest.approx(2.25 * 7)
    bench.wait(100)
    assert accounts(bench)["alice"].real == pytest.approx(3.125)
    bench.adjust(ResetUsage("alice"))
    bench.restart()
    assert accounts(bench)["alice"] == Account(factor=7)
