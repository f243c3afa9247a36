"""What passes over the control socket: one JSON request in, then answers out, one a line."""

from enum import StrEnum
from typing import Any

from msgspec import Struct


class Mood(StrEnum):
    """The machine at a glance: one tray icon each."""

    OWNER_ACTIVE = "owner-active"
    AVAILABLE = "available"
    WORKING = "working"
    SUSPENDED = "suspended"
    PAUSED = "paused"
    NEEDS_ATTENTION = "needs-attention"


class Problem(Struct, frozen=True):
    code: str
    """`sensor`, `policy`, `sandbox`, `grants` or `manager`."""
    sentence: str
    blocking: bool
    """Whether it keeps all new jobs away."""


class GuestJob(Struct, frozen=True):
    job: str
    user: str
    activity: str


class PolicyView(Struct, frozen=True):
    """The ads that the policy is evaluated against, as JSON. The machine's includes the knobs."""

    machine: dict[str, Any]
    job: dict[str, Any] | None = None
    group_condition: str = ""
    """What the machine's group asks, besides START, before a job starts."""


class GroupSetting(Struct, frozen=True):
    name: str
    value: str
    left_out: str = ""
    """Why it does not apply on this machine."""


class GroupView(Struct, frozen=True):
    name: str
    settings: tuple[GroupSetting, ...]


class MachineStatus(Struct, frozen=True):
    name: str
    mood: Mood
    state: str
    activity: str
    reason: str
    """One sentence for the owner."""
    paused: bool
    paused_until: float | None
    connected: bool
    sandbox: str
    policy_file: str
    jobs: tuple[GuestJob, ...]
    problems: tuple[Problem, ...]
    joined: bool = True
    """Whether this home is enrolled in a pool as a workstation."""
    core_hours_given: float = 0.0
    guest_book: str = ""
    """The file that lists what ran here."""
    views: tuple[PolicyView, ...] = ()
    """Only in the answer to `GetViews`: the machine with no job, then each job's slot."""
    may_administer: bool = True
    """Whether the caller may join, leave, change the policy and quit. False for the logins of a system install."""
    group: GroupView | None = None


class Answer(Struct, omit_defaults=True):
    """A status, or why the request was refused."""

    status: MachineStatus | None = None
    refusal: str = ""
    fix: str = ""


class GetStatus(Struct, tag=True):
    pass


class GetViews(Struct, tag=True):
    pass


class PoolChanged(Struct, tag=True):
    """This home has joined or left a pool."""


class Watch(Struct, tag=True):
    """Answered with the status now, and again at each change."""


class Pause(Struct, tag=True):
    seconds: float | None = None


class Resume(Struct, tag=True):
    pass


class Quit(Struct, tag=True):
    pass


class Report(Struct, tag=True):
    """A login's tray offers its sensors to the system's agent.

    From then on each line in is a `Reading`, and each line out a `Watching`, or null once the login has ended.
    """

    login: str


Request = GetStatus | GetViews | PoolChanged | Watch | Pause | Resume | Quit
