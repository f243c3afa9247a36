"""A script's own list of what it needs: https://packaging.python.org/specifications/inline-script-metadata/"""

import re
import tomllib
from itertools import takewhile
from pathlib import Path
from typing import Any

from idlepool.formats.macros.lines import Line, Place, split_lines
from idlepool.formats.software import Wants, Warn
from idlepool.formats.software_requirements import RequirementsReader, python_specifier
from idlepool.text import excerpt

_OPENING, _CLOSING = "# /// script", "# ///"
_KEYS = ("dependencies", "requires-python", "tool")


def read_inline(text: str, path: Path, warn: Warn) -> Wants | None:
    """None for a script with no metadata."""
    # Spaces at a line's end cannot be seen, so they must not decide whether a script has its packages.
    lines = [Line(line.text.rstrip(), line.place) for line in split_lines(text, str(path))]
    openings = [at for at, line in enumerate(lines) if line.text == _OPENING]
    blocks = [block for at in openings[:10] if (block := _block(lines[at:], warn))]
    if len(blocks) > 1:
        raise blocks[1][0].place.error(f"this is a second `{_OPENING}` block", "Join the two.")
    return _wants(blocks[0], path, warn) if blocks else None


def _block(lines: list[Line], warn: Warn) -> list[Line]:
    """From its opening line up to the last closing line among the comments that follow."""
    comments = list(takewhile(lambda line: line.text == "#" or line.text.startswith("# "), lines))
    closings = [at for at, line in enumerate(comments) if line.text == _CLOSING]
    if not closings:
        fix = f"Begin each of its lines with `#` and a space, and end it with `{_CLOSING}`."
        warn(str(lines[0].place.error("this block is not closed, so it has no effect", fix)))
    return comments[: max(closings, default=0)]


def _wants(block: list[Line], path: Path, warn: Warn) -> Wants:
    def place_of(word: str) -> Place:
        return next((line.place for line in block[1:] if word in line.text), block[0].place)

    table = _table(block)
    for key in table.keys() - set(_KEYS):
        fix = "Write `dependencies` or `requires-python`."
        raise place_of(key).error(f"{excerpt(key)} is not a field of a script's metadata", fix)
    packages, python = table.get("dependencies", []), table.get("requires-python", "")
    if not isinstance(packages, list) or not all(isinstance(each, str) for each in packages):
        raise place_of("dependencies").error("`dependencies` is not a list of strings", 'Write it as ["numpy"].')
    if not isinstance(python, str):
        raise place_of("requires-python").error("`requires-python` is not a string", 'Write it as ">=3.11".')
    reader = RequirementsReader(warn)
    for package in packages:
        reader.read_line(Line(package, place_of(package)), path.parent)
    tools = table.get("tool")
    if isinstance(tools, dict) and isinstance(uv := tools.get("uv"), dict) and uv:
        fix = "For another index, name it in a requirements.txt."
        warn(str(place_of("tool.uv").error("`tool.uv` has no effect: packages come from your usual index", fix)))
    return reader.wants(str(path)) | Wants(python=python_specifier(python, place_of("requires-python")))


def _table(block: list[Line]) -> dict[str, Any]:
    try:
        return tomllib.loads("\n".join(line.text[2:] for line in block[1:]))
    except (ValueError, RecursionError) as failure:  # A number of thousands of digits gives a bare ValueError.
        cause, _, where = str(failure).partition(" (at ")
        if not isinstance(failure, tomllib.TOMLDecodeError):
            cause = "it is nested too deeply, or has a number that is too long"
        line = block[int(found[1])] if (found := re.match(r"line (\d+)", where)) else block[-1]
        fix = 'Write it as dependencies = ["numpy", "scipy"], with straight quotes.'
        raise line.place.error(f"the script's metadata is not TOML ({cause})", fix) from None
