"""The parts of an install that change nothing outside a test's folder. tests/installers runs the whole."""

import queue

import pytest
import win32con
import win32security
import win32service

from idlepool.accounts import ADMINISTRATORS, LOCAL_SYSTEM, owner_of
from idlepool.app.install.windows import folders, services
from idlepool.durable import write_file
from idlepool.workstation.windows import service
from idlepool.workstation.windows.conditions import system_conditions


def test_a_services_sid_is_the_one_that_windows_gives_it():
    assert services.sid_of("TrustedInstaller") == "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"


def test_a_service_that_is_not_there_can_be_stopped_and_removed():
    services.remove("idlepool-that-never-was")
    assert services.command_of("idlepool-that-never-was") == ""


def test_power_controls_reach_the_agents_conditions():
    reports, sensor = queue.Queue(), system_conditions()
    sensor.start(lambda conditions: reports.put(conditions.going_down))
    try:
        assert reports.get(timeout=30) == ""
        for event, expected in (win32con.PBT_APMSUSPEND, "sleep"), (win32con.PBT_APMRESUMEAUTOMATIC, ""):
            service.obey(win32service.SERVICE_CONTROL_POWEREVENT, event)
            while reports.get(timeout=30) != expected:
                pass
    finally:
        sensor.close()


@pytest.mark.parametrize("control", [win32service.SERVICE_CONTROL_STOP, win32service.SERVICE_CONTROL_PRESHUTDOWN])
def test_a_stop_or_a_shutdown_stops_the_agent(control, monkeypatch):
    stops = []
    monkeypatch.setattr(service, "request_stop", lambda: stops.append(control))
    service.obey(win32service.SERVICE_CONTROL_INTERROGATE, 0)
    service.obey(control, 0)
    assert stops == [control]


@pytest.mark.real_windows
def test_what_an_administrator_writes_in_a_services_folder_is_the_services_too(tmp_path):
    account, state = services.sid_of("idlepool"), tmp_path / "state"
    folders.claim(state, account)
    write_file(state / "credentials.json", b"{}")
    folders.pass_down(state, but=state / "scratch")
    assert owner_of(state) == account
    assert admitted_to(state) == {account, LOCAL_SYSTEM, ADMINISTRATORS}
    assert account in admitted_to(state / "credentials.json")


def admitted_to(path):
    security = win32security.GetFileSecurity(str(path), win32security.DACL_SECURITY_INFORMATION)
    rules = security.GetSecurityDescriptorDacl()
    return {win32security.ConvertSidToStringSid(rules.GetAce(each)[2]) for each in range(rules.GetAceCount())}
