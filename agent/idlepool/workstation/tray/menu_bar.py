"""pystray's macOS icon, with what it lacks. AppKit may be called only from the main thread."""

import io
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

import pystray

_appkit, _app_helper = import_module("AppKit"), import_module("PyObjCTools.AppHelper")

_NO_APP_NAP = 0x00EFFFFF
"""NSActivityUserInitiatedAllowingIdleSystemSleep."""
_POINTS = 18
_SIGNAL_SECONDS = 0.5
_SOON_SECONDS = 0.01
"""With no delay at all, PyObjC sets no timer."""


class SystemIcon(pystray.Icon):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._app.setActivationPolicy_(_appkit.NSApplicationActivationPolicyAccessory)  # Nothing in the Dock.
        # App Nap delays the timers of a program with no window by seconds, and input must be seen at once.
        self._wakefulness = _appkit.NSProcessInfo.processInfo().beginActivityWithOptions_reason_(
            _NO_APP_NAP, "idlepool watches for the owner's return"
        )
        # pystray's own handler for Ctrl-C ends the process on the spot, with its jobs not sent away.
        on_interrupt = signal.getsignal(signal.SIGINT)
        self.hand_over(lambda: signal.signal(signal.SIGINT, on_interrupt))
        self._let_signals_in()

    def hand_over(self, change: Callable[[], object]) -> None:
        """A timer waits while the menu is open. pystray numbers its items, so a change then would misdirect a click."""
        _app_helper.callLater(_SOON_SECONDS, change)

    def pop_up(self, sentence: str) -> None:
        with suppress(OSError, subprocess.CalledProcessError):
            self.notify(sentence, self.name)

    def finish(self) -> None:
        _app_helper.callAfter(self.stop)

    def pixels(self) -> int:
        return 2 * _POINTS

    def as_label(self, text: str) -> str:
        return text

    as_tooltip = as_label

    def _let_signals_in(self) -> None:
        """Python runs a signal's handler only when the main thread runs Python."""
        _app_helper.callLater(_SIGNAL_SECONDS, self._let_signals_in)

    def _assert_image(self) -> None:
        """pystray's has one pixel to a point, which blurs on a Retina display."""
        png = io.BytesIO()
        self.icon.save(png, "png")
        data = _appkit.NSData.dataWithBytes_length_(png.getvalue(), len(png.getvalue()))
        self._icon_image = _appkit.NSImage.alloc().initWithData_(data)
        self._icon_image.setSize_((_POINTS, _POINTS))
        self._status_item.button().setImage_(self._icon_image)
