"""What a workstation tells the manager that it keeps, so that jobs can go where their software and inputs are."""

import hashlib
from typing import Annotated

from msgspec import Meta

LARGE_INPUT_BYTES = 32 << 20
"""A smaller input arrives in a moment, so it is no reason to choose a machine."""
MAX_HOLDS = 256
"""A workstation that keeps more tells of its software first, and then of its largest inputs."""
_KEY_DIGITS = 16

Holds = Annotated[tuple[Annotated[str, Meta(max_length=_KEY_DIGITS)], ...], Meta(max_length=MAX_HOLDS)]


def holding_key(user: str, content: str) -> str:
    """`user` is a job's Owner, and `content` is its software's `key` or an input's SHA-256."""
    return hashlib.sha256(f"{user}\0{content}".encode()).hexdigest()[:_KEY_DIGITS]
