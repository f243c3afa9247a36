"""What the tray shows, as a pure function of the machine's status. Nothing here belongs to one desktop."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from idlepool.workstation.control.messages import GuestJob, MachineStatus, Mood
from idlepool.workstation.window.policy_choice import READ_ONLY, PolicyChoice, Preset

# Menus do not wrap their rows, so one long sentence would make the menu as wide as the screen.
_ROW_CHARACTERS = 52
_ROWS_PER_SENTENCE = 6
_MOST_JOB_ROWS = 4
_NAME_CHARACTERS = 28
_SPACES_AND_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_NO_AGENT = ("The idlepool agent is not running.", "Open the window to start it.")


class Command(Enum):
    PAUSE = "Pause"
    PAUSE_FOR_AN_HOUR = "Pause for an hour"
    PAUSE_UNTIL_TOMORROW = "Pause until tomorrow"
    RESUME = "Resume"
    EDIT_POLICY = "Edit policy…"
    JOIN = "Join a pool…"
    OPEN_WINDOW = "Open window…"
    QUIT = "Quit"


PAUSES = (Command.PAUSE, Command.PAUSE_FOR_AN_HOUR, Command.PAUSE_UNTIL_TOMORROW)
Click = Command | Preset
Row = str | Command | PolicyChoice
"""A line of plain text, something to click, or the submenu of presets."""


class View(NamedTuple):
    mood: Mood | None
    """None when no agent is running."""
    tooltip: str
    sections: tuple[tuple[Row, ...], ...]
    """The menu, with a separator between sections."""


def view_of(status: MachineStatus | None, policy: PolicyChoice, mishap: str = "") -> View:
    """`mishap` says why the owner's last click failed."""
    if status is None:
        return View(
            None,
            " ".join(_NO_AGENT),
            tuple(filter(None, (_NO_AGENT, _rows(mishap), (Command.OPEN_WINDOW, Command.QUIT)))),
        )
    sections: list[tuple[Row, ...]] = [
        *(_rows(sentence) for sentence in (status.reason, *other_problems(status), mishap)),
        (*job_rows(status.jobs), *([hours_given(status.core_hours_given)] if status.core_hours_given else [])),
        () if status.joined or not status.may_administer else (Command.JOIN,),
        (Command.RESUME,) if status.paused else PAUSES,
        (policy, Command.EDIT_POLICY) if policy.writable else _rows(READ_ONLY),
        (Command.OPEN_WINDOW, Command.QUIT) if status.may_administer else (Command.OPEN_WINDOW,),
    ]
    return View(status.mood, " ".join(_rows(status.reason)), tuple(filter(None, sections)))


def other_problems(status: MachineStatus) -> tuple[str, ...]:
    """The reason often is the first problem, or quotes it."""
    return tuple(problem.sentence for problem in status.problems if problem.sentence not in status.reason)


def hours_given(core_hours: float) -> str:
    if core_hours < 0.1:
        return "Less than 0.1 core-hours given"
    return f"{core_hours:,.{1 if core_hours < 100 else 0}f} core-hours given"


def _one_line(text: str) -> str:
    return _SPACES_AND_CONTROLS.sub(" ", text).strip()


def _rows(sentence: str) -> tuple[str, ...]:
    text = _one_line(sentence)
    return tuple(
        textwrap.wrap(text, _ROW_CHARACTERS, max_lines=_ROWS_PER_SENTENCE, placeholder=" …", break_on_hyphens=False)
    )


def job_rows(jobs: Sequence[GuestJob]) -> tuple[str, ...]:
    groups = sorted(Counter((job.user, job.activity) for job in jobs).items())
    shown = groups if len(groups) <= _MOST_JOB_ROWS else groups[: _MOST_JOB_ROWS - 1]
    rows = [f"{_short_name(user)}: {count} {'job' if count == 1 else 'jobs'} {doing}" for (user, doing), count in shown]
    if others := len(jobs) - sum(count for _, count in shown):
        rows.append(f"and {others} more jobs")
    return tuple(rows)


def _short_name(user: str) -> str:
    name = _one_line(user)
    return name if len(name) <= _NAME_CHARACTERS else f"{name[: _NAME_CHARACTERS - 1]}…"
