"""The owner's window: a process of its own, and like the tray a thin client of the control socket."""
