"""The window's place in a Linux desktop's application menu.

https://specifications.freedesktop.org/desktop-entry-spec/latest/
"""

import re
from collections.abc import Sequence
from pathlib import Path

from idlepool.durable import write_file
from idlepool.workstation.control.messages import Mood
from idlepool.workstation.tray.icons import icon_png

_ICON_SIZE = 128
_ENTRY = """\
[Desktop Entry]
Type=Application
Name=idlepool
GenericName=Lend this machine
Comment=See what runs here while you are away, pause it, or change when it may
Exec={command}
Icon={icon}
Terminal=false
Categories=Utility;
Keywords=jobs;pool;pause;batch;
StartupWMClass=Idlepool
"""


def install_desktop_entry(data_folder: Path, command: Sequence[str]) -> None:
    """Writes only what is missing or out of date."""
    # Named by its path, the icon shows without any icon cache being rebuilt.
    entry, icon = _files(data_folder)
    if not icon.exists():
        _put(icon, icon_png(Mood.AVAILABLE, _ICON_SIZE))
    content = _ENTRY.format(command=exec_value(command), icon=_escaped(str(icon))).encode()
    if not entry.exists() or entry.read_bytes() != content:
        _put(entry, content)


def remove_desktop_entry(data_folder: Path) -> None:
    for file in _files(data_folder):
        file.unlink(missing_ok=True)


def exec_value(command: Sequence[str]) -> str:
    return _escaped(" ".join(map(_quoted, command)))


def _files(data_folder: Path) -> tuple[Path, Path]:
    return data_folder / "applications" / "idlepool.desktop", data_folder / "icons" / "idlepool.png"


def _put(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, content, 0o644)


def _quoted(argument: str) -> str:
    if re.fullmatch(r"[\w/.-]+", argument):
        return argument
    return '"' + re.sub(r'["`$\\]', r"\\\g<0>", argument).replace("%", "%%") + '"'


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace("\n", "\\n")
