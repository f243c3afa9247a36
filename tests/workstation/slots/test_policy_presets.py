import pytest

from idlepool.workstation.slots.policy_explanation import explain, in_words
from idlepool.workstation.slots.states import Act
from rigs.startd_bench import TOTAL, StartdBench

FRIDAY_AT_EIGHT = 1_800_000_000
HOUR = 3600


def bench(preset, own="", **facts):
    return StartdBench(f"use PRESET : {preset}\n{own}", **facts)


def takes_jobs(machine, user="alice"):
    return machine.evaluate("Start", Owner=user, JobUniverse=5) is True


def usable_cores(machine):
    return machine.startd.machine.usable_cpus


def test_a_locked_desktop_starts_sooner_and_keeps_its_job():
    machine = bench("desktop", idle=119)
    machine.sense(locked=True)
    assert not takes_jobs(machine)
    machine.sense(locked=False, idle=120)
    assert not takes_jobs(machine)
    machine.sense(locked=True)
    machine.run()
    machine.wait(60)
    assert machine.take_acts() == []
    machine.sense(idle=0)
    assert machine.take_acts() == [Act.FREEZE]


def test_locking_never_lengthens_the_wait():
    machine = bench("desktop", "StartIdleTime = 30", idle=30)
    machine.sense(locked=True)
    assert takes_jobs(machine)


def test_a_laptop_sheds_cores_sooner_than_a_desktop():
    laptop, desktop = bench("laptop"), bench("desktop")
    for machine in (laptop, desktop):
        machine.survey(celsius=None)
    assert usable_cores(laptop) == TOTAL.cpus // 2 < usable_cores(desktop)


def test_a_laptop_soon_sends_a_frozen_job_on():
    machine = bench("laptop")
    machine.run()
    machine.wait(120, typing=True)
    assert machine.take_acts() == [Act.FREEZE]
    machine.wait(4, typing=True)
    assert machine.status.activity == "Vacating"


@pytest.mark.parametrize("own", ["", "START = True\nWANT_SUSPEND = True\nVACATE = False", "use POLICY : Desktop"])
def test_nights_and_weekends_sends_jobs_away_when_the_day_begins(own):
    machine = bench("nights-and-weekends", own)
    assert machine.now.wall == FRIDAY_AT_EIGHT and not takes_jobs(machine)
    machine.set_wall_clock(by=-8)
    machine.run()
    machine.wait(4)
    assert machine.status.activity == "Busy"
    machine.wait(4)
    assert machine.status.activity == "Vacating"
    machine.set_wall_clock(by=26 * HOUR)
    assert takes_jobs(machine)


def test_a_lab_machine_runs_only_with_nobody_logged_in():
    machine = bench("lab")
    assert not takes_jobs(machine)
    machine.sense(logins=0)
    machine.run()
    machine.sense(logins=1)
    assert machine.status.activity == "Vacating"
    machine.wait(10)
    assert machine.take_acts()[-1] == Act.KILL


def test_a_dedicated_machine_gives_every_core_whoever_is_there():
    machine = bench("dedicated", idle=0)
    machine.survey(celsius=None)
    machine.run(cpus=TOTAL.cpus)
    machine.wait(600, typing=True)
    assert (machine.take_acts(), usable_cores(machine)) == ([], TOTAL.cpus)


def test_htcondors_preset_keeps_a_frozen_job_for_ten_minutes():
    machine = bench("htcondor")
    machine.run()
    machine.wait(600, typing=True)
    assert machine.take_acts() == [Act.FREEZE]
    machine.wait(8, typing=True)
    assert machine.status.activity == "Vacating"


@pytest.mark.parametrize("preset", ["desktop", "dedicated", "htcondor"])
def test_the_lists_of_users_hold_under_any_preset(preset):
    machine = bench(preset, "AllowedUsers = ann, bo\nRefusedUsers = Bo")
    assert [takes_jobs(machine, user) for user in ("ann", "bo", "cy")] == [True, False, False]


def test_explain_shows_each_clause_with_what_it_reads():
    machine = bench("desktop", "RefusedUsers = bo")
    machine.run(ClusterId=4, ProcId=0)
    machine.sense(idle=7)
    alone, with_job = (explain(view, machine.now.wall) for view in machine.startd.policy_views(machine.now))
    assert [part.value for part in alone.knobs["START"].parts] == [False, True, "undefined"]
    assert with_job.knobs["START"].parts[2].reads == {"TARGET.Owner": '"alice"'}
    lines = list(in_words(with_job))
    assert lines[0] == "For job 4.0 of alice:"
    assert "      false  KeyboardIdle >= max({1, 900})   [KeyboardIdle = 7]" in lines
