import configparser
from datetime import date, datetime

import pytest
from msgspec.structs import replace
from PIL import Image

from idlepool.errors import UserError
from idlepool.workstation.control.messages import MachineStatus, Mood
from idlepool.workstation.guest_book import Visit
from idlepool.workstation.slots.policy_editing import change_settings, plain_settings
from idlepool.workstation.window.content import Facts, content_of
from idlepool.workstation.window.desktop_entry import install_desktop_entry
from idlepool.workstation.window.plain_form import changes_of, form_of
from idlepool.workstation.window.policy_choice import PolicyChoice

TODAY = date(2026, 6, 2)
READY = MachineStatus("desk", Mood.AVAILABLE, "", "", "Ready.", False, None, True, "full", "", (), ())
FORM = form_of({"StartIdleTime": "900", "MaxJobCpus": "8"})


@pytest.mark.parametrize(
    ("facts", "buttons"),
    [
        (Facts(READY, TODAY), ("Pause", "Pause for an hour", "Pause until tomorrow")),
        (Facts(replace(READY, paused=True), TODAY), ("Resume",)),
        (Facts(replace(READY, joined=False), TODAY), ("Join a pool…",)),
        (Facts(None, TODAY), ("Join a pool…",)),
        (Facts(None, TODAY, "manager:9620"), ("Start the agent",)),
        (Facts(None, TODAY, may_administer=False), ()),
    ],
)
def test_the_buttons_are_those_that_can_work(facts, buttons):
    assert content_of(facts).buttons == buttons


def test_a_login_of_a_system_install_may_pause_and_is_told_the_rest():
    content = content_of(Facts(READY, TODAY, may_administer=False, policy=PolicyChoice(writable=False)))
    assert "Pause" in content.buttons and not content.editable
    assert "administrator" in content.policy_note and "administrator" in content.pool_locked


def test_a_visit_reads_as_one_line():
    visit = Visit("7.1", "a\nb", datetime(2026, 6, 1, 23, 5).timestamp(), 1800, 2, "finished")
    row = ("Yesterday 23:05", "a\\nb", "7.1", "30 min", "2", "finished")
    assert content_of(Facts(READY, TODAY, visits=(visit,))).visits == (row,)


@pytest.mark.parametrize(
    ("setting", "typed", "written", "shown"),
    [
        ("StartIdleTime", " 2,5 min", "150", "2.5"),
        ("StartIdleTime", "0", "0", "0"),
        ("MaxJobCpus", "2 cores", "2", "2"),
        ("MaxJobCpus", "", "", ""),
        ("MaxJobMemory", "1.5 GB", "1.5GB", "1.5"),
        ("WorkingHours", "Mon-Fri  08:00-18:00", "Mon-Fri 08:00-18:00", "Mon-Fri 08:00-18:00"),
        ("KeepAwake", "True", "True", "True"),
    ],
)
def test_what_is_typed_goes_through_the_policy_and_back(tmp_path, setting, typed, written, shown):
    changes = changes_of(FORM, FORM | {setting: typed})
    assert changes == {setting: written}
    change_settings(tmp_path / "policy.conf", changes)
    assert form_of(plain_settings(tmp_path / "policy.conf"))[setting] == shown


@pytest.mark.parametrize(
    ("setting", "typed"),
    [("StartIdleTime", text) for text in ("", "soon", "-1", "2h", "1,000", "nan", "9" * 400)]
    + [("MaxJobCpus", "1.5"), ("MaxJobCpus", "0"), ("MaxJobMemory", "512MB")],
)
def test_what_is_no_such_amount_is_refused(setting, typed):
    with pytest.raises(UserError, match=r"number of|lend nothing"):
        changes_of(FORM, FORM | {setting: typed})


def test_an_owners_expression_is_shown_and_left_alone():
    form = form_of({"StartIdleTime": "ifThenElse(ClockDay == 0, 60, 900)"})
    assert form["StartIdleTime"] == "ifThenElse(ClockDay == 0, 60, 900)"
    assert changes_of(form, form | {"MaxJobCpus": "2"}) == {"MaxJobCpus": "2"}


def test_the_menu_entry_quotes_its_command_and_has_an_icon(tmp_path):
    install_desktop_entry(tmp_path, ["/opt/my $5 100%/python", "-m", "idlepool", "window"])
    entry = configparser.RawConfigParser()
    entry.read(tmp_path / "applications" / "idlepool.desktop")
    assert entry["Desktop Entry"]["Exec"] == r'"/opt/my \\$5 100%%/python" -m idlepool window'
    with Image.open(entry["Desktop Entry"]["Icon"]) as icon:
        assert (icon.getpixel((0, 0))[3], icon.getpixel((12, 50))) == (0, (0x2F, 0x80, 0xE4, 255))
