"""Private Wayland desktops on real headless compositors, with the same handles as `Desktop`.

`move_mouse` is one message on a connection that is already open, so it suits the timing of a freeze.
Debian packages: mutter and dbus; sway and wtype; xwayland.
"""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from jeepney import DBusAddress, new_method_call

from idlepool.workstation.presence.wayland_wire import Wire
from rigs.desktop import HEIGHT, WIDTH, Desktop
from rigs.login import Login
from rigs.waiting import wait_until

_LEFT_SHIFT = 42
_FIXED_ONE = 256


class _Compositor(Login):
    program = ""
    socket_name = "wayland-1"
    _hand = None

    def __exit__(self, *_):
        if self._hand:
            self._hand.close()
        super().__exit__()
        shutil.rmtree(self._runtime)

    @property
    def screen_server(self):
        return self._running[self.program]

    @property
    def socket_path(self):
        return self._runtime / self.socket_name

    def stop_screen(self):
        self._stop(self.program)
        self.socket_path.unlink(missing_ok=True)

    def start_screen(self):
        self._launch()

        def is_up():
            assert self.screen_server.poll() is None, self._log(self.program)
            with socket.socket(socket.AF_UNIX) as caller:
                return caller.connect_ex(str(self.socket_path)) == 0

        wait_until(is_up, lambda: f"{self.program}: {self._log(self.program)}")
        if self._hand:
            self._hand.close()
        self._hand = self._client()
        self._plug_in()
        return True

    def start_xwayland(self):
        """Its DISPLAY."""
        server = self._start("Xwayland", "-displayfd", "1", "-nolisten", "tcp", "-noreset", stdout=subprocess.PIPE)
        return f":{int(server.stdout.readline())}"

    def _log_in(self):
        # Short enough for a socket's path, and within reach of an unprivileged compositor.
        self._runtime = Path(tempfile.mkdtemp(prefix="idlepool-wayland-"))
        self.env |= {
            "DISPLAY": "",
            "XDG_SESSION_TYPE": "wayland",
            "XDG_RUNTIME_DIR": str(self._runtime),
            "WAYLAND_DISPLAY": self.socket_name,
            "DBUS_SYSTEM_BUS_ADDRESS": self._no_system_bus,
        }
        self.start_bus()
        self.start_screen()

    def _client(self):
        wire = Wire()
        wire.open(str(self.socket_path))
        return wire

    def _step(self):
        """To and fro, so that the pointer never comes to an edge."""
        self._moves += 1
        return 5 if self._moves % 2 else -5


class Mutter(_Compositor):
    program = "mutter"
    _REMOTE = "org.gnome.Mutter.RemoteDesktop"

    def move_mouse(self):
        self._call(new_method_call(self._remote, "NotifyPointerMotionRelative", "dd", (self._step(), 0)))

    def press_key(self):
        for down in (True, False):
            self._call(new_method_call(self._remote, "NotifyKeyboardKeycode", "ub", (_LEFT_SHIFT, down)))

    def _launch(self):
        screen = ["--virtual-monitor", f"{WIDTH}x{HEIGHT}", "--wayland-display", self.socket_name]
        self._start("mutter", "--headless", "--wayland", "--no-x11", "--sm-disable", *screen)

    def _plug_in(self):
        for name in (self._REMOTE, "org.gnome.Mutter.IdleMonitor"):
            wait_until(lambda name=name: self._is_on_bus(name), lambda: f"mutter's services: {self._log('mutter')}")
        service = DBusAddress("/org/gnome/Mutter/RemoteDesktop", self._REMOTE, self._REMOTE)
        (path,) = self._call(new_method_call(service, "CreateSession"))
        self._remote = DBusAddress(path, self._REMOTE, f"{self._REMOTE}.Session")
        self._call(new_method_call(self._remote, "Start"))
        self.move_mouse()


class Sway(_Compositor):
    program = "sway"

    def move_mouse(self):
        motion, frame = 0, 4
        self._hand.request(self._pointer, motion, 0, self._step() * _FIXED_ONE % 2**32, 0)
        self._hand.request(self._pointer, frame)

    def press_key(self):
        own = {"WAYLAND_DISPLAY": self.socket_name}
        subprocess.run(["wtype", "-k", "Shift_L"], env=self._environment() | own, check=True, timeout=30)

    @contextmanager
    def playing_a_video(self):
        with closing(self._client()) as player:
            surface = player.create(player.bind("wl_compositor"), 0)
            player.create(player.bind("zwp_idle_inhibit_manager_v1"), 1, surface)
            player.round_trip()
            yield

    def _environment(self):
        headless = {"WLR_BACKENDS": "headless", "WLR_RENDERER": "pixman", "WLR_LIBINPUT_NO_DEVICES": "1"}
        return super()._environment() | headless

    def _launch(self):
        config, account = self._runtime / "config", {}
        config.write_text(f"xwayland disable\nswaybg_command -\noutput * resolution {WIDTH}x{HEIGHT}\n")
        if os.getuid() == 0:
            # sway does not run as root.
            nobody = pwd.getpwnam("nobody")
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._runtime, config):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        self._start("sway", "--config", str(config), **account)

    def _plug_in(self):
        hand = self._hand
        manager, seat = hand.bind("zwlr_virtual_pointer_manager_v1"), hand.bind("wl_seat")
        self._pointer = hand.new_id()
        hand.request(manager, 0, seat, self._pointer)
        hand.round_trip()


X11 = pytest.param(Desktop, id="x11", marks=pytest.mark.needs("Xvfb", "xdotool"))
MUTTER = pytest.param(Mutter, id="mutter", marks=pytest.mark.needs("mutter", "dbus"))
SWAY = pytest.param(Sway, id="sway", marks=pytest.mark.needs("sway", "wtype", "dbus"))
