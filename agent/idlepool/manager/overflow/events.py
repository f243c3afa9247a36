"""What can happen to overflow."""

from dataclasses import dataclass

from idlepool.manager.overflow.errands import Failed, Fetched, RemoteJob, Submitted, Unfit, Unstarted
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.overflow import Rule


class OverflowEvent:
    pass


@dataclass(frozen=True)
class TurnedOn(OverflowEvent):
    rule: Rule


@dataclass(frozen=True)
class TurnedOff(OverflowEvent):
    abandon: bool = False


@dataclass(frozen=True)
class News(OverflowEvent):
    schedd: str
    """Whom it is of, since the rule may change while an errand is under way."""


@dataclass(frozen=True)
class Listed(News):
    """With no other errand under way, so it shows the effect of all that went before."""

    jobs: list[RemoteJob]
    is_confined: bool = True


@dataclass(frozen=True)
class Unreachable(News):
    reason: str


@dataclass(frozen=True)
class ReadyToForward(News):
    """One more job."""


@dataclass(frozen=True)
class SubmitEnded(News):
    attempt: AttemptId
    answer: Submitted | Failed | Unfit


@dataclass(frozen=True)
class SpoolFailed(News):
    attempt: AttemptId
    reason: str


@dataclass(frozen=True)
class FetchEnded(News):
    """Any outputs are in the store."""

    attempt: AttemptId
    answer: Fetched | Failed | Unfit | Unstarted
