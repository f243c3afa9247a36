import pytest

from idlepool.protocol import channel
from idlepool.protocol.ids import VacateCode
from idlepool.workstation.slots.states import Act
from rigs.startd_bench import DEDICATED, StartdBench

BROKEN = "1 / (KeyboardIdle - KeyboardIdle) > 0"


def running(policy="", **job):
    bench = StartdBench(policy)
    bench.run(**job)
    return bench


def assert_after(bench, seconds, act, **how):
    bench.wait(seconds - 1, **how)
    assert bench.take_acts() == []
    bench.wait(1, **how)
    assert bench.take_acts() == [act]


def freeze(bench):
    bench.sense(idle=0)
    assert bench.take_acts() == [Act.FREEZE]


def test_input_freezes_the_job_at_once_and_two_quiet_minutes_thaw_it():
    bench = running()
    freeze(bench)
    assert_after(bench, 120, Act.THAW)
    assert bench.news == [channel.Started(), channel.Suspended(3), channel.Resumed()]


def test_an_owner_who_stays_has_the_job_vacated_then_killed_then_wiped():
    bench = StartdBench()
    attempt = bench.run()
    freeze(bench)
    assert_after(bench, 300, Act.SOFT_KILL, typing=True)
    assert (bench.status.state, bench.status.activity) == ("Preempting", "Vacating")
    assert_after(bench, 30, Act.KILL, typing=True)
    assert bench.wiped == []
    bench.exit(attempt)
    assert bench.news[-1].code == VacateCode.STARTD_PREEMPT_EXPRESSION
    assert attempt in bench.wiped
    assert bench.status.state == "Owner"


def test_spikes_of_load_are_ignored_and_a_whole_minute_of_it_freezes_the_job():
    bench = running()
    for _ in range(5):
        bench.sense(owner_cores=9)
        bench.wait(2)
        bench.sense(owner_cores=0)
        bench.wait(28)
    bench.sense(owner_cores=3)
    assert_after(bench, 60, Act.FREEZE)


@pytest.mark.parametrize("step", [30 * 86400, -30 * 86400])
def test_setting_the_wall_clock_changes_no_timer(step):
    bench = running()
    freeze(bench)
    bench.set_wall_clock(by=step)
    assert_after(bench, 300, Act.SOFT_KILL, typing=True)


def test_start_and_is_owner_no_longer_matter_once_a_job_runs():
    bench = running()
    bench.load("START = False\nIS_OWNER = True")
    bench.wait(10)
    assert bench.acts == []


def test_a_busy_job_never_sees_vacate_while_want_suspend_is_true():
    bench = running()
    bench.load("WANT_SUSPEND = True\nVACATE = True")
    bench.wait(10)
    assert bench.acts == []
    bench.sense(idle=0)
    assert bench.acts == [Act.FREEZE, Act.SOFT_KILL]


def test_without_want_suspend_input_sends_the_job_away_unfrozen():
    bench = running("WANT_SUSPEND = False")
    bench.sense(idle=0)
    assert bench.acts == [Act.SOFT_KILL]


def test_vacate_beats_continue():
    bench = running("MaxSuspendTime = 120")
    freeze(bench)
    assert_after(bench, 120, Act.SOFT_KILL)


def test_a_policy_that_says_both_suspend_and_continue_stays_frozen():
    bench = running("CONTINUE = True")
    freeze(bench)
    bench.wait(20, typing=True)
    assert bench.acts == []


def test_without_want_vacate_the_job_is_killed_outright():
    bench = running()
    bench.load("VACATE = True\nWANT_VACATE = False")
    assert bench.acts == [Act.KILL]


def test_kill_cuts_vacating_short_and_touches_no_other_job():
    bench = running("KILL = time() - EnteredCurrentActivity >= 10\nWANT_SUSPEND = False")
    bench.wait(20)
    bench.sense(idle=0)
    assert bench.take_acts() == [Act.SOFT_KILL]
    assert_after(bench, 10, Act.KILL)


@pytest.mark.parametrize(("asked", "granted"), [(5, 5), (500, 30), (-1, 30), ("long", 30)])
def test_a_job_may_shorten_its_vacate_time_but_not_lengthen_it(asked, granted):
    bench = running("WANT_SUSPEND = False", JobMaxVacateTime=asked)
    bench.sense(idle=0)
    assert bench.take_acts() == [Act.SOFT_KILL]
    assert_after(bench, granted, Act.KILL)


@pytest.mark.parametrize(("asked", "left"), [(None, 60), (50, 10), (5000, 60)])
def test_retirement_counts_from_the_jobs_start_and_cannot_be_undone(asked, left):
    bench = running(DEDICATED, MaxJobRetirementTime=asked)
    bench.wait(40)
    bench.load(DEDICATED + "MaxJobRetirementTime = 100\nVACATE = True")
    bench.load(DEDICATED + "MaxJobRetirementTime = 100")
    assert bench.status.activity == "Retiring"
    assert_after(bench, left, Act.SOFT_KILL)


def test_a_retiring_job_is_still_frozen_on_input_and_that_time_does_not_count():
    bench = running()
    bench.load("MaxJobRetirementTime = 100\nVACATE = True")
    bench.wait(40)
    freeze(bench)
    assert_after(bench, 120, Act.THAW)
    assert_after(bench, 60, Act.SOFT_KILL)


@pytest.mark.parametrize(
    ("policy", "acts"),
    [
        (f"SUSPEND = {BROKEN}\nVACATE = False", [Act.FREEZE]),
        (f"VACATE = {BROKEN}", [Act.SOFT_KILL]),
        (f"VACATE = True\nWANT_VACATE = {BROKEN}", [Act.KILL]),
        (f"VACATE = True\nKILL = {BROKEN}", [Act.SOFT_KILL, Act.KILL]),
        ("SUSPEND = TARGET.Missing\nVACATE = TARGET.Missing", []),
    ],
)
def test_an_error_favours_the_owner_and_undefined_is_false(policy, acts):
    bench = running()
    bench.load(policy)
    bench.wait(1)
    assert bench.acts == acts


def test_an_error_in_continue_keeps_the_job_frozen():
    bench = running(f"CONTINUE = {BROKEN}")
    freeze(bench)
    assert_after(bench, 300, Act.SOFT_KILL)


def test_an_owner_who_returns_while_inputs_are_fetched_never_sees_the_job_start():
    bench = StartdBench()
    attempt = bench.offer(staged=False)
    bench.sense(idle=0)
    assert bench.acts == []
    assert isinstance(bench.news[-1], channel.Declined)
    assert attempt in bench.wiped


def test_a_frozen_job_goes_on_when_a_machine_with_no_sensor_becomes_dedicated():
    bench = StartdBench()
    bench.run()
    bench.sense(idle=0, fault="No screen was found.")
    bench.load("START = True\nSUSPEND = False\nVACATE = False\n")
    assert bench.take_acts() == [Act.FREEZE, Act.THAW]
