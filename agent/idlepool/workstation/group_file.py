"""The group's policy as the manager last sent it, kept for an agent that starts while the manager is away."""

import hashlib
import logging
from contextlib import suppress

import msgspec

from idlepool.durable import write_file
from idlepool.home import Home
from idlepool.protocol.channel import GroupPolicy

log = logging.getLogger(__name__)


class _Kept(msgspec.Struct):
    enrolment: str
    """So that it does not follow the machine into another pool."""
    policy: GroupPolicy


class GroupFile:
    def __init__(self, home: Home) -> None:
        self._path = home.agent_folder / "group.json"

    def load(self, token: str) -> GroupPolicy:
        """A damaged file counts as none: no job starts before the manager has sent the policy again."""
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            kept = msgspec.json.decode(self._path.read_bytes(), type=_Kept)
            if kept.enrolment == _label(token):
                return kept.policy
        return GroupPolicy()

    def save(self, token: str, policy: GroupPolicy) -> None:
        try:
            if not policy.name:
                self._path.unlink(missing_ok=True)
            elif policy != self.load(token):
                write_file(self._path, msgspec.json.encode(_Kept(_label(token), policy)))
        except OSError as failure:
            log.warning("The group's policy will not last across a restart: %s", failure)


def _label(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()[:8]
