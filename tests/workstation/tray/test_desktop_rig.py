import psutil
import pytest

from rigs.desktop import Desktop


@pytest.mark.needs("Xvfb", "xdotool", "dbus", "tray-host")
def test_desktops_stand_side_by_side_and_leave_no_process(tmp_path):
    def programs():
        everything = psutil.process_iter(["name", "environ"])
        return [
            p.info["name"] for p in everything if (p.info["environ"] or {}).get("HOME", "").startswith(str(tmp_path))
        ]

    with Desktop(tmp_path / "a", tray_host=True) as one, Desktop(tmp_path / "b", tray_host=True) as other:
        assert one.env["DISPLAY"] != other.env["DISPLAY"]
        assert [programs().count(name) for name in ("Xvfb", "dbus-daemon", "xfconfd", "xfce4-panel")] == [2] * 4
    assert programs() == []
