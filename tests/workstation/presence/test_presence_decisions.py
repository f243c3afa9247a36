import math

import pytest

from idlepool.workstation.presence.load import CpuTotals, Load, LoadWindow
from idlepool.workstation.presence.reading import Reading
from idlepool.workstation.presence.sightings import Sightings, Signs
from idlepool.workstation.presence.terminals import TerminalUse


@pytest.fixture
def sightings():
    sightings = Sightings()
    sightings.load = Load(0.5, 1.5)
    sightings.screen_answered(1000, idle_seconds=900)
    return sightings


def test_there_is_no_reading_before_the_screen_has_been_heard_from():
    sightings = Sightings()
    sightings.load = Load(0, 0)
    assert sightings.reading(1000) is None


def test_a_terminal_lowers_keyboard_idle_only(sightings):
    sightings.terminal_used_at = 990
    assert sightings.reading(1000) == Reading(900, 10, 0.5, 1.5)


def test_a_fault_means_the_owner_is_there_until_the_screen_answers(sightings):
    sightings.fault = "Broken."
    assert sightings.reading(1000) == Reading(0, 0, 0.5, 1.5, "Broken.")
    sightings.screen_answered(1001, idle_seconds=901)
    assert sightings.reading(1001) == Reading(901, 901, 0.5, 1.5)


def test_idle_time_counts_from_the_end_of_a_video(sightings):
    sightings.signs_seen(1000, Signs(kept_awake=True))
    sightings.signs_seen(8000, Signs())
    assert sightings.reading(8010) == Reading(10, 10, 0.5, 1.5)


def test_behind_a_lock_a_video_does_not_count_but_a_named_program_does(sightings):
    sightings.signs_seen(1000, Signs(locked=True, kept_awake=True))
    assert sightings.reading(1000) == Reading(900, 900, 0.5, 1.5, locked=True)
    sightings.signs_seen(1001, Signs(locked=True, program="Blender"))
    assert sightings.reading(1001) == Reading(0, 0, 0.5, 1.5, sign="Blender is running.", locked=True)


def test_a_remote_login_is_seen_behind_a_lock(sightings):
    sightings.signs_seen(1000, Signs(locked=True))
    sightings.terminal_used_at = 999
    assert sightings.reading(1000) == Reading(900, 1, 0.5, 1.5, locked=True)


def test_a_late_answer_does_not_undo_newer_input(sightings):
    sightings.input_arrived(1001)
    sightings.screen_answered(1002, idle_seconds=902)
    assert sightings.reading(1002).console_idle == 1


def test_only_the_start_of_continuous_input_is_news(sightings):
    assert [sightings.input_arrived(1001 + step / 100) for step in range(300)] == [True] + [False] * 299
    assert sightings.input_arrived(1005)


def test_a_machine_that_just_woke_has_its_owner_there(sightings):
    sightings.sleep_measured(1000, total_sleep_seconds=50)
    assert sightings.reading(1000).console_idle == 900
    sightings.screen_answered(4601, idle_seconds=901)
    sightings.sleep_measured(4601, total_sleep_seconds=3650)
    assert sightings.reading(4601).console_idle == 0
    sightings.screen_answered(4611, idle_seconds=911)
    sightings.sleep_measured(4611, total_sleep_seconds=3650)
    assert sightings.reading(4611).console_idle == 10


@pytest.mark.parametrize("step", [86400, -86400])
def test_setting_the_wall_clock_does_not_move_terminal_use(step):
    use = TerminalUse()
    assert use.last_used({"a": 4990, "b": 10}, steady=100, wall=5000) == 90
    assert use.last_used({"a": 4990, "b": 10}, steady=101, wall=5001 + step) == 90
    assert use.last_used({"a": 5002 + step, "b": 10}, steady=102, wall=5002 + step) == 102


def test_a_login_is_use_and_its_logout_does_not_erase_that():
    use = TerminalUse()
    assert use.last_used({}, steady=100, wall=5000) == -math.inf
    assert use.last_used({"a": 5001}, steady=101, wall=5001) == 101
    assert use.last_used({}, steady=102, wall=5002) == 101


def test_an_access_time_in_the_future_counts_as_now():
    assert TerminalUse().last_used({"a": 9999}, steady=100, wall=5000) == 100


def loads(machine, jobs=None, agent=0.0, seconds=1):
    """The load after each sample, given the CPU seconds counted in each."""
    totals = CpuTotals(0, 0, 0, 0)
    window, result = LoadWindow(totals), []
    for used, by_jobs in zip(machine, jobs or [0] * len(machine), strict=True):
        totals = CpuTotals(totals.at + seconds, totals.machine + used, totals.jobs + by_jobs, totals.agent + agent)
        result.append(window.add(totals))
    return result


def test_the_jobs_and_the_agent_are_not_the_owner():
    assert loads([3.5] * 12, [2] * 12, agent=0.5)[-1] == Load(owner_cores=1, job_cores=2)


def test_the_first_sample_gives_a_real_figure():
    assert loads([2]) == [Load(2, 0)]


def test_short_spikes_are_not_the_owners_load():
    assert {load.owner_cores for load in loads(([0] * 26 + [1, 8, 8, 1]) * 3)} == {0}
    assert {load.owner_cores for load in loads(([0] * 13 + [8, 8]) * 3, seconds=1.9)} == {0}


@pytest.mark.parametrize("spike", [[16, 0], [8, 8]])
def test_an_hour_of_spikes_is_no_load_when_samples_are_five_seconds_apart(spike):
    assert {load.owner_cores for load in loads(([0] * 4 + spike) * 120, seconds=5)} == {0}


def test_sustained_load_shows_within_five_samples_and_then_clears():
    owner = [load.owner_cores for load in loads([0] * 10 + [4] * 10 + [0] * 5)]
    assert owner[14] > 2
    assert owner[19] == 4
    assert owner[-1] == 0


@pytest.mark.parametrize("accounted", [[0, 0, 12] + [4] * 9, [0, 8] * 6, [0, 0, 12] * 4])
def test_job_time_that_is_accounted_late_is_not_the_owners(accounted):
    quiet = [0] * 10
    assert max(load.owner_cores for load in loads(quiet + [4] * 12 + quiet, quiet + accounted + quiet)) < 1
