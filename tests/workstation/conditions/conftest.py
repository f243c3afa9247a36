import pytest

from rigs.made_up_machine import MadeUpMachine
from rigs.power_services import PrivateBus


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = MadeUpMachine(tmp_path / "root")
    nowhere = f"unix:path={tmp_path}/no-bus"
    for name, value in (
        machine.env | {"DBUS_SYSTEM_BUS_ADDRESS": nowhere, "DBUS_SESSION_BUS_ADDRESS": nowhere}
    ).items():
        monkeypatch.setenv(name, value)
    return machine


@pytest.fixture
def bus(machine, tmp_path, monkeypatch):
    with PrivateBus(tmp_path) as bus:
        for name, value in bus.env.items():
            monkeypatch.setenv(name, value)
        yield bus
