"""Which names each system can store. A name has `/` between its parts.

https://learn.microsoft.com/windows/win32/fileio/naming-a-file
"""

import re
import unicodedata
from collections.abc import Iterable

from idlepool.formats.systems import LINUX, MACOS, WINDOWS, in_words
from idlepool.text import excerpt

LONGEST_WINDOWS_PATH = 259
LONGEST_WINDOWS_INPUT = 160
"""Leaves room for the path of the scratch folder: most programs cannot open a longer path."""
_LONGEST_PART = 255
_FORBIDDEN = re.compile(r'[\x00-\x1f\\:*?<>|"]')
_DEVICE = re.compile(r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9\xb9\xb2\xb3]) *(\..*)?", re.IGNORECASE)


def folded(name: str, system: str) -> str:
    """Two names that fold alike are one file on the system's usual disks."""
    if system == MACOS:
        return unicodedata.normalize("NFD", name).casefold()
    if system == WINDOWS:
        return "".join([upper if len(upper := each.upper()) == 1 else each for each in name])
    return name


def unstorable(names: Iterable[str], system: str, longest_on_windows: int | None = None) -> str:
    """Why `system` cannot keep all of `names` in one folder under those very names. Empty if it can."""
    spellings: dict[str, str] = {}
    for name in names:
        if system == WINDOWS and longest_on_windows and _length(name, system) > longest_on_windows:
            return f"Windows cannot use {excerpt(name)}: the path is longer than {longest_on_windows} characters"
        path = name
        while path:
            folder, _, part = path.rpartition("/")
            if flaw := _flaw(part, system):
                return f"{in_words(system)} cannot store {excerpt(name)}: {flaw}"
            key = folded(path, system)
            if spellings.get(key) == path:
                break
            if (other := spellings.setdefault(key, path)) != path:
                return f"{in_words(system)} takes {excerpt(other)} and {excerpt(path)} for the same name"
            path = folder
    return ""


def _flaw(part: str, system: str) -> str:
    if _length(part, system) > _LONGEST_PART:
        return f"the name is too long, at over {_LONGEST_PART} {'bytes' if system == LINUX else 'characters'}"
    if system != WINDOWS:
        return ""
    if forbidden := _FORBIDDEN.search(part):
        return f"a name may not hold {excerpt(forbidden[0])}"
    if part.endswith((".", " ")):
        return "a name may not end in a dot or a space"
    if device := _DEVICE.fullmatch(part):
        return f"{device[1].upper()} is the name of a device"
    return ""


def _length(text: str, system: str) -> int:
    if system == LINUX:
        return len(text.encode(errors="replace"))
    return len(text.encode("utf-16-le", errors="replace")) // 2
