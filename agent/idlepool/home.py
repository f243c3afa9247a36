"""Where one account keeps its idlepool configuration and state on one machine."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from idlepool.accounts import is_ours

ROOT_VARIABLE = "IDLEPOOL_ROOT"


def machine_root() -> Path:
    """Where /etc, /var, /run, /sys and /proc are looked for. Tests move it, to have a machine of their own."""
    top = os.environ.get("SYSTEMDRIVE", "C:") + "\\" if sys.platform == "win32" else "/"
    return Path(os.environ.get(ROOT_VARIABLE) or top).absolute()


def system_is_installed() -> bool:
    return os.path.isdir(Home.system().state) and not os.path.exists(Home.system().uninstalled_mark)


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
        if sys.platform == "win32":
            usual = None if os.environ.get(ROOT_VARIABLE) else os.environ.get("PROGRAMDATA")
            folder = Path(usual or root / "ProgramData") / "idlepool"
            return cls(folder, folder / "state", public=folder / "run")
        if sys.platform == "darwin":
            # Only root can make a folder in /var/run, which is emptied at each start. Jobs dislike spaces in paths.
            folder = root / "Library/Application Support/idlepool"
            return cls(folder, root / "private/var/db/idlepool", public=folder / "run")
        return cls(root / "etc/idlepool", root / "var/lib/idlepool", public=root / "run/idlepool")

    @classmethod
    def current(cls) -> "Home":
        if folder := os.environ.get("IDLEPOOL_HOME"):
            return cls.at(Path(folder))
        with suppress(OSError):
            if is_ours(cls.system().state):
                return cls.system()
        import platformdirs

        folders = platformdirs.PlatformDirs("idlepool", appauthor=False)
        return cls(folders.user_config_path, folders.user_state_path)

    @property
    def policy_file(self) -> Path:
        return self.config / "policy.conf"

    @property
    def uninstalled_mark(self) -> Path:
        """An uninstall keeps the state, for the next install, and leaves this to say that it is not in use."""
        return self.config / "uninstalled"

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
    def ledger_file(self) -> Path:
        return self.shadow_folder / "ledger.sqlite"

    @property
    def cache_folder(self) -> Path:
        return self.state / "cache"

    @property
    def scratch_folder(self) -> Path:
        return self.state / "scratch"

    @property
    def control_socket(self) -> Path:
        """On Windows no such file exists: a pipe is named after it."""
        return (self.public or self.agent_folder) / "control.sock"
