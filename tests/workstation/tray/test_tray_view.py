import itertools
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from idlepool.workstation.control.messages import GuestJob, MachineStatus, Mood, Problem
from idlepool.workstation.tray import view
from idlepool.workstation.tray.commands import pause_seconds
from idlepool.workstation.tray.dbusmenu import DBusMenu
from idlepool.workstation.tray.icons import icon_pixels
from idlepool.workstation.tray.view import Command
from idlepool.workstation.window.policy_choice import PolicyChoice, Preset

POLICY = PolicyChoice((Preset("desktop", "Desktop"), Preset("laptop", "Laptop")), "laptop")


def view_of(status, policy=POLICY):
    return view.view_of(status, policy)


def status(reason="Ready for work.", paused=False, jobs=(), problems=()):
    problems = tuple(Problem("sensor", sentence, True) for sentence in problems)
    jobs = tuple(GuestJob(f"1.{number}", *job) for number, job in enumerate(jobs))
    return MachineStatus("desk", Mood.AVAILABLE, "", "", reason, paused, None, True, "full", "", jobs, problems)


def test_the_menu_has_reason_problems_jobs_and_commands():
    jobs = [("bo", "frozen"), ("al", "running"), ("al", "running")]
    assert view_of(replace(status(jobs=jobs, problems=["No manager."]), core_hours_given=12.34)).sections == (
        ("Ready for work.",),
        ("No manager.",),
        ("al: 2 jobs running", "bo: 1 job frozen", "12.3 core-hours given"),
        (Command.PAUSE, Command.PAUSE_FOR_AN_HOUR, Command.PAUSE_UNTIL_TOMORROW),
        (POLICY, Command.EDIT_POLICY),
        (Command.OPEN_WINDOW, Command.QUIT),
    )


def test_a_machine_in_no_pool_offers_to_join():
    assert view_of(replace(status(), joined=False)).sections[1] == (Command.JOIN,)


def test_a_login_of_a_system_install_is_told_what_it_cannot_change():
    shown = view_of(replace(status(), joined=False, may_administer=False), POLICY._replace(writable=False))
    _, pauses, policy, last = shown.sections
    assert (pauses, last) == (view.PAUSES, (Command.OPEN_WINDOW,))
    assert " ".join(policy) == "Only an administrator of this machine can change its policy."


@pytest.mark.parametrize(
    ("now", "hours"), [("2026-06-01 23:30", 6.5), ("2026-06-01 09:00", 21), ("2026-03-28 22:00", 7)]
)
def test_tomorrow_begins_at_six_even_when_the_clocks_change(now, hours):
    in_oslo = datetime.fromisoformat(now).replace(tzinfo=ZoneInfo("Europe/Oslo"))
    assert pause_seconds(Command.PAUSE_UNTIL_TOMORROW, in_oslo) == hours * 3600


def test_a_paused_machine_offers_resume_instead():
    assert view_of(status(paused=True)).sections[1] == (Command.RESUME,)


def test_a_problem_that_is_the_reason_is_said_once():
    assert view_of(status("No manager.", problems=["No manager."])) == view_of(status("No manager."))


def test_a_long_sentence_is_wrapped_whole():
    sentence = "Start idlepool from this machine's desktop or, if it has none, run `idlepool policy use dedicated`."
    rows = view_of(status(sentence)).sections[0]
    assert len(rows) == 2
    assert " ".join(rows) == sentence


def test_no_text_makes_the_menu_wide_or_tall():
    jobs = [(f"{number}{'x' * 500}", "running") for number in range(64)]
    shown = view_of(status("word " * 5000, jobs=jobs, problems=["/long" * 500]))
    rows = [row for section in shown.sections for row in section if isinstance(row, str)]
    assert max(map(len, rows)) <= 52
    assert len(rows) <= 16
    assert rows[-1] == "and 61 more jobs"


def test_control_characters_become_spaces():
    shown = view_of(status("a\0b\n\tc", jobs=[("d\0\ne", "running")]))
    assert shown.sections[:2] == (("a b c",), ("d e: 1 job running",))


def test_a_click_on_a_menu_that_has_just_changed_does_what_its_row_said():
    clicks = []
    menu = DBusMenu(clicks.append, lambda: None)
    menu.show(view_of(status()).sections)
    _, (rows,) = menu.methods["GetGroupProperties"]([], [])
    pause = next(item for item, values in rows if values.get("label") == ("s", "Pause"))
    menu.show(view_of(status(paused=True, problems=["No manager."])).sections)
    menu.methods["Event"](pause, "hovered", ("i", 0), 0)
    menu.methods["Event"](pause, "clicked", ("i", 0), 0)
    assert clicks == [Command.PAUSE]


def pixels(mood, size=22):
    data = icon_pixels(mood, size)
    return [tuple(data[start : start + 4]) for start in range(0, len(data), 4)]


@pytest.mark.parametrize(("one", "other"), list(itertools.combinations([*Mood, None], 2)))
@pytest.mark.parametrize(("size", "least"), [(16, 10), (22, 20)])
def test_icons_differ_in_shape_without_their_colours(one, other, size, least):
    def inked(mood):
        return {place for place, (alpha, *colour) in enumerate(pixels(mood, size)) if alpha > 127 and min(colour) < 190}

    assert len(inked(one) ^ inked(other)) >= least


@pytest.mark.parametrize("mood", [*Mood, None])
@pytest.mark.parametrize("panel", [(246, 245, 244), (45, 45, 45)])
def test_icons_have_the_contrast_that_wcag_asks_of_graphics(mood, panel):
    def luminance(colour):
        linear = [((part / 255 + 0.055) / 1.055) ** 2.4 for part in colour]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    ink = min(luminance(colour) for alpha, *colour in pixels(mood) if alpha == 255)
    darker, lighter = sorted([ink, luminance(panel)])
    assert (lighter + 0.05) / (darker + 0.05) >= 3
