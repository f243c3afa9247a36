"""Run inside Windows: the real tray and sensors before a made-up agent. It prints what happens, as lines of JSON."""

import ctypes
import json
import logging
import queue
import sys
import threading
import time
from ctypes import wintypes

from msgspec.structs import replace

from idlepool.workstation.control.messages import GuestJob, MachineStatus, Mood, Pause
from idlepool.workstation.presence import Watching, system_presence
from idlepool.workstation.tray import run_tray

_GET_MENU, _BY_POSITION = 0x1E1, 0x400


def say(**facts):
    sys.stdout.write(json.dumps(facts) + "\n")
    sys.stdout.flush()


class Client:
    def __init__(self, policy_file):
        jobs = (GuestJob("1.0", "R&D", "running"),)
        reason = "Working for the pool while you are away."
        self._status = MachineStatus("desk", Mood.WORKING, "", "", reason, False, None, True, "", policy_file, jobs, ())
        self._news = queue.SimpleQueue()

    def watch(self):
        yield self._status
        yield from iter(self._news.get, None)

    def ask(self, request):
        say(request=type(request).__name__)
        if isinstance(request, Pause):
            self._news.put(replace(self._status, mood=Mood.PAUSED, paused=True, reason="Paused. " + "🙂" * 200))
        return self._status


def open_menu():
    """Each row's label, and its middle on the screen."""
    user, rows = ctypes.windll.user32, {}
    window = user.FindWindowW("#32768", None)
    if window and user.IsWindowVisible(window):
        menu = user.SendMessageW(window, _GET_MENU, 0, 0)
        for row in range(user.GetMenuItemCount(menu)):
            label, box = ctypes.create_unicode_buffer(256), wintypes.RECT()
            user.GetMenuStringW(menu, row, label, len(label), _BY_POSITION)
            user.GetMenuItemRect(None, menu, row, ctypes.byref(box))
            rows[label.value] = ((box.left + box.right) // 2, (box.top + box.bottom) // 2)
    return rows


def describe_screen():
    told = None
    while True:
        if (now := {"menu": open_menu(), "editor": bool(ctypes.windll.user32.FindWindowW("Notepad", None))}) != told:
            say(**(told := now))
        time.sleep(0.1)


if __name__ == "__main__":
    # pystray logs what goes wrong in its loop, and carries on.
    logging.lastResort.emit = lambda record: say(complaint=logging.Formatter().format(record))
    sensors = system_presence()
    sensors.configure(Watching(jobs_running=True, tripwire=True))
    sensors.start(lambda reading: say(idle=reading.console_idle), lambda: 0.0)
    threading.Thread(target=describe_screen, daemon=True).start()
    run_tray(Client(sys.argv[1]), threading.Event())
    sensors.close()
