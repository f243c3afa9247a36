"""A system bus of its own, on which a stand-in for logind lists the sessions that a test opens."""

import itertools
import subprocess
import threading
from contextlib import suppress

from jeepney import DBusAddress, HeaderFields, MessageType, message_bus, new_error, new_method_return, new_signal
from jeepney.io.blocking import open_dbus_connection

_NAME = "org.freedesktop.login1"
_PATH = "/org/freedesktop/login1"
_CONFIG = """<busconfig>
  <listen>{address}</listen>
  <policy context="default">
    <allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
  </policy>
</busconfig>
"""
_SIGNATURES = {"User": "(uo)", "Seat": "(so)", "Timestamp": "t", "Active": "b", "Remote": "b", "LockedHint": "b"}
_AT_THE_DESK = {"Type": "x11", "Class": "user", "State": "active", "Active": True, "Remote": False, "LockedHint": False}
NO_SEAT = ("", "/")


class MockLogind:
    def __init__(self, root):
        self.socket = root / "run/dbus/system_bus_socket"
        self.address = f"unix:path={self.socket}"
        self.hung = False
        self._sessions = {}
        self._numbers = itertools.count(1)
        self._sending = threading.Lock()

    def __enter__(self):
        self.socket.parent.mkdir(parents=True)
        config = self.socket.with_name("bus.conf")
        config.write_text(_CONFIG.format(address=self.address))
        command = ["dbus-daemon", f"--config-file={config}", "--print-address"]
        self._daemon = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        assert self._daemon.stdout.readline()
        self._bus = open_dbus_connection(self.address)
        self._bus.send_and_get_reply(message_bus.RequestName(_NAME))
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._daemon.terminate()
        self._daemon.communicate()
        self._thread.join()
        self._bus.close()

    def log_in(self, account, name, **properties):
        number = next(self._numbers)
        whose = {"Id": str(number), "User": (account, "/"), "Name": name, "Seat": ("seat0", "/"), "Timestamp": number}
        self._sessions[str(number)] = whose | _AT_THE_DESK | properties
        self._announce("SessionNew", str(number))
        return str(number)

    def change(self, session, **properties):
        self._sessions[session] |= properties
        changed = (f"{_NAME}.Session", _variants(properties), [])
        emitter = DBusAddress(_path(session), interface="org.freedesktop.DBus.Properties")
        self._send(new_signal(emitter, "PropertiesChanged", "sa{sv}as", changed))

    def log_out(self, session):
        del self._sessions[session]
        self._announce("SessionRemoved", session)

    def _announce(self, signal, session):
        manager = DBusAddress(_PATH, interface=f"{_NAME}.Manager")
        self._send(new_signal(manager, signal, "so", (session, _path(session))))

    def _send(self, message):
        with self._sending:
            self._bus.send(message)

    def _serve(self):
        with suppress(OSError):
            while True:
                message = self._bus.receive()
                if message.header.message_type is MessageType.method_call and not self.hung:
                    self._send(self._answer(message))

    def _answer(self, call):
        member, path = call.header.fields[HeaderFields.member], call.header.fields[HeaderFields.path]
        sessions = {_path(id): session for id, session in dict(self._sessions).items()}
        if member == "ListSessions":
            rows = [(each["Id"], each["User"][0], each["Name"], each["Seat"][0], at) for at, each in sessions.items()]
            return new_method_return(call, "a(susso)", (rows,))
        if member == "GetAll" and path in sessions:
            return new_method_return(call, "a{sv}", (_variants(sessions[path]),))
        return new_error(call, "org.freedesktop.DBus.Error.UnknownObject")


def _path(session):
    return f"{_PATH}/session/_3{session}"


def _variants(properties):
    return {name: (_SIGNATURES.get(name, "s"), value) for name, value in properties.items()}
