"""Where one account keeps its idlepool configuration and state on one machine."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs


def machine_root() -> Path:
    """Where /etc, /var and /run are looked for. Tests move it, to have a machine of their own."""
    return Path(os.environ.get("IDLEPOOL_ROOT") or "/").absolute()


def system_is_installed() -> bool:
    return os.path.isdir(Home.system().state)


@dataclass(frozen=True)
class Home:
    config: Path
    state: Path
    apart: bool = False
    """One of several that share a host on purpose, and so blind to its other logins and agents."""
    public: Path | None = None
    """Only the system's home has this folder, which every account can reach."""

    @classmethod
    def at(cls, folder: Path) -> "Home":
        return cls(folder.absolute(), folder.absolute(), apart=True)

    @classmethod
    def system(cls) -> "Home":
        root = machine_root()
        return cls(root / "etc/idlepool", root / "var/lib/idlepool", public=root / "run/idlepool")

    @classmethod
    def current(cls) -> "Home":
        if folder := os.environ.get("IDLEPOOL_HOME"):
            return cls.at(Path(folder))
        with suppress(OSError):
            if cls.system().state.stat().st_uid == os.geteuid():
                return cls.system()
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
        return (self.public or self.agent_folder) / "control.sock"
