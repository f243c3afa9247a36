"""Tries each of the owner's sensors, for `idlepool doctor`."""

import os
import queue
import socket
import sys
from collections.abc import Iterator
from contextlib import closing

assert sys.platform == "linux"

from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.presence.desktop_services import KEPT_AWAKE, LOCKED
from idlepool.workstation.presence.screen import HUNG_FAULT, ScreenWatcher
from idlepool.workstation.presence.session import screen_of_session
from idlepool.workstation.presence.signs import SignReader
from idlepool.workstation.presence.terminals import read_access_times

_PATIENCE_SECONDS = 2
_SCREEN, _VIDEO, _LOCK = "Keyboard and mouse", "Videos and calls", "Lock screen"
_CONTROLLERS, _TERMINALS = "Game controllers", "Remote logins"
_NAME_THE_PLAYER = "Name your video and call programs in the policy's OwnerPrograms."


class _Answers:
    def __init__(self) -> None:
        self.faults: queue.SimpleQueue[str] = queue.SimpleQueue()

    def screen_answered(self, idle_seconds: float, kept_awake: bool) -> None:
        self.faults.put("")

    def screen_failed(self, fault: str) -> None:
        self.faults.put(fault)

    def input_arrived(self) -> None:
        pass


def examine() -> list[Finding]:
    screen, answers = screen_of_session(os.environ), _Answers()
    with closing(ScreenWatcher(screen, answers)) as watcher:
        watcher.set_alarm(True)
        watcher.start()
        try:
            fault = answers.faults.get(timeout=_PATIENCE_SECONDS)
        except queue.Empty:
            fault = HUNG_FAULT
    with closing(SignReader(os.environ)) as reader, closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as bell:
        reader.look(())
        while reader.is_waiting and not reader.signs().fault:
            reader.wait(bell, 0.1, for_controllers=False)
        works = Finding(_SCREEN, Verdict.HOLDS, f"Input is seen through {screen.source}.")
        return [
            _failure(_SCREEN, fault) if fault else works,
            *_desktop_services(reader, compositor_tells=not fault and screen.sees_inhibitors),
            _controllers(reader),
            _terminals(),
        ]


def _failure(topic: str, fault: str) -> Finding:
    cause, _, fix = fault.partition(". ")
    return Finding(topic, Verdict.FAILS, f"{cause.rstrip('.')}.", fix)


def _desktop_services(reader: SignReader, *, compositor_tells: bool) -> Iterator[Finding]:
    answered = [question for each in reader.services for question in each.answers]
    videos, locks = (sorted({each.service for each in answered if each.fact == fact}) for fact in (KEPT_AWAKE, LOCKED))
    # Few players tell logind, so that alone is not enough.
    desktop_tells = any(question.fact == KEPT_AWAKE for question in reader.services[0].answers)
    if fault := reader.signs().fault:
        yield _failure(_VIDEO, fault)
    elif compositor_tells or desktop_tells:
        sources = ["the compositor"] * compositor_tells + videos
        yield Finding(_VIDEO, Verdict.HOLDS, f"They are seen through {' and '.join(sources)}.")
    else:
        yield Finding(_VIDEO, Verdict.WEAK, "This desktop does not tell when one is on.", _NAME_THE_PLAYER)
    if locks:
        yield Finding(_LOCK, Verdict.HOLDS, f"It is read from {' and '.join(locks)}.")
    else:
        yield Finding(_LOCK, Verdict.ABSENT, "This desktop does not tell when it is locked, so the full wait applies.")


def _controllers(reader: SignReader) -> Finding:
    if unreadable := reader.controllers.unreadable:
        fix = "Name your games in the policy's OwnerPrograms."
        return Finding(_CONTROLLERS, Verdict.WEAK, f"{', '.join(sorted(unreadable))} cannot be read.", fix)
    if found := reader.controllers.open:
        return Finding(_CONTROLLERS, Verdict.HOLDS, f"Play is seen on {', '.join(sorted(found))}.")
    return Finding(_CONTROLLERS, Verdict.ABSENT, "None is plugged in.")


def _terminals() -> Finding:
    try:
        ends = os.openpty()
    except OSError:
        return Finding(_TERMINALS, Verdict.ABSENT, "This machine cannot open terminals.")
    with open(ends[0], "wb", buffering=0) as keyboard, open(ends[1], "rb", buffering=0) as line:
        os.utime(line.fileno(), (0, 0))
        keyboard.write(b"\n")
        line.read(1)
        if read_access_times().get(os.ttyname(line.fileno())):
            return Finding(_TERMINALS, Verdict.HOLDS, "Typing in a terminal or over ssh is seen.")
    return Finding(_TERMINALS, Verdict.WEAK, "Typing over ssh is not seen.", "Run `idlepool pause` when you log in.")
