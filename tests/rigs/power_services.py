"""A private dbus-daemon, and stand-ins on it for logind, NetworkManager and the desktops' power managers."""

import os
import secrets
import select
import signal
import subprocess
import threading
from contextlib import suppress

from jeepney import DBusAddress, HeaderFields, MessageType, message_bus, new_error, new_method_return, new_signal
from jeepney.io.blocking import open_dbus_connection

_CONFIG = """<busconfig>
  <listen>{address}</listen>
  <policy context="default">
    <allow user="*"/><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
  </policy>
</busconfig>
"""


class PrivateBus:
    """Serves as both the system bus and the session bus."""

    def __init__(self, folder):
        self.address = f"unix:abstract=idlepool-test-{secrets.token_hex(8)}"
        self.env = {"DBUS_SYSTEM_BUS_ADDRESS": self.address, "DBUS_SESSION_BUS_ADDRESS": self.address}
        self._config = folder / "power-bus.conf"
        self._config.write_text(_CONFIG.format(address=self.address))
        self.services = []

    def __enter__(self):
        command = ["dbus-daemon", "--nofork", "--print-address", f"--config-file={self._config}"]
        self._daemon = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        assert self._daemon.stdout.readline()
        return self

    def __exit__(self, *_):
        self._daemon.kill()
        self._daemon.communicate()
        while self.services:
            self.services.pop().stop()

    def hang(self):
        self._daemon.send_signal(signal.SIGSTOP)

    def recover(self):
        self._daemon.send_signal(signal.SIGCONT)


class Service:
    name = path = interface = ""

    def __init__(self, bus, **properties):
        self.properties = properties
        self.answering = threading.Event()
        self.answering.set()
        self.calls = []
        self._stopped = False
        self._connection = open_dbus_connection(bus.address, enable_fds=True, auth_timeout=10)
        self._connection.send_and_get_reply(message_bus.RequestName(self.name))
        self._connection.send(message_bus.AddMatch("type='signal',member='NameOwnerChanged'"))
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        bus.services.append(self)

    def stop(self):
        self._stopped = True
        self.answering.set()
        self._thread.join()
        self._connection.close()

    def emit(self, member, signature, *body, interface=None, to=None):
        message = new_signal(DBusAddress(self.path, interface=interface or self.interface), member, signature, body)
        if to:
            message.header.fields[HeaderFields.destination] = to
        self._connection.send(message)

    def caller_left(self, caller):
        pass

    def _serve(self):
        while not self._stopped:
            try:
                with suppress(TimeoutError):
                    self._handle(self._connection.receive(timeout=0.02))
            except OSError:
                return

    def _handle(self, message):
        member = message.header.fields.get(HeaderFields.member)
        if member == "NameOwnerChanged" and not message.body[2]:
            self.caller_left(message.body[0])
        elif message.header.message_type is MessageType.method_call:
            self.calls.append(message)
            self.answering.wait()
            if hasattr(self, member):
                getattr(self, member)(message, *message.body)
            else:
                self._refuse(message, "UnknownMethod")

    def _reply(self, call, signature, *body):
        self._connection.send(new_method_return(call, signature, body))

    def _refuse(self, call, error):
        self._connection.send(new_error(call, f"org.freedesktop.DBus.Error.{error}", "s", (error,)))

    def Get(self, call, interface, name):
        if interface == self.interface and name in self.properties:
            self._reply(call, "v", self.properties[name])
        else:
            self._refuse(call, "UnknownProperty")


class Logind(Service):
    """As in logind, a lock is a pipe, and lasts until every copy of its other end is closed."""

    name, path, interface = "org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager"

    def __init__(self, bus, *, knows_weak_locks=True, refuses=False):
        self._modes = ("block", "delay", *(("block-weak",) * knows_weak_locks))
        self._refuses = refuses
        self._locks = {}
        super().__init__(
            bus,
            PreparingForSleep=("b", False),
            PreparingForShutdown=("b", False),
            IdleAction=("s", "ignore"),
            IdleActionUSec=("t", 1_800_000_000),
        )

    def stop(self):
        super().stop()
        while self._locks:
            os.close(self._locks.popitem()[0])

    def locks(self):
        held = [lock for pipe, lock in self._locks.copy().items() if not select.select([pipe], [], [], 0)[0]]
        assert all(who == "idlepool" for _, who, _ in held)
        return sorted((what, mode) for what, _, mode in held)

    def prepare_for(self, descent, begun=True):
        self.properties[f"PreparingFor{descent}"] = ("b", begun)
        self.emit(f"PrepareFor{descent}", "b", begun)

    def Inhibit(self, call, what, who, why, mode):
        if mode not in self._modes:
            self._refuse(call, "InvalidArgs")
        elif self._refuses or (mode == "delay" and self.properties["PreparingForSleep"][1]):
            self._refuse(call, "AccessDenied")
        else:
            ours, theirs = os.pipe()
            self._locks[ours] = (what, who, mode)
            self._reply(call, "h", theirs)
            os.close(theirs)


class NetworkManager(Service):
    name = interface = "org.freedesktop.NetworkManager"
    path = "/org/freedesktop/NetworkManager"
    YES, NO, GUESS_YES, GUESS_NO = 1, 2, 3, 4

    def __init__(self, bus, metered=GUESS_NO):
        super().__init__(bus, Metered=("u", metered))

    def set_metered(self, state):
        self.properties["Metered"] = ("u", state)
        body = (self.interface, {"Metered": ("u", state)}, [])
        self.emit("PropertiesChanged", "sa{sv}as", *body, interface="org.freedesktop.DBus.Properties")


class _PowerManager(Service):
    def __init__(self, bus):
        self.flags = {}
        super().__init__(bus)

    def caller_left(self, caller):
        self.flags.pop(caller, None)

    def _inhibit(self, call, flags):
        self.flags[call.header.fields[HeaderFields.sender]] = flags
        self._reply(call, "u", 1)


class GnomeSession(_PowerManager):
    name = "org.gnome.SessionManager"

    def Inhibit(self, call, program, window, why, flags):
        self._inhibit(call, flags)


class PowerDevil(_PowerManager):
    name = "org.kde.Solid.PowerManagement"

    def AddInhibition(self, call, flags, program, why):
        self._inhibit(call, flags)
