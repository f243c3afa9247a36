import itertools

import pytest

from idlepool.workstation.control.messages import GuestJob, MachineStatus, Mood, Problem
from idlepool.workstation.tray.dbusmenu import DBusMenu
from idlepool.workstation.tray.icons import icon_pixels
from idlepool.workstation.tray.view import Command, view_of


def status(reason="Ready for work.", paused=False, jobs=(), problems=()):
    problems = tuple(Problem("sensor", sentence, True) for sentence in problems)
    jobs = tuple(GuestJob(f"1.{number}", *job) for number, job in enumerate(jobs))
    return MachineStatus("desk", Mood.AVAILABLE, "", "", reason, paused, None, True, "full", "", jobs, problems)


def test_the_menu_has_reason_problems_jobs_and_commands():
    jobs = [("bo", "frozen"), ("al", "running"), ("al", "running")]
    assert view_of(status(jobs=jobs, problems=["No manager."])).sections == (
        ("Ready for work.",),
        ("No manager.",),
        ("al: 2 jobs running", "bo: 1 job frozen"),
        (Command.PAUSE, Command.PAUSE_FOR_AN_HOUR),
        (Command.EDIT_POLICY, Command.QUIT),
    )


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
    view = view_of(status("word " * 5000, jobs=jobs, problems=["/long" * 500]))
    rows = [row for section in view.sections for row in section if isinstance(row, str)]
    assert max(map(len, rows)) <= 52
    assert len(rows) <= 16
    assert rows[-1] == "and 61 more jobs"


def test_control_characters_become_spaces():
    view = view_of(status("a\0b\n\tc", jobs=[("d\0\ne", "running")]))
    assert view.sections[:2] == (("a b c",), ("d e: 1 job running",))


def test_a_click_on_a_menu_that_has_just_changed_does_what_its_row_said():
    clicks = []
    menu = DBusMenu(clicks.append)
    menu.show(view_of(status()).sections)
    _, (rows,) = menu.methods["GetGroupProperties"]([], [])
    pause = next(item for item, values in rows if values.get("label") == ("s", "Pause"))
    menu.show(view_of(status(paused=True, problems=["No manager."])).sections)
    menu.methods["Event"](pause, "hovered", ("i", 0), 0)
    menu.methods["Event"](pause, "clicked", ("i", 0), 0)
    assert clicks == [Command.PAUSE]


def pixels(mood):
    data = icon_pixels(mood, 22)
    return [tuple(data[start : start + 4]) for start in range(0, len(data), 4)]


@pytest.mark.parametrize(("one", "other"), list(itertools.combinations([*Mood, None], 2)))
def test_icons_differ_in_shape_without_their_colours(one, other):
    def inked(mood):
        return {place for place, (alpha, *colour) in enumerate(pixels(mood)) if alpha > 127 and min(colour) < 190}

    assert len(inked(one) ^ inked(other)) >= 20


@pytest.mark.parametrize("mood", [*Mood, None])
@pytest.mark.parametrize("panel", [(246, 245, 244), (45, 45, 45)])
def test_icons_have_the_contrast_that_wcag_asks_of_graphics(mood, panel):
    def luminance(colour):
        linear = [((part / 255 + 0.055) / 1.055) ** 2.4 for part in colour]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    ink = min(luminance(colour) for alpha, *colour in pixels(mood) if alpha == 255)
    darker, lighter = sorted([ink, luminance(panel)])
    assert (lighter + 0.05) / (darker + 0.05) >= 3
