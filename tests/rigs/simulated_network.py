"""The two ways to a simulated manager: an agent's connection, and a submitter's calls."""

from collections import deque
from http import HTTPStatus

import msgspec

from idlepool.protocol import channel
from idlepool.protocol.api import Refusal
from idlepool.protocol.https import Refused, Unreachable
from idlepool.protocol.pool_client import PoolClient
from rigs.simulated_host import Flag

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 10
_from_agent = msgspec.json.Decoder(channel.FromAgent).decode
_from_manager = msgspec.json.Decoder(channel.FromManager).decode


def _latency(world):
    return world.span(6 if world.mishap("late messages", "late message", 0.08) else 0.05)


class Connection:
    """Like TCP: in order or not at all, stalled by a partition, and each end learns of a break in its own time."""

    def __init__(self, world, workstation, manager):
        self._world, self.workstation, self._manager = world, workstation, manager
        self._to_manager, self._to_agent = deque(), deque()
        self._is_open = True

    def send_to_manager(self, message):
        self._send(self._to_manager, self._manager, _from_agent(msgspec.json.encode(message)))

    def put_nowait(self, message):
        """It is the hub's outbox for this agent, in which None hangs up."""
        self._manager.note_sent(self, message)
        self._send(self._to_agent, self.workstation, message and _from_manager(msgspec.json.encode(message)))

    def sever(self):
        if self._is_open:
            self._is_open = False
            if self._to_manager or self._to_agent:
                self._world.count("messages lost in flight")
            for end in (self.workstation, self._manager):
                end.host.later(self._world.span(0.1, 0.1, 15), end.notice_break, self)

    def _send(self, pipe, receiver, message):
        if self._is_open:
            pipe.append(message)
            self._world.at(self._world.now + _latency(self._world), self._deliver, pipe, receiver)

    def _deliver(self, pipe, receiver):
        if not self._is_open:
            return
        stalled_until = max(self.workstation.host.cut_off_until, receiver.host.asleep_until)
        if stalled_until > self._world.now:
            self._world.at(stalled_until, self._deliver, pipe, receiver)
        elif pipe[0] is None or self._world.mishap("broken connections", "connection broken", 0.04):
            self.sever()
        else:
            receiver.receive(self, pipe.popleft())


class Client(PoolClient):
    """A call that is given up on may yet arrive, even after the call that repeats it."""

    def __init__(self, world, manager, member):
        self._world, self._manager, self._member = world, manager, member
        self.is_admin = False

    def close(self):
        pass

    def call(self, route, body, answer):
        world, host = self._world, self._world.process.host
        self._connect()
        replies, has_ended = [], Flag(world)

        def arrive(reply):
            if not host.is_cut_off:
                replies.append(reply)
                has_ended.set()

        def respond(status, content):
            is_lost = world.mishap("broken connections", "answer lost", 0.06)
            host.later(_latency(world), arrive, (None if is_lost else status, content))

        delay, patience = _latency(world), _ANSWER_SECONDS + getattr(body, "seconds", 0)
        if world.mishap("late messages", "request overtaken by its repeat", 0.05):
            delay, patience = world.span(3, 10), 0
        if world.mishap("broken connections", "request lost", 0.06):
            respond(None, b"")
        else:
            self._manager.take_call(self._member, route, msgspec.json.encode(body), respond, after=delay)
        has_ended.wait(patience)
        status, content = replies[0] if replies else (None, b"")
        if status is None or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise Unreachable(f"the manager answered {status}")
        if status != HTTPStatus.OK:
            raise Refused(status, Refusal(content.decode()))
        return msgspec.json.decode(content, type=answer)

    def download(self, entry, into):
        self._connect()
        self._world.process.pause(_latency(self._world))
        if self._world.mishap("broken connections", "download cut short", 0.05):
            raise Unreachable("the connection broke")
        into.write(self._manager.files.contents[entry.sha256])

    def _connect(self):
        process = self._world.process
        process.check_alive()
        if process.host.is_cut_off or not self._manager.is_answering:
            process.pause(self._world.span(_CONNECT_SECONDS))
            raise Unreachable("the manager does not answer")
