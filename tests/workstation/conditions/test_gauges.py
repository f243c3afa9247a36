"""Batteries, thermometers and memory, as the kernel's files show them."""

import pytest

from idlepool.workstation.conditions.battery import Charge, DrainJudge, Supplies, is_laptop
from idlepool.workstation.conditions.heat import Thermometer
from idlepool.workstation.conditions.memory import MemoryGauge

MIB = 1 << 20


@pytest.mark.parametrize(
    ("files", "chassis"),
    [
        ({"type": "Battery", "scope": "Device"}, 2),
        ({"type": "UPS"}, 2),
        ({"type": "Battery"}, 7),
        ({"type": "Battery", "present": 0}, 2),
    ],
    ids=["mouse", "UPS", "UPS behind a tower's firmware", "empty bay"],
)
def test_other_batteries_are_not_the_machines(machine, files, chassis):
    machine.write("sys/class/dmi/id", chassis_type=chassis)
    machine.supply("other", status="Discharging", capacity=5, **files)
    assert Supplies(machine.root).read() is None
    assert not is_laptop()


def test_a_laptop_is_known_by_its_battery_or_its_case(machine):
    machine.battery(50)
    assert is_laptop()
    machine.supply("BAT0", present=0)
    machine.write("sys/class/dmi/id", chassis_type=10)
    assert is_laptop()


def test_two_batteries_count_by_their_size(machine):
    machine.supply("BAT0", type="Battery", status="Unknown", energy_full=20, energy_now=20)
    machine.supply("BAT1", type="Battery", status="Discharging", energy_full=60, energy_now=0, power_now=-9_000_000)
    assert Supplies(machine.root).read() == Charge(25, plugged_in=False, watts_drawn=9)


def test_the_plug_is_believed_before_the_batterys_stale_status(machine):
    supplies = Supplies(machine.root)
    machine.battery(90, plugged_in=False, status="Charging")
    assert not supplies.read().plugged_in
    machine.supply("ucsi-source-psy", type="USB", online=1)
    assert supplies.read().plugged_in


def draining(history, step=10):
    judge = DrainJudge()
    return [judge.judge(Charge(percent, True, watts), n * step).draining for n, (percent, watts) in enumerate(history)]


@pytest.mark.parametrize(
    "history",
    [[(80, 0.2)] * 500, [(80 - n / 1000, 0) for n in range(5000)], [(80, 0), (80, 30), (79, 30), (79, 0)] * 50],
    ids=["held at a threshold", "self-discharge", "bursts"],
)
def test_a_charger_that_keeps_up_is_not_draining(history):
    assert not any(draining(history))


def test_a_steady_draw_or_a_falling_charge_is_draining():
    assert draining([(90, 12)] * 3) == [False, False, True]
    assert draining([(90, 0), (89, 0), (88, 0)]) == [False, False, True]


def test_draining_lasts_until_the_charge_is_back_or_has_long_been_steady():
    assert draining([(90, 0), (87, 0), (88, 0), (89, 0), (90, 0)]) == [False, True, True, True, False]
    assert draining([(90, 0), *[(87, 0)] * 4], step=200) == [False, True, True, True, False]


def test_charge_lost_on_battery_is_not_blamed_on_the_charger():
    judge = DrainJudge()
    judge.judge(Charge(90, True), 0)
    judge.judge(Charge(85, False), 10)
    assert not judge.judge(Charge(84, True), 20).draining


def test_only_the_processors_own_sensor_counts(machine):
    machine.write("sys/class/hwmon/hwmon0", name="nvme", temp1_input=99000)
    machine.write("sys/class/thermal/thermal_zone0", type="acpitz", temp=27800)
    assert Thermometer(machine.root).read(0) is None
    machine.write("sys/class/thermal/thermal_zone1", type="cpu-thermal", temp=51200)
    assert Thermometer(machine.root).read(0) == 51
    amd = {"temp1_label": "Tctl", "temp1_input": 87000, "temp2_label": "Tdie", "temp2_input": 60000}
    machine.write("sys/class/hwmon/hwmon1", name="k10temp", **amd)
    assert Thermometer(machine.root).read(0) == 60


def test_a_burst_of_heat_or_a_wild_reading_is_passed_over(machine):
    thermometer, readings = Thermometer(machine.root), []
    for second, celsius in enumerate([60, 60, 99, 60, 255, 60, 60, 90, 90, 90]):
        machine.heat(celsius)
        readings.append(thermometer.read(second))
    assert readings == [60] * 9 + [90]


def test_memory_is_bounded_by_a_cgroup_above_the_agent_whose_cache_gives_way(machine):
    machine.memory(9000)
    machine.write("proc/self", cgroup="0::/lab.slice/agent.service")
    machine.write("sys/fs/cgroup/lab.slice/agent.service", **{"memory.max": "max"})
    assert MemoryGauge(machine.root).available_mib(0) == 9000
    stat = f"anon 1\ninactive_file {200 * MIB}\nactive_file {100 * MIB}"
    limit = {"memory.max": "max", "memory.high": 2000 * MIB, "memory.current": 1500 * MIB, "memory.stat": stat}
    machine.write("sys/fs/cgroup/lab.slice", **limit)
    assert MemoryGauge(machine.root).available_mib(0) == 800


def test_memory_is_bounded_by_a_version_1_cgroup(machine):
    machine.memory(9000)
    machine.write("proc/self", cgroup="4:memory:/box\n0::/")
    limit = {"memory.limit_in_bytes": 1000 * MIB, "memory.usage_in_bytes": 400 * MIB}
    machine.write("sys/fs/cgroup/memory/box", **limit)
    assert MemoryGauge(machine.root).available_mib(0) == 600


def test_stalls_show_within_a_second_and_end_only_when_well_over(machine):
    gauge, waited, seen = MemoryGauge(machine.root), 500.0, []
    for second, share in enumerate([0, 0.2, 0.6, 0.2, 0.05]):
        machine.memory_waits(waited := waited + share)
        seen.append(gauge.stalls(second))
    assert seen == [False, False, True, True, False]
