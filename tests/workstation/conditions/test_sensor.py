"""The whole sensor, on a real bus."""

import os
import threading

import pytest
from jeepney import HeaderFields

from idlepool.workstation.conditions.reading import Battery, Conditions, Needs
from idlepool.workstation.conditions.sensor import system_conditions
from rigs.power_services import GnomeSession, Logind, NetworkManager, PowerDevil
from rigs.waiting import wait_until

pytestmark = pytest.mark.needs("dbus")

DELAY, AWAKE = ("sleep:shutdown", "delay"), ("sleep", "block-weak")


class Watched:
    def __init__(self):
        self.sensor, self.reports = system_conditions(), []

    def start(self, **needs):
        self.need(**needs)
        self.sensor.start(self.reports.append)
        wait_until(lambda: self.reports, "the first report")

    def need(self, **needs):
        self.sensor.configure(Needs(**needs))

    def wait_for(self, **expected):
        wait_until(lambda: expected.items() <= vars(self.reports[-1]).items(), lambda: (expected, self.reports), 10)


def wait_for_locks(logind, *locks):
    wait_until(lambda: logind.locks() == sorted(locks), lambda: f"{locks}, not {logind.locks()}", 10)


@pytest.fixture
def watched(machine):
    watched = Watched()
    yield watched
    watched.sensor.close()
    wait_until(lambda: all(thread.name != "conditions" for thread in threading.enumerate()), "its threads to end")


def test_the_first_report_is_whole_and_only_what_matters_follows(machine, watched):
    machine.memory(4000)
    machine.battery(70)
    machine.heat(50)
    watched.start(has_jobs=True)
    assert watched.reports == [Conditions(4000, battery=Battery(70, True), celsius=50)]
    machine.memory(3990)
    machine.battery(70, plugged_in=False, status="Charging")
    watched.wait_for(battery=Battery(70, False))
    machine.memory(3900)
    watched.wait_for(available_memory_mib=3900)
    assert [report.available_memory_mib for report in watched.reports] == [4000, 4000, 3900]


def test_a_metered_network_is_followed_through_a_restart_of_networkmanager(bus, watched):
    network = NetworkManager(bus, NetworkManager.GUESS_YES)
    watched.start()
    watched.wait_for(metered=True)
    network.set_metered(NetworkManager.NO)
    watched.wait_for(metered=False)
    network.stop()
    NetworkManager(bus, NetworkManager.YES)
    watched.wait_for(metered=True)


@pytest.mark.parametrize("descent", ["Sleep", "Shutdown"])
def test_going_down_is_delayed_until_the_jobs_have_gone(bus, watched, descent):
    logind = Logind(bus)
    watched.start(has_jobs=True)
    wait_for_locks(logind, DELAY)
    logind.prepare_for(descent)
    watched.wait_for(going_down=descent.lower())
    assert logind.locks() == [DELAY]
    watched.need()
    wait_for_locks(logind)
    logind.prepare_for(descent, False)
    watched.wait_for(going_down="")


def test_a_lock_refused_on_the_way_down_is_taken_on_waking(bus, watched):
    logind = Logind(bus)
    logind.prepare_for("Sleep")
    watched.start(has_jobs=True)
    watched.wait_for(going_down="sleep")
    logind.prepare_for("Sleep", False)
    wait_for_locks(logind, DELAY)


@pytest.mark.parametrize(("modern", "lock"), [(True, AWAKE), (False, ("sleep", "block"))])
def test_keep_awake_holds_back_sleep_alone_and_leaves_nothing(bus, watched, modern, lock):
    logind, gnome, kde = Logind(bus, knows_weak_locks=modern), GnomeSession(bus), PowerDevil(bus)
    watched.start()
    for let_go in (watched.need, watched.sensor.close):
        watched.need(stay_awake=True)
        wait_for_locks(logind, lock)
        wait_until(lambda: [*gnome.flags.values(), *kde.flags.values()] == [4, 1], "the desktops' suspend flags")
        let_go()
        wait_for_locks(logind)
        wait_until(lambda: not gnome.flags and not kde.flags, "the desktops' locks to go")


def test_a_hung_logind_hides_nothing_and_its_late_lock_is_let_go(bus, watched):
    logind, network = Logind(bus), NetworkManager(bus, NetworkManager.YES)
    logind.answering.clear()
    watched.start(has_jobs=True, stay_awake=True)
    watched.wait_for(metered=True)
    watched.need(has_jobs=True)
    network.set_metered(NetworkManager.NO)
    watched.wait_for(metered=False)
    logind.answering.set()
    wait_until(lambda: len(logind.calls) == 4, "both locks to be asked for")
    wait_for_locks(logind, DELAY)


def test_a_hung_bus_hides_neither_memory_nor_battery_and_is_taken_up_again(bus, machine, watched):
    logind = Logind(bus)
    bus.hang()
    watched.start(has_jobs=True, stay_awake=True)
    machine.memory(100)
    machine.battery(40, plugged_in=False)
    watched.wait_for(available_memory_mib=100, battery=Battery(40, False))
    bus.recover()
    wait_for_locks(logind, DELAY, AWAKE)


def test_locks_are_taken_again_after_logind_or_the_bus_restarts(bus, watched):
    logind = Logind(bus)
    watched.start(has_jobs=True)
    wait_for_locks(logind, DELAY)
    logind.stop()
    wait_for_locks(logind := Logind(bus), DELAY)
    logind.prepare_for("Sleep")
    watched.wait_for(going_down="sleep")
    bus.__exit__()
    watched.wait_for(going_down="")
    wait_for_locks(Logind(bus.__enter__()), DELAY)


def test_only_logind_can_announce_a_shutdown(bus, watched):
    network = NetworkManager(bus)
    watched.start()
    sensor = wait_until(lambda: network.calls, "the sensor's question")[0].header.fields[HeaderFields.sender]
    network.emit("PrepareForShutdown", "b", True, interface=Logind.interface, to=sensor)
    network.set_metered(NetworkManager.YES)
    watched.wait_for(metered=True, going_down="")


def test_a_battery_driver_that_hangs_does_not_hide_memory(machine, watched):
    machine.battery(70)
    status = machine.root / "sys/class/power_supply/BAT0/status"
    status.unlink()
    os.mkfifo(status)
    watched.start(has_jobs=True)
    machine.memory(100)
    watched.wait_for(available_memory_mib=100, battery=None)
    with status.open("w"):
        machine.battery(70)
    watched.wait_for(battery=Battery(70, True))
