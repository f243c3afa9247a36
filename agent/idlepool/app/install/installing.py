"""What installing and uninstalling share on every system. Each returns notes for the person who asked."""

import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from idlepool.app.install.plan import Plan
from idlepool.home import Home


def install(plan: Plan) -> list[str]:
    _remove_mark(plan.role, plan.scope)
    return _this_system().install(plan) or []


def uninstall(role: str, scope: str, purge: bool) -> list[str]:
    _remove_mark(role, scope)
    notes = _this_system().uninstall(role, scope, purge) or []
    if (role, scope) == ("agent", "system") and Home.system().state.exists() and Home.system().config.exists():
        Home.system().uninstalled_mark.touch()
    return notes


def _remove_mark(role: str, scope: str) -> None:
    if (role, scope) == ("agent", "system"):
        with suppress(OSError):  # What follows says who may do this.
            Home.system().uninstalled_mark.unlink()


def _this_system() -> ModuleType:
    name = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")
    return import_module(f"idlepool.app.install.{name}")
