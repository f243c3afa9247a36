"""What is asked of logind and the desktop to hold sleep back. Each lock ends with the process that holds it.

https://systemd.io/INHIBITOR_LOCKS/
"""

from typing import NamedTuple

from jeepney import DBusAddress, Message, new_method_call

from idlepool.workstation.conditions.bus import inhibit_call

_WHY_AWAKE = "Working for the pool while you are away"
_GNOME = DBusAddress("/org/gnome/SessionManager", "org.gnome.SessionManager", "org.gnome.SessionManager")
_GNOME_SUSPEND = 4
_KDE = DBusAddress(
    "/org/kde/Solid/PowerManagement/PolicyAgent",
    "org.kde.Solid.PowerManagement",
    "org.kde.Solid.PowerManagement.PolicyAgent",
)
_KDE_INTERRUPT_SESSION = 1


class LockKind(NamedTuple):
    what: str
    why: str
    modes: tuple[str, ...]
    """To try in turn."""

    def calls(self) -> list[Message]:
        return [inhibit_call(self.what, self.why, mode) for mode in self.modes]


DELAY = LockKind("sleep:shutdown", "Sending guest jobs away first", ("delay",))
# Not "idle", which KDE takes to mean the display and the lock screen too. Since systemd 257 "block" binds even the
# account that holds it; "block-weak", which earlier releases refuse, is what "block" used to be.
AWAKE = LockKind("sleep", _WHY_AWAKE, ("block-weak", "block"))


def desktop_awake_calls() -> dict[str, Message]:
    """A desktop's timer asks for sleep as the owner, whom logind lets pass, so the desktop must be told as well.

    Not org.freedesktop.PowerManagement.Inhibit: on Xfce that keeps the screen lit and unlocked.
    """
    return {
        "GNOME": new_method_call(_GNOME, "Inhibit", "susu", ("idlepool", 0, _WHY_AWAKE, _GNOME_SUSPEND)),
        "KDE": new_method_call(_KDE, "AddInhibition", "uss", (_KDE_INTERRUPT_SESSION, "idlepool", _WHY_AWAKE)),
    }
