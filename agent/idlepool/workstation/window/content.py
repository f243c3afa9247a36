"""What the window shows, as a pure function of the facts. Nothing here knows a toolkit."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import NamedTuple

from idlepool.text import printable, rough_duration
from idlepool.workstation.control.messages import MachineStatus, Mood
from idlepool.workstation.guest_book import Visit
from idlepool.workstation.membership import ADMINISTRATORS_ONLY
from idlepool.workstation.tray.view import PAUSES, Command, hours_given, job_rows, other_problems
from idlepool.workstation.window.plain_form import form_of
from idlepool.workstation.window.policy_choice import READ_ONLY, PolicyChoice

START = "Start the agent"
OWN_POLICY = "Your own settings"
_LONGEST_SENTENCE = 300
_HEADLINES = {
    None: "Not running",
    Mood.OWNER_ACTIVE: "This machine is yours",
    Mood.AVAILABLE: "Ready for jobs",
    Mood.WORKING: "Working for the pool",
    Mood.SUSPENDED: "Jobs are frozen",
    Mood.PAUSED: "Paused",
    Mood.NEEDS_ATTENTION: "Needs your attention",
}

PRIVACY = (
    (
        "Jobs can see",
        "Their own files, the programs installed for everyone, and the kind of hardware.",
    ),
    (
        "Jobs cannot see",
        "Your files, your screen, what you type, your programs or the network, unless your policy grants a folder "
        "or the network, or accepts less than the full sandbox.",
    ),
    (
        "The pool's administrators and users can see",
        "This machine's name, size and system, your policy's rules, and which jobs ran here. Also whether it is free, "
        "whether its screen is locked, how many people are logged in, and your idle time to five minutes. "
        "While it is free, how long it expects to stay so; the weekly pattern behind that stays here. "
        "From these they can tell when you are at your desk, and roughly when you will be back. "
        "Administrators also see its network address.",
    ),
    (
        "They cannot",
        "See your files, your screen, what you type or which programs you run. Nor can they change your policy "
        "or end a pause.",
    ),
)


class Facts(NamedTuple):
    status: MachineStatus | None
    """None when no agent answers."""
    today: date
    manager: str = ""
    """Its address, if this account's home is a workstation of a pool."""
    may_administer: bool = True
    policy: PolicyChoice = PolicyChoice()
    preset_summary: str = ""
    settings: Mapping[str, str] = {}
    policy_fault: str = ""
    visits: tuple[Visit, ...] = ()
    core_hours: float = 0


class Content(NamedTuple):
    mood: Mood | None
    headline: str
    reason: str
    problems: tuple[str, ...]
    buttons: tuple[str, ...]
    details: tuple[tuple[str, str], ...]
    presets: tuple[str, ...]
    preset: str
    policy_note: str
    editable: bool
    form: Mapping[str, str]
    given: str
    visits: tuple[tuple[str, ...], ...]
    joined: bool
    pool: str
    pool_locked: str
    """Why this account can neither join nor leave, if so."""


def content_of(facts: Facts) -> Content:
    status, policy = facts.status, facts.policy
    joined = status.joined if status else bool(facts.manager)
    preset = next((each.title for each in policy.presets if each.name == policy.in_use), OWN_POLICY)
    given = hours_given(facts.core_hours) if facts.core_hours else "No job has ended here yet"
    pool = _pool(facts) if joined else "None yet"
    note = facts.preset_summary or "Your file has rules of its own, which stay in force over any preset."
    return Content(
        mood=status.mood if status else None,
        headline=_HEADLINES[status.mood if status else None],
        reason=_brief(status.reason) if status else "No jobs run here until the agent is started.",
        problems=tuple(map(_brief, other_problems(status)[:3])) if status else (),
        buttons=_buttons(status, joined, facts.may_administer),
        details=(
            ("Jobs", "\n".join(map(printable, job_rows(status.jobs) if status else ())) or "None now"),
            ("So far", given),
            ("Policy", preset),
            ("Pool", pool),
        ),
        presets=tuple(each.title for each in policy.presets),
        preset=preset,
        policy_note=_brief(facts.policy_fault or (note if policy.writable else READ_ONLY)),
        editable=policy.writable,
        form=form_of(facts.settings),
        given=given,
        visits=tuple(_visit_row(visit, facts.today) for visit in facts.visits),
        joined=joined,
        pool=pool,
        pool_locked="" if facts.may_administer else ADMINISTRATORS_ONLY,
    )


def _buttons(status: MachineStatus | None, joined: bool, may_administer: bool) -> tuple[str, ...]:
    if not may_administer and not (status and joined):
        return ()
    if status is None:
        return (START,) if joined else (Command.JOIN.value,)
    if status.paused:
        return (Command.RESUME.value,)
    return tuple(command.value for command in (PAUSES if joined else (Command.JOIN,)))


def _pool(facts: Facts) -> str:
    place = f" at {printable(facts.manager)}" if facts.manager else ""
    if facts.status and facts.status.connected:
        return f"Connected to the manager{place}, as {facts.status.name}"
    return f"Not connected to the manager{place}"


def _visit_row(visit: Visit, today: date) -> tuple[str, ...]:
    ended = datetime.fromtimestamp(visit.ended_at)
    day = {0: "Today", 1: "Yesterday"}.get((today - ended.date()).days, f"{ended:%Y-%m-%d}")
    lasted = rough_duration(visit.seconds_run) if visit.seconds_run >= 55 else f"{visit.seconds_run:.0f} s"
    return tuple(
        map(printable, (f"{day} {ended:%H:%M}", visit.user, visit.job, lasted, str(visit.cpus), visit.outcome))
    )


def _brief(sentence: str) -> str:
    text = printable(sentence)
    return text if len(text) <= _LONGEST_SENTENCE else f"{text[:_LONGEST_SENTENCE]}…"
