"""What `idlepool doctor` learns from trying one sensor or one limit."""

from enum import StrEnum
from typing import NamedTuple


class Verdict(StrEnum):
    HOLDS = "holds"
    ABSENT = "absent"
    """This machine has no such thing, and that does no harm."""
    WEAK = "weak"
    FAILS = "fails"


class Finding(NamedTuple):
    topic: str
    verdict: Verdict
    sentence: str
    fix: str = ""
