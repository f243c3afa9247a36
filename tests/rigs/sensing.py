"""The real presence sensors, run in the test's own process, and stand-ins for the services that they ask."""

import queue
import threading
from contextlib import suppress

from jeepney import DBusAddress, HeaderFields, MessageType, message_bus, new_error, new_method_return, new_signal
from jeepney.io.blocking import open_dbus_connection

from idlepool.workstation.presence import Watching, system_presence
from rigs.waiting import wait_until


class Sensing:
    def __init__(self, job_cpu_seconds=lambda: 0.0, **settings):
        self.readings = queue.SimpleQueue()
        self.presence = system_presence()
        self._watching = Watching(terminals=False)
        self.configure(**settings)
        self.presence.start(self.readings.put, job_cpu_seconds)

    def configure(self, **changes):
        self._watching = self._watching._replace(**changes)
        self.presence.configure(self._watching)

    def next(self):
        return self.readings.get(timeout=30)

    def until(self, condition):
        return self._until(condition, self.next)

    def soon(self, condition):
        """Like `until`, but sooner, since any new setting brings the next tick forward."""

        def hurried():
            with suppress(queue.Empty):
                return self.readings.get(timeout=0.05)
            self.configure(report_seconds=self._watching.report_seconds + 1e-6)
            return self.next()

        return self._until(condition, hurried)

    def _until(self, condition, take):
        seen = []

        def look():
            seen.append(take())
            return condition(seen[-1])

        wait_until(look, lambda: f"another kind of reading than {seen[-1]}", interval=0)
        return seen[-1]


def presence_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("presence-")]


class Service:
    """Answers one exact call on a private bus."""

    def __init__(self, bus_address, name, path, member, arguments, signature, value):
        self.value, self.mute, self.calls = value, False, 0
        interface, _, method = member.rpartition(".")
        self._address = DBusAddress(path, name, interface)
        self._expected, self._signature = (path, interface, method, arguments), signature
        self._connection = open_dbus_connection(bus_address)
        self._sending = threading.Lock()
        self._connection.send(message_bus.RequestName(name))
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def change(self, value, signal_path=None):
        self.value = value
        emitter = DBusAddress(signal_path or self._address.object_path, interface=self._address.interface)
        self._send(new_signal(emitter, "Changed"))

    def close(self):
        self._connection.sock.shutdown(2)
        self._thread.join()
        self._connection.close()

    def _send(self, message):
        with self._sending:
            self._connection.send(message)

    def _serve(self):
        with suppress(OSError):
            while True:
                call = self._connection.receive()
                if call.header.message_type == MessageType.method_call and not self.mute:
                    self.calls += 1
                    fields = (HeaderFields.path, HeaderFields.interface, HeaderFields.member)
                    if (*map(call.header.fields.get, fields), call.body) == self._expected:
                        self._send(new_method_return(call, self._signature, (self.value,)))
                    else:
                        self._send(new_error(call, "org.freedesktop.DBus.Error.UnknownMethod"))
