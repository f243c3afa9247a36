"""Functions on times. An absolute time is a datetime with a fixed offset, and a relative time is a timedelta."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from idlepool.classad.functions.numbers import as_real
from idlepool.classad.functions.registry import ERROR_FIRST, WrongArgument, built_in, require
from idlepool.classad.scope import Scope
from idlepool.classad.table import Table
from idlepool.classad.values import ERROR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DURATION = (
    r"(?ia)(-)?(?:(\d+)[+d])?"
    r"(?:(?:(\d+)h|(\d+):(?=\d+[:m]))?(?:(\d+)[:m])?)"
    r"(?:(\d+(?:\.\d*)?)s?)?"
)


def _instant(seconds: float, offset: float | None = None) -> datetime:
    moment = _EPOCH + timedelta(seconds=int(seconds))
    return _local(moment) if offset is None else moment.astimezone(timezone(timedelta(seconds=int(offset))))


def _local(moment: datetime) -> datetime:
    try:
        return moment.astimezone()
    except OSError:  # Windows has no local time before 1970
        raise WrongArgument from None


def _fields(span: timedelta) -> tuple[int, int, int, int]:
    minutes, seconds = divmod(abs(int(span.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    return hours // 24, hours % 24, minutes, seconds


def _clock_style(span: timedelta) -> str:
    days, hours, minutes, seconds = _fields(span)
    text = f"{hours:02}:{minutes:02}:{seconds:02}"
    return f"{days}+{text}" if days else text.removeprefix("00:").removeprefix("00:")


def describe_time(value: datetime | timedelta) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds").replace("+00:00", "-00:00")
    return "-" * (value < timedelta(0)) + _clock_style(value)


built_in("time")(lambda scope: scope.run.now())
built_in("currentTime")(lambda scope: _instant(scope.run.now()))
built_in("timeZoneOffset")(lambda scope: _instant(scope.run.now()).utcoffset())


@built_in("dayTime")
def _day_time(scope: Scope) -> timedelta:
    now = _instant(scope.run.now())
    return timedelta(hours=now.hour, minutes=now.minute, seconds=now.second)


@built_in("absTime", ERROR_FIRST)
def _abs_time(scope: Scope, value: Any = None, offset: Any = None) -> Any:
    if type(value) is bool or type(offset) in (bool, str):
        return ERROR
    if type(value) is str:
        moment = datetime.fromisoformat(value.strip()).replace(microsecond=0)
        value = moment if moment.tzinfo else _local(moment)
    if type(value) is datetime and offset is None:
        return value
    return _instant(scope.run.now() if value is None else as_real(value), None if offset is None else as_real(offset))


@built_in("relTime", ERROR_FIRST)
def _rel_time(scope: Scope, value: Any) -> Any:
    if type(value) is not str:
        return ERROR if type(value) is bool else timedelta(seconds=as_real(value))
    match = re.fullmatch(_DURATION, "".join(value.split())) if len(value) < 100 else None
    if not match or not any(match.groups()[1:]):
        return ERROR
    days, hours, clock_hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
    span = timedelta(days=days, hours=hours + clock_hours, minutes=minutes, seconds=seconds)
    return -span if match[1] else span


@built_in("interval")
def _interval(scope: Scope, seconds: Any) -> Any:
    whole = int(as_real(seconds))
    return "-" * (whole < 0) + (_clock_style(timedelta(seconds=whole)).lstrip("0") or "0")


def _as_instant(value: Any) -> datetime:
    if type(value) is datetime:
        return value
    if type(value) not in (int, float):
        raise WrongArgument
    return _instant(value)


@built_in("formatTime")
def _format_time(scope: Scope, value: Any = None, pattern: Any = "%c") -> str:
    require(str, pattern)
    moment = _as_instant(scope.run.now() if value is None else value)
    scope.run.spend(8 * pattern.count("%"))

    def expand(field: re.Match[str]) -> str:
        if field[0] == "%s":
            return str(int(moment.timestamp()))
        return moment.strftime(field[0]) if field[0] in ("%z", "%Z") else time.strftime(field[0], moment.timetuple())

    # Field by field, and with widths of two digits at most, so that the C library is never asked for a huge string.
    return re.sub(r"%[-_^#0]?[0-9]{0,2}[EO]?[A-Za-z%]", expand, pattern)


@built_in("splitTime", ERROR_FIRST)
def _split_time(scope: Scope, value: Any) -> Scope:
    fields: dict[str, Any]
    if type(value) is timedelta:
        sign = -1 if value < timedelta(0) else 1
        days, hours, minutes, _ = (sign * field for field in _fields(value))
        seconds = sign * (abs(value.total_seconds()) % 60)
        fields = {"Type": "RelativeTime", "Days": days, "Hours": hours, "Minutes": minutes, "Seconds": seconds}
    else:
        moment = _as_instant(value)
        offset = int((moment.utcoffset() or timedelta()).total_seconds())
        fields = {"Type": "AbsoluteTime", "Year": moment.year, "Month": moment.month, "Day": moment.day}
        fields |= {"Hours": moment.hour, "Minutes": moment.minute, "Seconds": moment.second, "Offset": offset}
    table = Table()
    for name, field in fields.items():
        table._define(name, field)
    return Scope(table, None, None, scope.run)


def _getter(name: str, of_instant: Callable[[datetime], int] | None, span_field: int | None = None) -> None:
    @built_in(name)
    def get(scope: Scope, value: Any) -> Any:
        if type(value) is datetime and of_instant:
            return of_instant(value)
        if type(value) is timedelta and span_field is not None:
            return _fields(value)[span_field] * (-1 if value < timedelta(0) else 1)
        return ERROR


_getter("getYear", lambda moment: moment.year)
_getter("getMonth", lambda moment: moment.month)
_getter("getDayOfYear", lambda moment: moment.timetuple().tm_yday - 1)
_getter("getDayOfMonth", lambda moment: moment.day)
_getter("getDayOfWeek", lambda moment: moment.isoweekday() % 7)
_getter("getDays", None, 0)
_getter("getHours", lambda moment: moment.hour, 1)
_getter("getMinutes", lambda moment: moment.minute, 2)
_getter("getSeconds", lambda moment: moment.second, 3)
