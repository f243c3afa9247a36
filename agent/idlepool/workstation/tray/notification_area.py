"""pystray's Windows icon, with what it lacks: changes made on its own thread, and never under an open menu."""

import sys
from collections import deque
from collections.abc import Callable

assert sys.platform == "win32"

import pystray
import win32api
import win32con

from idlepool.workstation.window.pixels import claim_real_pixels

_TOOLTIP_UNITS, _POP_UP_UNITS = 127, 255


class SystemIcon(pystray.Icon):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        claim_real_pixels()
        self._menu_handle = None
        super().__init__(name)
        self._changes: deque[Callable[[], None]] = deque()
        self._menu_is_open = False
        self._message_handlers[win32con.WM_APP] = lambda *_: self._make_changes()
        # pystray answers 0 to all that it does not know, which here would object to a shutdown.
        self._message_handlers[win32con.WM_QUERYENDSESSION] = lambda *_: True

    def hand_over(self, change: Callable[[], None]) -> None:
        self._changes.append(change)
        win32api.PostMessage(self._hwnd, win32con.WM_APP, 0, 0)

    def pop_up(self, sentence: str) -> None:
        self.hand_over(lambda: self.notify(_cut(sentence, _POP_UP_UNITS), self.name))

    def finish(self) -> None:
        self.stop()

    def pixels(self) -> int:
        return int(win32api.GetSystemMetrics(win32con.SM_CXICON))

    def as_label(self, text: str) -> str:
        """A lone ampersand would vanish and mark the next letter as a shortcut."""
        return text.replace("&", "&&")

    def as_tooltip(self, text: str) -> str:
        """No escape for an ampersand is documented here."""
        return _cut(text.replace("&", "\N{FULLWIDTH AMPERSAND}"), _TOOLTIP_UNITS)

    def _on_notify(self, first: int, event: int) -> None:
        """Either button opens the menu."""
        if event in (win32con.WM_LBUTTONUP, win32con.WM_RBUTTONUP) and not self._menu_is_open:
            self._menu_is_open = True
            try:
                super()._on_notify(first, win32con.WM_RBUTTONUP)
            finally:
                self._menu_is_open = False
            self._make_changes()

    def _make_changes(self) -> None:
        while self._changes and not self._menu_is_open:
            self._changes.popleft()()


def _cut(text: str, units: int) -> str:
    """Windows' fields are measured in UTF-16, and a longer text raises."""
    encoded = text.encode("utf-16-le", "replace")
    return text if len(encoded) <= 2 * units else encoded[: 2 * units - 2].decode("utf-16-le", "ignore") + "…"
