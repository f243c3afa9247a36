"""The tray on Windows and macOS. pystray's loop has the calling thread, and every change is handed to that."""

import io
import socket
import sys
from collections.abc import Callable

from PIL import Image

from idlepool.workstation.tray.icons import icon_png
from idlepool.workstation.tray.pystray_menu import menu_of
from idlepool.workstation.tray.view import Click, View

if sys.platform == "win32":
    from idlepool.workstation.tray.notification_area import SystemIcon
else:
    from idlepool.workstation.tray.menu_bar import SystemIcon


class PystrayTray:
    def __init__(self, view: View, clicked: Callable[[Click], None]) -> None:
        self._icon, self._clicked = SystemIcon("idlepool"), clicked
        self._view = view
        self._shown: View | None = None

    def run(self, work: Callable[[], None]) -> None:
        """Shows the icon for as long as `work` takes on another thread."""
        failures = []

        def beside_the_loop(_icon: object) -> None:
            try:
                self._icon.hand_over(self._draw)
                work()
            except Exception as failure:
                failures.append(failure)
            finally:
                self._icon.finish()

        self._icon.run(beside_the_loop)
        if failures:
            raise failures[0]

    def show(self, view: View) -> None:
        if view != self._view:
            self._view = view
            self._icon.hand_over(self._draw)

    def notify(self, sentence: str) -> None:
        self._icon.pop_up(sentence)

    def serve_until(self, bell: socket.socket) -> None:
        bell.recv(1, socket.MSG_PEEK)

    def _draw(self) -> None:
        icon, old, view = self._icon, self._shown, self._view
        self._shown = view
        if old is None or view.mood != old.mood:
            icon.icon = Image.open(io.BytesIO(icon_png(view.mood, icon.pixels())))
        if old is None or view.sections != old.sections:
            icon.menu = menu_of(view, self._clicked, icon.as_label)
        icon.title = icon.as_tooltip(view.tooltip)
        icon.visible = True
