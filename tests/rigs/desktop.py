"""A private desktop: an X server and, if asked for, a session bus and a panel with a tray.

Debian packages: xvfb and xdotool; for the tray also dbus, xfce4-panel and fonts-dejavu-core.
"""

import os
import random
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from jeepney import DBusAddress, Properties, new_method_call
from jeepney.wrappers import DBusErrorResponse
from PIL import ImageGrab
from Xlib import X, error
from Xlib.display import Display

from rigs.login import Login
from rigs.waiting import wait_until

WIDTH, HEIGHT = 800, 600
PANEL_SIZE = 32
# The tray is the panel's only item, in the screen's top left corner.
_ICON = (PANEL_SIZE // 2, PANEL_SIZE // 2)
_WATCHER = DBusAddress("/StatusNotifierWatcher", "org.kde.StatusNotifierWatcher", "org.kde.StatusNotifierWatcher")
_POWER = DBusAddress(
    "/org/freedesktop/PowerManagement/Inhibit",
    "org.freedesktop.PowerManagement",
    "org.freedesktop.PowerManagement.Inhibit",
)

_PANEL_CONFIG = """<?xml version="1.0" encoding="UTF-8"?>
<channel name="xfce4-panel" version="1.0">
  <property name="configver" type="int" value="2"/>
  <property name="panels" type="array">
    <value type="int" value="1"/>
    <property name="dark-mode" type="bool" value="{dark}"/>
    <property name="panel-1" type="empty">
      <property name="position" type="string" value="p=6;x=0;y=0"/>
      <property name="position-locked" type="bool" value="true"/>
      <property name="length" type="uint" value="100"/>
      <property name="size" type="uint" value="{size}"/>
      <property name="plugin-ids" type="array"><value type="int" value="1"/></property>
    </property>
  </property>
  <property name="plugins" type="empty">
    <property name="plugin-1" type="string" value="systray">
      <property name="square-icons" type="bool" value="true"/>
      <property name="icon-size" type="int" value="22"/>
    </property>
  </property>
</channel>
"""


class Desktop(Login):
    def __init__(self, folder: Path, *, tray_host: bool = False, dark: bool = False, x_options=()):
        super().__init__(folder)
        self._tray_host = tray_host
        self._dark = dark
        self._x_options = x_options

    def _log_in(self):
        self._start_x_on_a_free_display()
        if self._tray_host:
            self.start_bus()
            self._start_settings_daemon()
            self.start_panel()

    # The owner's hands

    def move_mouse(self):
        """Two places take turns, well clear of the panel, so that each call is a real movement."""
        self._moves += 1
        self._xdotool("mousemove", WIDTH - 50 - 20 * (self._moves % 2), HEIGHT - 50)

    def press_key(self):
        self._xdotool("key", "Shift_L")

    @contextmanager
    def playing_a_video(self):
        """Needs the power manager."""
        cookie = self._call(new_method_call(_POWER, "Inhibit", "ss", ("player", "A film is on")))
        yield
        # No reply is awaited. On a screen without DPMS, as Xvfb's is, version 4.18.1 now frees a pointer that it
        # never set, and once in a while dies of that. The video is over either way.
        self._bus.send(new_method_call(_POWER, "UnInhibit", "u", cookie))

    def screenshot(self, path):
        self._grab().save(path)

    # The tray

    def wait_for_tray_icon(self):
        wait_until(self.tray_item, "a tray icon to register")
        wait_until(self._icon_is_drawn, "the panel to draw the tray icon")

    def tray_item(self):
        """The icon's address on the bus, if there is an icon."""
        with suppress(DBusErrorResponse):
            for item in self._call(Properties(_WATCHER).get("RegisteredStatusNotifierItems"))[0][1]:
                name, _, path = item.partition("/")
                return DBusAddress(f"/{path or 'StatusNotifierItem'}", name, "org.kde.StatusNotifierItem")
        return None

    def tray_menu_labels(self):
        """The text of each row, top to bottom. A sentence that is wrapped takes several rows."""
        return [text for text in self._row_texts() if text is not None]

    def open_tray_menu(self):
        """Click the icon, and return the menu's (left, top, right, bottom) on the screen."""
        self.wait_for_tray_icon()
        # An open menu keeps its size when its rows change, so always start afresh.
        self.close_tray_menu()

        def opened():
            if not self._menu_box():
                self._xdotool("mousemove", *_ICON, "click", 1)
            with suppress(AssertionError):
                return wait_until(self._drawn_menu_box, "the menu", timeout=3)

        return wait_until(opened, "the tray menu to open")

    def close_tray_menu(self):
        def closed():
            if self._menu_box():
                self._xdotool("key", "Escape")
            return not self._menu_box()

        wait_until(closed, "the tray menu to close")

    def click_tray_menu(self, label):
        wait_until(lambda: label in self.tray_menu_labels(), lambda: f"{label!r} among {self.tray_menu_labels()}")
        wait_until(lambda: self._point_at(label), f"the pointer to rest on {label!r}")
        self._xdotool("click", 1)
        wait_until(lambda: not self._menu_box(), "the menu to close after the click")

    # Parts that tests take away and bring back

    @property
    def x_server(self):
        return self._running["Xvfb"]

    def stop_x(self):
        self._stop("Xvfb")

    def start_x(self):
        """Whether the server came up on this desktop's display."""
        options = ["-screen", "0", f"{WIDTH}x{HEIGHT}x24", "-noreset", "-nolisten", "tcp", "-s", "0", *self._x_options]
        server = self._start("Xvfb", self.env["DISPLAY"], "-displayfd", "1", *options, stdout=subprocess.PIPE)
        if server.stdout.readline():
            return True
        self._stop("Xvfb")
        return False

    screen_server, stop_screen, start_screen = x_server, stop_x, start_x

    def stop_panel(self):
        self._stop("xfce4-panel")
        wait_until(lambda: not self._is_on_bus(_WATCHER.bus_name), "the tray host to leave the bus")

    def start_panel(self):
        self._start("xfce4-panel", "--disable-wm-check", "--sm-client-disable")
        wait_until(lambda: self._is_on_bus(_WATCHER.bus_name), lambda: f"the tray host: {self._log('xfce4-panel')}")

    def start_power_manager(self):
        # It also wants a system bus, and must not get the real one.
        self.env["DBUS_SYSTEM_BUS_ADDRESS"] = self.env["DBUS_SESSION_BUS_ADDRESS"]
        self._start("xfce4-power-manager")

        def answers():
            with suppress(DBusErrorResponse):  # It takes its name before it has anything to answer with.
                return self._call(new_method_call(_POWER, "HasInhibit"))

        wait_until(answers, lambda: self._log("xfce4-power-manager"))

    def _start_x_on_a_free_display(self):
        # Not the lowest free number: a client that outlives its desktop must not find the next one there.
        for number in random.SystemRandom().sample(range(100, 30000), 5):
            self.env = {
                "DISPLAY": f":{number}",
                "XAUTHORITY": str(self._folder / "no-xauthority"),
                "XDG_SESSION_TYPE": "x11",
                "WAYLAND_DISPLAY": "",
                "DBUS_SESSION_BUS_ADDRESS": f"unix:abstract=idlepool-desktop-{os.getpid()}-{number}",
                "DBUS_SYSTEM_BUS_ADDRESS": self._no_system_bus,
            }
            if not Path(f"/tmp/.X11-unix/X{number}").exists() and self.start_x():
                return
        raise AssertionError(f"Xvfb does not start: {self._log('Xvfb')}")

    def _start_settings_daemon(self):
        settings = self._folder / ".config/xfce4/xfconf/xfce-perchannel-xml"
        settings.mkdir(parents=True, exist_ok=True)
        (settings / "xfce4-panel.xml").write_text(_PANEL_CONFIG.format(size=PANEL_SIZE, dark=str(self._dark).lower()))
        service = Path("/usr/share/dbus-1/services/org.xfce.Xfconf.service").read_text()
        self._start(next(line[5:] for line in service.splitlines() if line.startswith("Exec=")))
        wait_until(lambda: self._is_on_bus("org.xfce.Xfconf"), lambda: f"xfconfd: {self._log('xfconfd')}")

    def _xdotool(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self._environment(), check=True, timeout=30)

    def _grab(self, box=None):
        return ImageGrab.grab(box, xdisplay=self.env["DISPLAY"])

    def _menu_rows(self):
        if item := self.tray_item():
            with suppress(DBusErrorResponse):
                path = self._call(Properties(item).get("Menu"))[0][1]
                menu = DBusAddress(path, item.bus_name, "com.canonical.dbusmenu")
                _, (_, _, rows) = self._call(new_method_call(menu, "GetLayout", "iias", (0, -1, [])))
                return [{name: value for name, (_, value) in row[1].items()} for _, row in rows]
        return []

    def _icon_is_drawn(self):
        x, y = _ICON
        return len(self._grab((x - 8, y - 8, x + 8, y + 8)).getcolors()) > 4

    def _menu_box(self):
        with closing(Display(self.env["DISPLAY"])) as display:
            menu_type = display.get_atom("_NET_WM_WINDOW_TYPE_POPUP_MENU")
            for window in display.screen().root.query_tree().children:
                with suppress(error.BadWindow, error.BadDrawable):
                    kind = window.get_full_property(display.get_atom("_NET_WM_WINDOW_TYPE"), X.AnyPropertyType)
                    if kind and menu_type in kind.value and window.get_attributes().map_state == X.IsViewable:
                        place = window.get_geometry()
                        return place.x, place.y, place.x + place.width, place.y + place.height
        return None

    def _drawn_menu_box(self):
        box = self._menu_box()
        return box if box and len(self._grab(box).getcolors(1 << 16)) > 8 else None

    def _row_texts(self):
        """None stands for a separator."""
        return [_shown(row["label"]) if "label" in row else None for row in self._menu_rows()]

    def _point_at(self, label):
        """Open the menu, move to where the row should be, and say whether a row of that very extent lit up."""
        texts = self._row_texts()
        if label not in texts:
            return False
        left, top, right, bottom = self.open_tray_menu()
        above = texts[: texts.index(label)]
        # GTK's default theme pads a menu by four pixels, and draws a separator in one.
        height = (bottom - top - 8 - texts.count(None)) // (len(texts) - texts.count(None))
        row_top = top + 4 + sum(1 if text is None else height for text in above)
        middle = row_top + height // 2
        self._xdotool("mousemove", left + 40, middle - 1, "mousemove", left + 41, middle)

        def is_lit():
            margin = self._grab((right - 4, 0, right - 3, bottom))
            lit = [y for y in range(top, bottom) if margin.getpixel((0, y)) == margin.getpixel((0, middle))]
            return lit == list(range(row_top, row_top + height))

        with suppress(AssertionError):
            wait_until(is_lit, "the row to light up", timeout=1)
            now = self._row_texts()
            return len(now) == len(texts) and now[len(above)] == label
        return False


@contextmanager
def owner_at(desktop):
    left = threading.Event()

    def fidget():
        while not left.wait(0.1):
            desktop.move_mouse()

    desktop.move_mouse()
    hand = threading.Thread(target=fidget)
    hand.start()
    try:
        yield
    finally:
        left.set()
        hand.join()


def _shown(label):
    """A lone underscore marks a mnemonic, and a doubled one stands for itself."""
    return "_".join(part.replace("_", "") for part in label.split("__"))
