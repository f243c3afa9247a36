"""The tray icon: a thin client of the agent's control socket."""

from idlepool.workstation.tray.loop import run_tray

__all__ = ["run_tray"]
