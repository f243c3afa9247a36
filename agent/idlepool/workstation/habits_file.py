"""The owner's weekly pattern on disk, where only the agent's account can read it."""

import logging

import msgspec

from idlepool.durable import write_file
from idlepool.home import Home
from idlepool.workstation.habits import Pattern

log = logging.getLogger(__name__)

_NAME = "habits.json"
_MOST_BYTES = 16 << 10


def load_pattern(home: Home) -> Pattern | None:
    try:
        with (home.agent_folder / _NAME).open("rb") as file:
            return msgspec.json.decode(file.read(_MOST_BYTES), type=Pattern)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as failure:
        log.warning("Learning afresh when this machine is free, because %s cannot be read: %s", _NAME, failure)
        return None


def save_pattern(home: Home, pattern: Pattern) -> None:
    try:
        write_file(home.agent_folder / _NAME, msgspec.json.encode(pattern))
    except OSError as failure:
        log.warning("Could not note when this machine is free: %s", failure)
