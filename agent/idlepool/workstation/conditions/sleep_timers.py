"""How long each desktop, and logind, lets this machine idle on mains before putting it to sleep."""

import configparser
import os
import subprocess
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
from jeepney import Properties

from idlepool.workstation.conditions.bus import ANSWER_SECONDS, BUS_FAILURES, LOGIND, Bus

_GNOME_POWER = "org.gnome.settings-daemon.plugins.power"
_XFCE_NEVER_MINUTES = 14
_PLASMA_DEFAULT_SECONDS = 900
_SHUTDOWNS = ("poweroff", "halt", "reboot", "soft-reboot", "kexec")


class SleepTimer(NamedTuple):
    keeper: str
    seconds: float
    where: str
    """Where to change it."""
    heeds_keep_awake: bool = True


def sleep_timers() -> list[SleepTimer]:
    desktops = os.environ.get("XDG_CURRENT_DESKTOP", "").upper().split(":")
    readers = [reader for name, reader in (("GNOME", _gnome), ("KDE", _kde), ("XFCE", _xfce)) if name in desktops]
    return [timer for reader in (*readers, _logind) for timer in reader() if timer.seconds > 0]


def _gnome() -> Iterator[SleepTimer]:
    action = _output_of("gsettings", "get", _GNOME_POWER, "sleep-inactive-ac-type").strip("'")
    seconds = _output_of("gsettings", "get", _GNOME_POWER, "sleep-inactive-ac-timeout")
    if action in ("suspend", "hibernate", "shutdown") and seconds.isdecimal():
        yield SleepTimer("GNOME", int(seconds), "Settings > Power", heeds_keep_awake=action != "shutdown")


def _kde() -> Iterator[SleepTimer]:
    where = "System Settings > Power Management"
    plasma_6 = _kde_group("powerdevilrc", "AC][SuspendAndShutdown")
    if os.environ.get("KDE_SESSION_VERSION") == "5":
        plasma_5 = _kde_group("powermanagementprofilesrc", "AC][SuspendSession")
        if plasma_5.get("suspendtype", "0") != "0":
            yield SleepTimer("KDE", int(plasma_5.get("idletime", 0)) / 1000, where)
    elif plasma_6.get("autosuspendaction") != "0":  # The file holds only what differs from the defaults.
        yield SleepTimer("KDE", int(plasma_6.get("autosuspendidletimeoutsec", _PLASMA_DEFAULT_SECONDS)), where)


def _kde_group(name: str, group: str) -> dict[str, str]:
    folders = [*reversed(platformdirs.site_config_dir(multipath=True).split(":")), platformdirs.user_config_dir()]
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    parser.read([Path(folder, name) for folder in folders], encoding="utf-8")
    return dict(parser[group]) if group in parser else {}


def _xfce() -> Iterator[SleepTimer]:
    minutes = _output_of("xfconf-query", "-c", "xfce4-power-manager", "-p", "/xfce4-power-manager/inactivity-on-ac")
    if minutes.isdecimal() and int(minutes) != _XFCE_NEVER_MINUTES:
        yield SleepTimer("Xfce", int(minutes) * 60, "Settings > Power Manager > System", heeds_keep_awake=False)


def _logind() -> Iterator[SleepTimer]:
    with suppress(*BUS_FAILURES), closing(Bus("SYSTEM")) as bus:
        ((_, action),) = bus.ask(Properties(LOGIND).get("IdleAction"))
        ((_, microseconds),) = bus.ask(Properties(LOGIND).get("IdleActionUSec"))
        if action not in ("ignore", "lock"):
            where = "IdleAction and IdleActionSec in /etc/systemd/logind.conf"
            yield SleepTimer("logind", microseconds / 1e6, where, heeds_keep_awake=action not in _SHUTDOWNS)


def _output_of(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=ANSWER_SECONDS).stdout.strip()
    except FileNotFoundError:
        return ""
