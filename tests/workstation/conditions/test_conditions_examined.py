"""What the doctor says of the machine's conditions."""

import os

import pytest

from idlepool.workstation.conditions import examination
from idlepool.workstation.findings import Verdict
from idlepool.workstation.slots.settings import Settings
from rigs.power_services import Logind, NetworkManager
from rigs.waiting import wait_until

AWAKE = Settings(keep_awake=True)
GSETTINGS = """case "$3" in *ac-type) echo "'{}'";; *ac-timeout) echo 600;; esac"""


def verdicts(findings):
    return [finding.verdict for finding in findings]


@pytest.fixture
def log_in(machine, tmp_path, monkeypatch):
    def log_in(desktop, files):
        for name, text in files.items():
            (tmp_path / name).write_text(text if name.endswith("rc") else f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("XDG_CURRENT_DESKTOP", desktop)
        monkeypatch.setenv("KDE_SESSION_VERSION", "5" if "powermanagementprofilesrc" in files else "6")
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
        monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "none"))
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    return log_in


@pytest.mark.parametrize(
    ("desktop", "files", "with_keep_awake"),
    [
        ("ubuntu:GNOME", {"gsettings": GSETTINGS.format("suspend")}, Verdict.HOLDS),
        ("KDE", {"powerdevilrc": "[AC][SuspendAndShutdown]\nAutoSuspendIdleTimeoutSec=600\n"}, Verdict.HOLDS),
        ("KDE", {"powermanagementprofilesrc": "[AC][SuspendSession]\nidleTime=600000\nsuspendType=1"}, Verdict.HOLDS),
        ("XFCE", {"xfconf-query": "echo 10"}, Verdict.WEAK),
    ],
)
def test_a_sleep_timer_shorter_than_the_wait_for_jobs_fails(log_in, desktop, files, with_keep_awake):
    log_in(desktop, files)
    (finding,) = examination.examine_sleep_timers(AWAKE, 900)
    assert finding.verdict is Verdict.FAILS
    assert "after 10 min" in finding.sentence and "StartIdleTime" in finding.fix
    assert verdicts(examination.examine_sleep_timers(Settings(), 300)) == [Verdict.WEAK]
    assert verdicts(examination.examine_sleep_timers(AWAKE, 300)) == [with_keep_awake]


@pytest.mark.parametrize(
    ("desktop", "files"),
    [
        ("GNOME", {"gsettings": GSETTINGS.format("nothing")}),
        ("KDE", {"powerdevilrc": "[AC][SuspendAndShutdown]\nAutoSuspendAction=0\n"}),
        ("XFCE", {"xfconf-query": "echo 14"}),
        ("sway", {"gsettings": GSETTINGS.format("suspend")}),
    ],
)
def test_a_timer_that_is_off_or_another_desktops_does_not_count(log_in, desktop, files):
    log_in(desktop, files)
    assert verdicts(examination.examine_sleep_timers(Settings(), 900)) == [Verdict.ABSENT]


@pytest.mark.needs("dbus")
def test_loginds_idle_action_is_a_sleep_timer(bus, log_in):
    log_in("", {})
    logind = Logind(bus)
    assert verdicts(examination.examine_sleep_timers(Settings(), 3600)) == [Verdict.ABSENT]
    logind.properties["IdleAction"] = ("s", "suspend")
    assert verdicts(examination.examine_sleep_timers(Settings(), 3600)) == [Verdict.FAILS]


@pytest.mark.needs("dbus")
def test_sleep_locks_are_tried_and_let_go(bus):
    logind = Logind(bus, knows_weak_locks=False)
    assert verdicts(examination.examine_sleep_locks(AWAKE)) == [Verdict.HOLDS] * 2
    wait_until(lambda: not logind.locks(), "the locks to go")


@pytest.mark.needs("dbus")
def test_a_refused_lock_names_the_permission(bus):
    Logind(bus, refuses=True)
    _, awake = examination.examine_sleep_locks(AWAKE)
    assert awake.verdict is Verdict.FAILS and "inhibit-block-sleep" in awake.fix


@pytest.mark.needs("dbus")
def test_the_network_is_told_as_unknown_metered_or_unanswered(bus):
    assert verdicts(examination.examine_network()) == [Verdict.ABSENT]
    network = NetworkManager(bus, NetworkManager.YES)
    assert "is metered" in examination.examine_network()[0].sentence
    network.answering.clear()
    assert "does not answer" in examination.examine_network()[0].sentence


def test_with_no_heat_sensor_the_cap_on_cores_is_named(machine):
    (finding,) = examination.examine_heat(Settings(cpu_percent_without_heat_sensor=60))
    assert "NoHeatSensorCpuPercent caps jobs at 60%" in finding.sentence
    machine.heat(48)
    assert "48 °C" in examination.examine_heat(Settings())[0].sentence
