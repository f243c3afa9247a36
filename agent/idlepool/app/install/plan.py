"""What is to be installed. Each system's module has `install(plan)` and `uninstall(role, scope, purge)`.

Both are safe to repeat, ask nothing, and return the sentences that the person should be told.
"""

from dataclasses import dataclass
from typing import Literal

Role = Literal["agent", "manager"]
Scope = Literal["user", "system"]


@dataclass(frozen=True)
class Plan:
    role: Role
    scope: Scope
    invite: str | None
    preset: str | None
    start_now: bool
    """False for an image that will be cloned: nothing starts, and the invite waits for each clone's first boot."""
    program: list[str]
    """The command that runs idlepool, by absolute path."""

    @property
    def command(self) -> list[str]:
        """What the service, or the login, runs."""
        return [*self.program, self.role, *(["--system"] if (self.role, self.scope) == ("agent", "system") else [])]
