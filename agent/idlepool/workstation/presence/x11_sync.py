"""The few requests of the X Synchronization extension that an idle alarm needs; python-xlib has none of them.

The layouts are those of X11/extensions/syncproto.h.
"""

import struct
from typing import Any

from Xlib.protocol import rq

EXTENSION = "SYNC"
ALARM_EVENT_OFFSET = 1

_ALL_ALARM_FIELDS = 0b111111
_ABSOLUTE = 0
_NEGATIVE_TRANSITION = 1
_DESTROYED = 2
_COUNTER_HEAD = struct.Struct("=I8xH")


def _request(minor_opcode: int, *fields: Any) -> Any:
    return rq.Struct(rq.Card8("opcode"), rq.Opcode(minor_opcode), rq.RequestLength(), *fields)


def _reply(*fields: Any) -> Any:
    return rq.Struct(rq.ReplyCode(), rq.Pad(1), rq.Card16("sequence_number"), rq.ReplyLength(), *fields)


class _Initialize(rq.ReplyRequest):  # type: ignore[misc]
    _request = _request(0, rq.Card8("major_version"), rq.Card8("minor_version"), rq.Pad(2))
    _reply = _reply(rq.Pad(24))


class _ListSystemCounters(rq.ReplyRequest):  # type: ignore[misc]
    _request = _request(1)
    _reply = _reply(rq.Card32("count"), rq.Pad(20), rq.Binary("counters"))


class _CreateAlarm(rq.Request):  # type: ignore[misc]
    _request = _request(
        8,
        rq.Card32("alarm"),
        rq.Set("fields", 4, (_ALL_ALARM_FIELDS,), _ALL_ALARM_FIELDS),
        rq.Card32("counter"),
        rq.Card32("value_type", _ABSOLUTE),
        rq.Int32("value_high", 0),
        rq.Card32("value_low"),
        rq.Card32("test_type", _NEGATIVE_TRANSITION),
        rq.Int32("delta_high", 0),
        rq.Card32("delta_low", 0),
        rq.Card32("send_events", 1),
    )


class _DestroyAlarm(rq.Request):  # type: ignore[misc]
    _request = _request(11, rq.Card32("alarm"))


def find_idle_counter(connection: Any, opcode: int) -> int:
    _Initialize(display=connection, opcode=opcode, major_version=3, minor_version=0)
    answer = _ListSystemCounters(display=connection, opcode=opcode)
    start = 0
    for _ in range(answer.count):
        counter, name_length = _COUNTER_HEAD.unpack_from(answer.counters, start)
        end = start + _COUNTER_HEAD.size + name_length
        if answer.counters[end - name_length : end] == b"IDLETIME":
            return int(counter)
        start = end + -end % 4
    raise LookupError("the X server has no IDLETIME counter")


def create_falling_alarm(connection: Any, opcode: int, counter: int, threshold: int) -> int:
    """An alarm that sends an event each time the counter drops from above `threshold`."""
    alarm = int(connection.allocate_resource_id())
    _CreateAlarm(display=connection, opcode=opcode, alarm=alarm, counter=counter, value_low=threshold)
    return alarm


def destroy_alarm(connection: Any, opcode: int, alarm: int) -> None:
    _DestroyAlarm(display=connection, opcode=opcode, alarm=alarm)
    connection.free_resource_id(alarm)


def is_from_live_alarm(event: Any) -> bool:
    """An alarm also sends an event when it is destroyed, and that one says nothing about input."""
    state = event.data[24]
    return bool(state != _DESTROYED)
