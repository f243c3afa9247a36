"""Questions about submit folders that are under way. None is saved: a workstation asks until it has its answer."""

from dataclasses import dataclass, field

from idlepool.protocol.ids import AttemptId
from idlepool.protocol.remote_files import POLL_SECONDS, Answer, Question
from idlepool.text import printable

_FORGOTTEN_SECONDS = 3 * POLL_SECONDS
_NOTABLE_SECONDS = 1.0


@dataclass
class Asked:
    since: float
    last: float
    answer: Answer | None = None


@dataclass
class Dealings:
    """One attempt's."""

    machine: str
    home: str
    asked: dict[Question, Asked] = field(default_factory=dict)
    served: set[str] = field(default_factory=set)
    """The hashes that its workstation may download."""

    def forget_abandoned(self, now: float) -> None:
        self.asked = {question: each for question, each in self.asked.items() if now - each.last < _FORGOTTEN_SECONDS}


class Relay:
    def __init__(self) -> None:
        self.dealings: dict[AttemptId, Dealings] = {}

    def has_served(self, attempt: AttemptId, sha256: str) -> bool:
        return attempt in self.dealings and sha256 in self.dealings[attempt].served

    def awaited(self, attempt: AttemptId, now: float) -> str:
        """The name that the job has been waiting for, if any."""
        for question, asked in self.dealings[attempt].asked.items() if attempt in self.dealings else ():
            if asked.answer is None and now - asked.since > _NOTABLE_SECONDS:
                return printable(question.name) or "."
        return ""
