"""What the tray shows, as a pure function of the machine's status. Nothing here belongs to one desktop."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from idlepool.workstation.control.messages import GuestJob, MachineStatus, Mood

# Menus do not wrap their rows, so one long sentence would make the menu as wide as the screen.
_ROW_CHARACTERS = 52
_ROWS_PER_SENTENCE = 6
_MOST_JOB_ROWS = 4
_NAME_CHARACTERS = 28
_SPACES_AND_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_NO_AGENT = ("The idlepool agent is not running.", "Start it with `idlepool agent`.")


class Command(Enum):
    PAUSE = "Pause"
    PAUSE_FOR_AN_HOUR = "Pause for an hour"
    RESUME = "Resume"
    EDIT_POLICY = "Edit policy…"
    QUIT = "Quit"


Row = str | Command
"""A line of plain text, or something to click."""


class View(NamedTuple):
    mood: Mood | None
    """None when no agent is running."""
    tooltip: str
    sections: tuple[tuple[Row, ...], ...]
    """The menu, with a separator between sections."""


def view_of(status: MachineStatus | None, mishap: str = "") -> View:
    """`mishap` says why the owner's last click failed."""
    if status is None:
        return View(None, " ".join(_NO_AGENT), (_NO_AGENT, (Command.QUIT,)))
    # The reason often is the first problem, or quotes it.
    problems = [problem.sentence for problem in status.problems if problem.sentence not in status.reason]
    sections: list[tuple[Row, ...]] = [
        *(_rows(sentence) for sentence in (status.reason, *problems, mishap)),
        _job_rows(status.jobs),
        (Command.RESUME,) if status.paused else (Command.PAUSE, Command.PAUSE_FOR_AN_HOUR),
        (Command.EDIT_POLICY, Command.QUIT),
    ]
    return View(status.mood, " ".join(_rows(status.reason)), tuple(filter(None, sections)))


def _one_line(text: str) -> str:
    return _SPACES_AND_CONTROLS.sub(" ", text).strip()


def _rows(sentence: str) -> tuple[str, ...]:
    text = _one_line(sentence)
    return tuple(
        textwrap.wrap(text, _ROW_CHARACTERS, max_lines=_ROWS_PER_SENTENCE, placeholder=" …", break_on_hyphens=False)
    )


def _job_rows(jobs: Sequence[GuestJob]) -> tuple[str, ...]:
    groups = sorted(Counter((job.user, job.activity) for job in jobs).items())
    shown = groups if len(groups) <= _MOST_JOB_ROWS else groups[: _MOST_JOB_ROWS - 1]
    rows = [f"{_short_name(user)}: {count} {'job' if count == 1 else 'jobs'} {doing}" for (user, doing), count in shown]
    if others := len(jobs) - sum(count for _, count in shown):
        rows.append(f"and {others} more jobs")
    return tuple(rows)


def _short_name(user: str) -> str:
    name = _one_line(user)
    return name if len(name) <= _NAME_CHARACTERS else f"{name[: _NAME_CHARACTERS - 1]}…"
