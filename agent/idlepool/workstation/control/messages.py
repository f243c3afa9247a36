"""What passes over the control socket: one JSON request in, then status lines out."""

from enum import StrEnum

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
    """`sensor`, `policy`, `sandbox` or `manager`."""
    sentence: str
    blocking: bool
    """Whether it keeps all new jobs away."""


class GuestJob(Struct, frozen=True):
    job: str
    user: str
    activity: str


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


class GetStatus(Struct, tag=True):
    pass


class Watch(Struct, tag=True):
    """Answered with the status now, and again at each change."""


class Pause(Struct, tag=True):
    seconds: float | None = None


class Resume(Struct, tag=True):
    pass


class Quit(Struct, tag=True):
    pass


Request = GetStatus | Watch | Pause | Resume | Quit
