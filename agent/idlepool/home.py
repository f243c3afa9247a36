"""Where one account keeps its idlepool configuration and state on one machine."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True)
class Home:
    config: Path
    state: Path

    @classmethod
    def at(cls, folder: Path) -> "Home":
        return cls(folder.absolute(), folder.absolute())

    @classmethod
    def current(cls) -> "Home":
        if folder := os.environ.get("IDLEPOOL_HOME"):
            return cls.at(Path(folder))
        return cls(platformdirs.user_config_path("idlepool"), platformdirs.user_state_path("idlepool"))

    @property
    def policy_file(self) -> Path:
        return self.config / "policy.conf"

    @property
    def credentials_file(self) -> Path:
        return self.state / "credentials.json"

    @property
    def manager_folder(self) -> Path:
        return self.state / "manager"

    @property
    def agent_folder(self) -> Path:
        return self.state / "agent"

    @property
    def shadow_folder(self) -> Path:
        return self.state / "shadow"

    @property
    def scratch_folder(self) -> Path:
        return self.state / "scratch"

    @property
    def control_socket(self) -> Path:
        return self.agent_folder / "control.sock"
