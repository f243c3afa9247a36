"""Days and times as people type them, such as `Mon-Fri 8:00-18:00, Sat 9am-1pm`, as a ClassAd expression."""

import re
from collections.abc import Iterator

from idlepool.errors import UserError
from idlepool.text import excerpt

_DAY_MINUTES = 1440
_MAX_CHARACTERS = 1000
_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_GROUPS = {"weekday": range(1, 6), "weekend": (6, 0), "daily": range(7), "everyday": range(7)}
_TO = r"\s*(?:[-\u2010-\u2015\u2212]|to\b|through\b|until\b)\s*"
_TIME = r"(?:noon|midnight|[0-9]{1,2}(?:[:.h]?[0-9]{2})?(?:\s*[ap]\.?m\b\.?)?)"
_TOKEN = re.compile(
    rf"(?P<gap>[\s,;:&]+|(?:and|from|on)\b)|(?P<begin>{_TIME}){_TO}(?P<end>{_TIME})(?![0-9])|(?P<whole>all day)"
    rf"|(?P<first>[a-z]+)\.?(?:{_TO}(?P<last>[a-z]+)\.?)?"
)
_EXAMPLE = "Write days and times, such as `Mon-Fri 08:00-18:00, Sat 9am-1pm`."

_Span = tuple[int, int]


def hours_expression(text: str) -> str:
    """True during the hours. Days without times are whole days, and times without days are every day's."""
    if len(text) > _MAX_CHARACTERS:
        raise UserError(f"it is longer than {_MAX_CHARACTERS:,} characters")
    by_times: dict[_Span, set[int]] = {}
    for days, spans in _groups(text.strip('"').lower().replace("every day", "daily")):
        for day in days or range(7):
            for begin, end in spans or [(0, _DAY_MINUTES)]:
                if end <= begin:  # Over midnight: the rest belongs to the next day.
                    by_times.setdefault((0, end), set()).add((day + 1) % 7)
                by_times.setdefault((begin, end if end > begin else _DAY_MINUTES), set()).add(day)
    ranges = (
        f"(member(ClockDay, {{{', '.join(map(str, sorted(days)))}}}) && ClockMin >= {begin} && ClockMin < {end})"
        for (begin, end), days in sorted(by_times.items())
        if begin < end
    )
    return " || ".join(ranges) or "false"


def _groups(text: str) -> Iterator[tuple[list[int], list[_Span]]]:
    """Days with the times that follow them, or, if the text begins with times, that come before them."""
    days: list[int] = []
    spans: list[_Span] = []
    times_lead: bool | None = None
    position = 0
    while position < len(text):
        if (token := _TOKEN.match(text, position)) is None:
            raise UserError(f"cannot understand {excerpt(text[position:])}", fix=_EXAMPLE)
        position = token.end()
        if token["gap"]:
            continue
        is_times = not token["first"]
        times_lead = is_times if times_lead is None else times_lead
        if days and spans and is_times == times_lead:
            yield days, spans
            days, spans = [], []
        if is_times:
            spans.append((0, _DAY_MINUTES) if token["whole"] else _span(token["begin"], token["end"]))
        else:
            days += _days(token["first"], token["last"])
    if days or spans:
        yield days, spans


def _days(first: str, last: str | None) -> list[int]:
    if last is None and (group := _GROUPS.get(first.removesuffix("s"))):
        return list(group)
    begin = _day(first)
    return [(begin + step) % 7 for step in range((_day(last or first) - begin) % 7 + 1)]


def _day(word: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(word) >= 2 and f"{name}s".startswith(word):
            return number
    raise UserError(f"{excerpt(word)} is not a day", fix=_EXAMPLE)


def _span(first: str, last: str) -> _Span:
    begin, end = _minutes(first), _minutes(last)
    shown = excerpt(f"{first}-{last}")
    # `9-5` is a working day to most people, and `1-5pm` an afternoon. By the clock they are 20 and 16 hours.
    open_begin, open_end = (re.fullmatch(r"(?:[1-9]|1[0-2])(?:[:.h][0-9]{2})?", each) for each in (first, last))
    if (open_end and end <= begin < 13 * 60) or (open_begin and "p" in last and begin + 720 < end):
        raise UserError(
            f"{shown} can be read in two ways", fix="Write am and pm, or 24-hour times such as 09:00-17:00."
        )
    if begin == end and begin:
        raise UserError(f"{shown} ends when it begins", fix="For a whole day, name the day alone.")
    return begin % _DAY_MINUTES, end


def _minutes(text: str) -> int:
    if (parts := re.match(r"([0-9]{1,2}?)(?:[:.h]?([0-9]{2}))?(?![0-9])\s*([ap])?", text)) is None:
        return 720 if text == "noon" else 0
    hour, minute, half = int(parts[1]), int(parts[2] or 0), parts[3]
    if minute > 59 or hour * 60 + minute > _DAY_MINUTES or (half and not 1 <= hour <= 12):
        raise UserError(f"{excerpt(text)} is not a time of day", fix=_EXAMPLE)
    return (hour % 12 + 12 * (half == "p") if half else hour) * 60 + minute
