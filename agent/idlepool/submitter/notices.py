"""Showing a notice on the user's desktop. Where there is none, nothing happens."""

import html
import logging
import os
import subprocess
import sys
from collections.abc import Mapping

from idlepool.submitter.watchlist import Notice
from idlepool.text import printable

log = logging.getLogger(__name__)

_LONGEST_TITLE, _LONGEST_TEXT = 120, 400
_PATIENCE_SECONDS = 5

# In both, the words are data that the script reads, and never part of it.
_APPLESCRIPT = ("on run argv", "display notification (item 3 of argv) with title (item 2 of argv)", "end run")
_POWERSHELL = (
    "Add-Type -AssemblyName System.Windows.Forms, System.Drawing;"
    "$icon = New-Object System.Windows.Forms.NotifyIcon;"
    "$icon.Icon = [System.Drawing.SystemIcons]::Information; $icon.Visible = $true;"
    "$icon.ShowBalloonTip(10000, $env:IDLEPOOL_TITLE, $env:IDLEPOOL_TEXT, 'None');"
    "Start-Sleep 10; $icon.Dispose()"
)


def show(notice: Notice) -> None:
    title, text = printable(notice.title)[:_LONGEST_TITLE], printable(notice.text)[:_LONGEST_TEXT]
    log.info("%s. %s", title, text)
    try:
        if sys.platform == "win32":
            program = os.path.expandvars(r"%SystemRoot%\System32\WindowsPowerShell\v1.0\powershell.exe")
            words = {"IDLEPOOL_TITLE": title, "IDLEPOOL_TEXT": text}
            _start([program, "-NoProfile", "-NonInteractive", "-Command", _POWERSHELL], words)
        elif sys.platform == "darwin":
            # The first argument ends the options, should the title begin with a dash.
            script = [word for line in _APPLESCRIPT for word in ("-e", line)]
            _start(["/usr/bin/osascript", *script, "idlepool", title, text], {})
        else:
            _show_by_bus(title, text)
    except Exception as obstacle:  # No fault of a desktop's may hold up results.
        log.info("That could not be shown on a desktop: %r", obstacle)


def _start(command: list[str], variables: Mapping[str, str]) -> None:
    nothing, flags = subprocess.DEVNULL, getattr(subprocess, "CREATE_NO_WINDOW", 0)
    environment = {**os.environ, **variables}
    subprocess.Popen(command, env=environment, stdin=nothing, stdout=nothing, stderr=nothing, creationflags=flags)


def _show_by_bus(title: str, text: str) -> None:
    from jeepney import DBusAddress, new_method_call
    from jeepney.io.blocking import open_dbus_connection
    from jeepney.wrappers import unwrap_msg

    name = "org.freedesktop.Notifications"
    service = DBusAddress("/org/freedesktop/Notifications", name, name)
    bus_address = os.environ.get("DBUS_SESSION_BUS_ADDRESS") or f"unix:path={os.environ['XDG_RUNTIME_DIR']}/bus"
    with open_dbus_connection(bus_address) as bus:

        def call(method: str, signature: str | None = None, *arguments: object) -> object:
            message = new_method_call(service, method, signature, arguments)
            return unwrap_msg(bus.send_and_get_reply(message, timeout=_PATIENCE_SECONDS))[0]

        abilities = call("GetCapabilities")
        if isinstance(abilities, list) and "body-markup" in abilities:
            text = html.escape(text, quote=False)
        call("Notify", "susssasa{sv}i", "idlepool", 0, "idlepool", title, text, [], {}, -1)
