"""Words and amounts, for people."""

import re
from collections.abc import Iterable

from idlepool.errors import UserError

_UNIT_SECONDS = {
    spelling: seconds
    for spellings, seconds in (
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 604800),
    )
    for spelling in spellings.split()
}
_AMOUNT = r"([0-9]+(?:\.[0-9]+)?)\s*([a-z]+)\s*"
_LONGEST_SECONDS = 3650 * 86400


def printable(text: str) -> str:
    """Someone else's text, unable to move the cursor or start a line of its own."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def excerpt(text: str) -> str:
    """The user's text, short enough to quote in a one-line message."""
    shown = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text[:60])
    return f"`{shown}...`" if len(text) > 60 else f"`{shown}`"


def count_of(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def rough_size(size: int) -> str:
    for shift, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >> shift:
            return f"{size / (1 << shift):,.1f}".removesuffix(".0") + f" {unit}"
    return f"{size} B"


def parse_duration(text: str) -> float:
    spelled = text.strip().lower()
    # Searching text that does not match as a whole would take quadratic time.
    amounts = re.findall(_AMOUNT, spelled) if re.fullmatch(f"(?:{_AMOUNT})+", spelled) else []
    if not amounts or any(unit not in _UNIT_SECONDS for _, unit in amounts):
        raise UserError(f"{text!r} is not a duration", fix="Give a number with its unit, such as 90s, 30m, 2h or 1d.")
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in amounts)
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise UserError(f"{text!r} is out of range", fix="Give more than no time, and at most ten years.")
    return seconds


def rough_duration(seconds: float) -> str:
    """Rounded up, as a countdown is."""
    if seconds <= 55:
        return f"{max(-(-int(seconds) // 5) * 5, 5)} s"
    minutes = -(-int(seconds) // 60)
    if minutes < 120:
        return f"{minutes} min"
    return f"{-(-minutes // 60)} h" if minutes < 2880 else f"{-(-minutes // 1440)} days"


def closest(name: str, candidates: Iterable[str], likeness: float) -> str | None:
    from difflib import get_close_matches

    spellings = {candidate.lower(): candidate for candidate in candidates}
    return next((spellings[match] for match in get_close_matches(name.lower()[:100], spellings, 1, likeness)), None)
