"""sway as it would be with ext-idle-notify-v1, which Debian 12's sway is too old for.

A relay offers that protocol and turns it into the older one. The two differ in one request.
"""

import select
import socket
import struct
import threading
from contextlib import suppress

import pytest

from rigs.wayland import SWAY, Sway

_REGISTRY = 2


def _string(name):
    return struct.pack("=I", len(name) + 1) + name + bytes(4 - len(name) % 4)


_OLDER, _STANDARD = _string(b"org_kde_kwin_idle"), _string(b"ext_idle_notifier_v1")


class RelayedSway(Sway):
    def _log_in(self):
        super()._log_in()
        self._door = socket.socket(socket.AF_UNIX)
        self._door.bind(str(self._runtime / "relay"))
        self._door.listen()
        self.env["WAYLAND_DISPLAY"] = "relay"
        threading.Thread(target=self._admit, daemon=True).start()

    def __exit__(self, *_):
        self._door.shutdown(socket.SHUT_RDWR)
        self._door.close()
        super().__exit__()

    def _admit(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=self._door.accept()[:1], daemon=True).start()

    def _relay(self, client):
        notifier = None
        with client, socket.socket(socket.AF_UNIX) as sway, suppress(OSError, struct.error):
            sway.connect(str(self.socket_path))
            while True:
                source = select.select([client, sway], [], [])[0][0]
                target, opcode, size = struct.unpack("=IHH", source.recv(8, socket.MSG_WAITALL))
                body = source.recv(size - 8, socket.MSG_WAITALL) if size > 8 else b""
                if source is sway:
                    body = body.replace(_OLDER, _STANDARD)
                elif target == _REGISTRY and _STANDARD in body:
                    body, notifier = body.replace(_STANDARD, _OLDER), int.from_bytes(body[-4:], "little")
                elif target == notifier:
                    assert opcode == 1, "get_idle_notification"
                    new, timeout, seat = struct.unpack("=III", body)
                    opcode, body = 0, struct.pack("=III", new, seat, timeout)
                (client if source is sway else sway).sendall(struct.pack("=IHH", target, opcode, len(body) + 8) + body)


RELAYED_SWAY = pytest.param(RelayedSway, id="ext-idle-notify", marks=SWAY.marks)
