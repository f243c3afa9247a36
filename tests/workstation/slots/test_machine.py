import calendar

import pytest

from idlepool.clock import Instant
from idlepool.protocol import channel
from idlepool.workstation.control.messages import Mood
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots.states import Act
from rigs.startd_bench import DEDICATED, StartdBench

FAULT = "The display does not answer."


@pytest.mark.parametrize("policy", ["", "SUSPEND = False\nWANT_SUSPEND = False\nCONTINUE = True"])
def test_a_dead_sensor_freezes_jobs_whatever_the_policy_and_says_why(policy):
    bench = StartdBench(policy)
    bench.run()
    bench.sense(fault=FAULT)
    bench.offer()
    assert bench.take_acts() == [Act.FREEZE]
    assert bench.news[-1] == channel.Declined("it cannot tell whether its owner is there")
    assert (bench.status.mood, bench.status.problems[0].sentence) == (Mood.NEEDS_ATTENTION, FAULT)
    bench.sense(fault="")
    assert bench.take_acts() == [Act.THAW]


def test_a_sensor_that_falls_silent_counts_as_dead():
    bench = StartdBench()
    bench.run()
    bench.idle = None
    bench.wait(5)
    assert bench.acts == []
    bench.wait(1)
    assert bench.acts == [Act.FREEZE]
    assert "stopped answering" in bench.status.problems[0].sentence


def test_a_desktop_takes_no_job_before_its_first_reading():
    bench = StartdBench(idle=None)
    bench.offer()
    assert bench.news == [channel.Declined("it is starting up")]


@pytest.mark.parametrize("sensor", [{"idle": None}, {"idle": 0, "fault": FAULT}, {"idle": 0, "owner_cores": 10}])
def test_a_dedicated_machine_needs_no_sensor_and_heeds_none(sensor):
    bench = StartdBench(DEDICATED, idle=None)
    bench.sense(**sensor)
    bench.run()
    bench.wait(90, typing=True)
    assert (bench.acts, bench.status.problems, bench.status.mood) == ([], (), Mood.WORKING)


@pytest.mark.parametrize(
    ("sandbox", "policy", "home", "runs"),
    [
        (Level.FULL, "", "another-home", True),
        (Level.REDUCED, "", "another-home", False),
        (Level.REDUCED, "", "own-home", True),
        (Level.REDUCED, "MinimumSandbox = reduced", "another-home", True),
        (Level.NONE, "MinimumSandbox = reduced", "another-home", False),
    ],
)
def test_a_lesser_sandbox_takes_only_its_own_homes_jobs_unless_the_owner_opts_in(sandbox, policy, home, runs):
    bench = StartdBench(policy, sandbox=sandbox)
    bench.offer(SubmitHome=home)
    assert bench.news == [channel.Started() if runs else channel.Declined("it has no full sandbox")]


def test_the_policy_reads_the_local_day_and_minute():
    bench = StartdBench("START = ClockDay == 0 && ClockMin == 90")
    saturday_night = calendar.timegm((2027, 1, 2, 23, 30, 0))
    for offset, available in ((0, False), (2 * 3600, True)):
        bench.now = Instant(bench.now.steady, saturday_night, offset)
        bench.sense()
        assert bench.ad["Available"] is available
