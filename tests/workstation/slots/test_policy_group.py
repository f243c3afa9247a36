"""A group's policy on a real startd. The messages are not checked first, as from a manager that cannot be trusted."""

from dataclasses import replace

import pytest

from idlepool.classad.limits import MAX_NESTING
from idlepool.errors import UserError
from idlepool.protocol.channel import Declined, GroupPolicy
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots.policy_file import parse_policy
from idlepool.workstation.slots.policy_group import with_group
from idlepool.workstation.slots.policy_shipped import TITLES, preset_text
from idlepool.workstation.slots.states import Act
from rigs.startd_bench import DEDICATED, StartdBench

LOOSEST = {
    "StartIdleTime": "1",
    "LockedIdleTime": "1",
    "MaxJobCpus": "999",
    "MaxJobMemory": "9TB",
    "MaxJobDisk": "9TB",
    "MaxTransferRate": "9GB",
    "MaxJobProcesses": "99999",
    "MemoryReserve": "1MB",
    "MaxTemperature": "120",
    "NoHeatSensorCpuPercent": "100",
    "MinBatteryPercent": "1",
    "MinimumSandbox": "reduced",
}
FORBIDDEN = {
    "START": "True",
    "SUSPEND": "False",
    "VACATE": "False",
    "AllowNetwork": "True",
    "WritableFolders": "/",
    "MinimumSandbox": "none",
    "RunOnBattery": "True",
    "WatchTerminals": "False",
    "MINUTE": "0",
    "MaxJobCpus": "0",
    "StartIdleTime": "1\nSTART = True",
    "WorkingHours": "$(START)",
    "use PRESET": "dedicated",
}


def in_group(policy, settings, **situation):
    bench = StartdBench(policy, **situation)
    bench.tell(GroupPolicy("lab", settings))
    return bench


def left_out(bench):
    return {each.name for each in bench.status.group.settings if each.left_out}


def starts(bench, **job):
    bench.offer(**job)
    return bench.take_acts() == [Act.LAUNCH]


@pytest.mark.parametrize("owners", ["", preset_text("desktop"), "StartIdleTime = 60", "START = KeyboardIdle > 60"])
def test_a_longer_wait_holds_whatever_the_owners_file_is(owners):
    bench = in_group(owners, {"StartIdleTime": "30 min"}, idle=1790)
    assert "Jobs start in 10 s" in bench.status.reason and not starts(bench)
    bench.wait(10)
    assert starts(bench)


@pytest.mark.parametrize("owners", ["", "StartIdleTime = 1000", "START = KeyboardIdle > $(StartIdleTime)"])
def test_a_shorter_wait_does_not(owners):
    assert not starts(in_group(owners, LOOSEST, idle=899))


def test_a_locked_screen_has_its_own_wait():
    bench = in_group("", {"LockedIdleTime": "600"}, idle=599)
    bench.sense(locked=True)
    assert not starts(bench)
    bench.wait(1)
    assert starts(bench)


@pytest.mark.parametrize("preset", TITLES)
def test_looser_values_change_nothing_of_any_preset(preset):
    caps = "MaxJobCpus = 3\nMaxJobMemory = 1GB\nMaxJobDisk = 1GB\nMaxTransferRate = 1MB"
    own = parse_policy(f"use PRESET : {preset}\n{caps}")
    policy, view = with_group(own, GroupPolicy("lab", LOOSEST))
    assert replace(policy.settings, least_memory_reserve_mib=0) == own.settings
    assert replace(policy, settings=own.settings, start_in_group=None, group_condition=None) == own
    assert len([each for each in view.settings if each.left_out]) == 2 * own.dedicated


def test_what_a_group_may_not_set_is_left_out_by_the_agent_itself():
    own = parse_policy("StartIdleTime = 15 * $(MINUTE)")
    policy, view = with_group(own, GroupPolicy("lab", FORBIDDEN))
    assert policy is own and all(each.left_out for each in view.settings)


def test_stricter_values_hold_until_the_machine_leaves_the_group():
    strict = {"MaxJobCpus": "2", "MaxJobMemory": "1GB", "MaxJobDisk": "1MB", "MaxTransferRate": "1MB"}
    strict |= {"MaxJobProcesses": "9", "MaxTemperature": "60", "MinBatteryPercent": "90", "RunOnBattery": "False"}
    bench = StartdBench(DEDICATED + "RunOnBattery = True\nMaxJobCpus = 4")
    before = bench.adverts[-1], bench.startd.machine.settings
    bench.tell(GroupPolicy("lab", strict))
    bench.load(DEDICATED + "RunOnBattery = True\nMaxJobCpus = 4")
    settings = bench.startd.machine.settings
    assert bench.adverts[-1].total[:3] == (2, 1024, 1024) and bench.startd.wishes.pace.transfer == 1 << 20
    assert (settings.max_job_processes, settings.max_celsius, settings.min_battery_percent) == (9, 60, 90)
    assert not settings.run_on_battery
    bench.tell(GroupPolicy())
    assert (bench.adverts[-1], bench.startd.machine.settings) == before and bench.status.group is None


@pytest.mark.parametrize(("reserve", "offered"), [("600MB", 7200), ("3000MB", 5000)])
def test_a_reserve_counts_only_above_the_tenth_that_the_owner_has_by_default(reserve, offered):
    assert in_group("", {"MemoryReserve": reserve}).adverts[-1].total.memory_mib == offered


def test_only_users_whom_both_allow_start():
    bench = in_group("AllowedUsers = a, b, c", {"AllowedUsers": "b, c, d", "RefusedUsers": "c"})
    assert [user for user in "abcd" if starts(bench, Owner=user)] == ["b"]
    assert [user for user in "abcd" if bench.evaluate("Start", Owner=user) is True] == ["b"]


def test_a_refusal_says_whose_it_is():
    bench = in_group("RefusedUsers = a", {"RefusedUsers": "b"})
    for user, whose in (("a", "owner"), ("b", "group")):
        assert not starts(bench, Owner=user) and bench.news[-1] == Declined(f"its {whose}'s policy refuses the job")


def test_a_group_can_ask_for_a_better_sandbox():
    assert starts(in_group("MinimumSandbox = none", {"MinimumSandbox": "reduced"}, sandbox=Level.REDUCED))
    assert not starts(in_group("MinimumSandbox = none", {"MinimumSandbox": "full"}, sandbox=Level.REDUCED))


@pytest.mark.parametrize(
    ("owners", "settings"),
    [
        ("START = TotalCpus <= 2", {"MaxJobCpus": "2"}),
        ("Small = Memory < 2000\nSTARTD_ATTRS = Small\nSTART = Small", {"MemoryReserve": "7GB"}),
        ('START = eval(strcat("Total", "Disk")) < 2000', {"MaxJobDisk": "1MB"}),
    ],
)
def test_a_cap_that_would_make_the_owners_expression_true_is_left_out(owners, settings):
    bench = in_group(owners, settings)
    assert not starts(bench) and left_out(bench) == settings.keys()


@pytest.mark.parametrize("suspend", ["START && KeyboardIdle < 5000", "!InWorkingHours && KeyboardIdle < 5000"])
def test_the_owners_expressions_do_not_see_the_group(suspend):
    own = parse_policy(f"START = KeyboardIdle > 1\nSUSPEND = {suspend}")
    bench = in_group(f"START = KeyboardIdle > 1\nSUSPEND = {suspend}", {"WorkingHours": "daily", "StartIdleTime": "2h"})
    (view,) = bench.startd.policy_views(bench.now)
    assert bench.startd.machine.policy.expressions == own.expressions and view.machine["InWorkingHours"] is False
    assert "ClockDay" in view.group_condition


def test_the_groups_hours_freeze_a_job_and_send_it_away_with_no_time_to_retire():
    bench = StartdBench(DEDICATED + "MaxJobRetirementTime = 9999")
    attempt = bench.run()
    bench.tell(GroupPolicy("lab", {"WorkingHours": "daily"}))
    assert bench.take_acts() == [Act.FREEZE, Act.SOFT_KILL]
    bench.exit(attempt)
    assert "working hours of the workstation's group" in bench.news[-1].reason
    assert not starts(bench) and bench.news[-1] == Declined("these are its group's working hours")


def test_a_group_does_not_stand_in_for_a_broken_policy():
    bench = in_group(None, LOOSEST)
    assert not starts(bench) and bench.status.group.name == "lab"


def test_the_deepest_start_that_loads_does_not_break_the_agent():
    for depth in range(MAX_NESTING, 0, -1):
        try:
            bench = in_group(f"START_VANILLA = {'(' * depth}False{')' * depth}", {"RefusedUsers": "x"})
        except UserError:
            continue
        assert not starts(bench)
        return
    pytest.fail("none loads")
