"""The way in to a manager. Agents only dial out, and need none."""

import subprocess
import sys
from pathlib import Path

assert sys.platform == "win32"

import win32api


def open_for(service: str) -> bool:
    """Whatever port it listens on. The rule names the service, since a virtual environment's program is a stand-in."""
    close_for(service)
    return _netsh("add", service, "dir=in", "action=allow", "protocol=tcp", f"service={service}")


def close_for(service: str) -> None:
    _netsh("delete", service)


def _netsh(verb: str, rule: str, *details: str) -> bool:
    netsh = Path(win32api.GetSystemDirectory(), "netsh.exe")
    command = [str(netsh), "advfirewall", "firewall", verb, "rule", f"name={rule}", *details]
    return subprocess.run(command, input=b"", capture_output=True).returncode == 0
