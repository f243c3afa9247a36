"""Whether this Linux desktop has somewhere to show the tray icon."""

import os
import sys
from contextlib import closing

assert sys.platform == "linux"

from jeepney import message_bus

from idlepool.workstation.conditions.bus import BUS_FAILURES, Bus
from idlepool.workstation.findings import Finding, Verdict


def examine_tray_host() -> list[Finding]:
    try:
        with closing(Bus("SESSION")) as bus:
            (has_host,) = bus.ask(message_bus.NameHasOwner("org.kde.StatusNotifierWatcher"))
    except BUS_FAILURES:
        has_host = False
    if has_host:
        return [Finding("Tray", Verdict.HOLDS, "This desktop has a tray for the icon.")]
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return [Finding("Tray", Verdict.ABSENT, "There is no desktop here to show an icon on.")]
    fix = "Use `idlepool window`, or add a status tray to the panel (on GNOME, the AppIndicator extension)."
    return [Finding("Tray", Verdict.WEAK, "This desktop has no tray, so the icon is not shown.", fix)]
