"""The few requests of the X Synchronization extension that an idle alarm needs; python-xlib has none of them.

The layouts are those of X11/extensions/syncproto.h.
"""

import struct
from typing import Any

from Xlib.protocol import rq

EXTENSION = "SYNC"
ALARM_EVENT_OFFSET = 1

_CREATE_ALARM = 8
_DESTROY_ALARM = 11
_ALL_ALARM_FIELDS = 0b111111
_ABSOLUTE = 0
_NEGATIVE_TRANSITION = 1
_ALARM_STATE_BYTE = 28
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


def create_falling_alarm(opcode: int, alarm: int, counter: int, threshold: int) -> bytes:
    """The request for an alarm that sends an event each time the counter drops from above `threshold`."""
    value, delta, send_events = (0, threshold), (0, 0), 1
    fields = (alarm, _ALL_ALARM_FIELDS, counter, _ABSOLUTE, *value, _NEGATIVE_TRANSITION, *delta, send_events)
    return _packed(opcode, _CREATE_ALARM, *fields)


def destroy_alarm(opcode: int, alarm: int) -> bytes:
    return _packed(opcode, _DESTROY_ALARM, alarm)


def is_from_live_alarm(event: bytes) -> bool:
    """An alarm also sends an event when it is destroyed, and that one says nothing about input."""
    return event[_ALARM_STATE_BYTE] != _DESTROYED


def _packed(opcode: int, minor_opcode: int, *words: int) -> bytes:
    return struct.pack(f"=BBH{len(words)}I", opcode, minor_opcode, 1 + len(words), *words)
