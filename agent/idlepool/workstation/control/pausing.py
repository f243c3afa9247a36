"""Pausing and resuming, whether or not the agent is running."""

import time

from idlepool.home import Home
from idlepool.workstation.control import messages
from idlepool.workstation.control.client import AgentNotRunning, ControlClient
from idlepool.workstation.pause import Pause, save_pause


def pause(home: Home, seconds: float | None) -> str:
    try:
        return ControlClient(home.control_socket).ask(messages.Pause(seconds)).reason
    except AgentNotRunning:
        save_pause(home, Pause.lasting(seconds, time.time()))
        return "No agent is running. When one starts, it will be paused."


def resume(home: Home) -> str:
    try:
        return "Resumed. " + ControlClient(home.control_socket).ask(messages.Resume()).reason
    except AgentNotRunning:
        save_pause(home, None)
        return "No agent is running. When one starts, it will not be paused."
