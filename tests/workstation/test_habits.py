import json

import pytest

from idlepool.clock import Instant
from idlepool.home import Home
from idlepool.workstation.habits import Habits
from idlepool.workstation.habits_file import load_pattern, save_pattern
from rigs.simulated_weeks import DAY, HOUR, MONDAY, STEP, WEEK
from rigs.startd_bench import DEDICATED, StartdBench

_EAST = 9 * HOUR


def at(seconds):
    return Instant(seconds, MONDAY + seconds - _EAST, _EAST)


def out_of_office(seconds):
    return seconds % WEEK >= 5 * DAY or not 9 * HOUR <= seconds % DAY < 17 * HOUR


def lived(until, is_free=out_of_office, *, is_awake=lambda _: True, habits=None, since=0):
    habits = habits or Habits(None, at(0))
    for seconds in filter(is_awake, range(since, until, STEP)):
        habits.observe(at(seconds), free=is_free(seconds))
    return habits


def hours_expected(habits, day, hour, week=3):
    return habits.expected_free_seconds(at(week * WEEK + day * DAY + hour * HOUR)) / HOUR


def test_nothing_is_expected_until_a_week_has_been_seen():
    habits = lived(WEEK - HOUR)
    assert habits.expected_free_seconds(at(WEEK - HOUR)) is None
    assert hours_expected(habits, 0, 18, week=1) == 12


@pytest.mark.parametrize(("day", "hour", "hours"), [(1, 18, 12), (2, 4, 4), (2, 8.5, 0), (2, 12, 0), (4, 18, 48)])
def test_an_office_machine_expects_to_stay_free_until_the_next_working_morning(day, hour, hours):
    assert hours_expected(lived(6 * WEEK), day, hour, week=6) == hours


def test_time_asleep_is_not_free():
    habits = lived(3 * WEEK, lambda _: True, is_awake=lambda seconds: 7 * HOUR <= seconds % DAY < 23 * HOUR)
    assert hours_expected(habits, 1, 18) == 4


def test_a_changed_habit_wins():
    habits = lived(12 * WEEK, lambda _: True, habits=lived(3 * WEEK), since=3 * WEEK)
    assert hours_expected(habits, 2, 4, week=12) >= 12


def test_the_expectation_seldom_changes():
    habits = lived(3 * WEEK)
    day = [habits.expected_free_seconds(at(3 * WEEK + seconds)) for seconds in range(0, DAY, 60)]
    assert 2 < sum(day[minute] != day[minute - 1] for minute in range(1, len(day))) <= 12


@pytest.fixture
def agent_home(tmp_path):
    home = Home.at(tmp_path)
    home.agent_folder.mkdir(parents=True)
    return home


def test_a_machine_that_is_switched_off_each_night_learns_so_from_its_small_file(agent_home):
    for day in range(21):
        morning = day * DAY + 7 * HOUR
        habits = Habits(load_pattern(agent_home), at(morning))
        lived(morning + 16 * HOUR, lambda _: True, habits=habits, since=morning)
        save_pattern(agent_home, habits.if_switched_off())
    assert hours_expected(habits, 1, 18) == 4
    assert (agent_home.agent_folder / "habits.json").stat().st_size < 5000


@pytest.mark.parametrize("change", [{"version": 2}, {"free": [1]}, {"ended": [-1] * 336}, {"more": "x" * 20000}])
def test_a_file_that_is_damaged_or_of_another_version_is_learnt_afresh(agent_home, change, caplog):
    (agent_home.agent_folder / "habits.json").write_text(json.dumps({"version": 1, "since": 0, **change}))
    assert load_pattern(agent_home) is None
    assert "habits.json cannot be read" in caplog.text


def test_the_expectation_is_advertised_only_once_learnt_and_while_the_owner_is_away():
    bench = StartdBench()
    assert "ExpectedFreeSeconds" not in bench.ad
    bench.startd.machine.usually_free_seconds = 7200
    bench.sense()
    assert bench.ad["ExpectedFreeSeconds"] == 7200
    bench.sense(idle=0)
    assert "ExpectedFreeSeconds" not in bench.ad


def test_a_dedicated_machine_has_no_end_unless_it_keeps_hours():
    assert StartdBench(DEDICATED).ad["ExpectedFreeSeconds"] > 1000 * WEEK
    keeping_hours = StartdBench(DEDICATED + "WorkingHours = Sun 09:00-17:00\n").ad
    assert keeping_hours["Available"] is True
    assert "ExpectedFreeSeconds" not in keeping_hours
