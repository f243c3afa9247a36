"""The lists of files in a job ad: `TransferInput`, `TransferOutput` and `TransferOutputRemaps`."""

import os
import re

NO_FILE = "/dev/null"
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_REMAP = re.compile(r"(?:\\[;=]|[^;])++")
_BARE_EQUALS = re.compile(r"(?<!\\)=")
_ESCAPE = re.compile(r"\\([;=])")


def with_slashes(name: str) -> str:
    """A name as this system writes it, with the `/` that every system reads."""
    return name.replace(os.sep, "/")


def is_no_file(name: str) -> bool:
    return name in (NO_FILE, "NUL") or (os.name == "nt" and name.upper() in ("NUL", "NUL:"))


def is_url(name: str) -> bool:
    return "://" in name and _URL.match(name) is not None


def split_file_list(text: str) -> list[str]:
    """The names between the commas. A trailing slash stays: it means a folder's contents rather than the folder."""
    return [name for part in text.split(",") if (name := part.strip())]


def parse_remaps(text: str) -> dict[str, str]:
    """Read `name = new name; ...`, where a backslash makes `;` or `=` part of a name. Raises ValueError."""
    remaps: dict[str, str] = {}
    for remap in filter(str.strip, _REMAP.findall(text)):
        sides = [_ESCAPE.sub(r"\1", side).strip() for side in _BARE_EQUALS.split(remap, maxsplit=1)]
        if len(sides) < 2 or not all(sides):
            raise ValueError(f"`{remap.strip()}` is not of the form name = new name")
        if remaps.setdefault(sides[0], sides[1]) != sides[1]:
            raise ValueError(f"`{sides[0]}` is given two new names")
    return remaps
