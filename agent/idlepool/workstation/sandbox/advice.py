"""Tells the owner why the full sandbox failed, and what to do about it."""

from collections.abc import Callable
from pathlib import Path

NO_BUBBLEWRAP = "bubblewrap is not installed"

_APPARMOR_PROFILE = "abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }"
_SWITCHES = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}


def kernel_setting(name: str) -> str | None:
    try:
        return Path("/proc/sys", *name.split(".")).read_text().strip()
    except OSError:
        return None


def how_to_get_full(failure: str, setting: Callable[[str], str | None] = kernel_setting) -> str:
    if failure == NO_BUBBLEWRAP:
        return f"{failure}. For the full sandbox, run `sudo apt install bubblewrap` (or dnf), then restart the agent."
    if "libseccomp" in failure:
        return f"{failure}. For the full sandbox, install libseccomp 2.5 or later (`sudo apt install libseccomp2`)."
    if "Unknown option" in failure:
        return f"bubblewrap is too old ({failure}). For the full sandbox, install version 0.8 or later."
    for name, value in _SWITCHES.items():
        if setting(name) == "0":
            return (
                f"User namespaces are switched off, and bubblewrap needs them ({failure}). "
                f"For the full sandbox, run `sudo sysctl {name}={value}`, then restart the agent."
            )
    if setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        return (
            f"AppArmor keeps bubblewrap from using namespaces ({failure}). For the full sandbox, save "
            f"`{_APPARMOR_PROFILE}` as /etc/apparmor.d/bwrap, run `sudo systemctl reload apparmor`, "
            "then restart the agent."
        )
    return (
        f"bubblewrap did not pass its test ({failure}). The full sandbox needs Linux 5.8 or later, "
        "and unprivileged user namespaces, which most containers forbid."
    )
