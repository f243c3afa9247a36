"""Pausing and resuming, whether or not a personal agent is running."""

import time

from idlepool.home import Home
from idlepool.workstation.control import messages
from idlepool.workstation.control.client import AgentNotRunning, ControlClient
from idlepool.workstation.pause import Pause, save_pause


def pause(home: Home, seconds: float | None) -> str:
    try:
        return ControlClient(home.control_socket).ask(messages.Pause(seconds)).reason
    except AgentNotRunning:
        if home.public:
            raise
        save_pause(home, Pause.lasting(seconds, time.time()))
        return "No agent is running. When one starts, it will be paused."


def resume(home: Home) -> str:
    try:
        status = ControlClient(home.control_socket).ask(messages.Resume())
        return ("Your pause is over. " if status.mood is messages.Mood.PAUSED else "Resumed. ") + status.reason
    except AgentNotRunning:
        if home.public:
            raise
        save_pause(home, None)
        return "No agent is running. When one starts, it will not be paused."
