"""Starting an agent: finds out what the machine can do, and puts the parts together."""

import asyncio
import logging
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from idlepool import clock
from idlepool.daemon import hear_signals_aside, sole_instance, stop_requests
from idlepool.errors import UserError
from idlepool.full_disk import is_full
from idlepool.home import Home
from idlepool.protocol.credentials import find_credentials, home_id
from idlepool.protocol.names import checked_name, plain_name
from idlepool.watchdog import watched
from idlepool.workstation import hardware
from idlepool.workstation.agent import Agent
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.footprint import keep_heap_small
from idlepool.workstation.logins import installs
from idlepool.workstation.pause import load_pause
from idlepool.workstation.presence import Presence
from idlepool.workstation.sandbox import find_sandbox
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots.machine import Identity, Machine
from idlepool.workstation.watchers import PolicyWatcher

log = logging.getLogger(__name__)

_TRAY_FAREWELL_SECONDS = 2
_LOOK_FOR_ROOM_SECONDS = 5


def run_agent(
    home: Home, *, policy_file: Path | None, name: str | None, tray: bool, presence: Presence | None = None
) -> None:
    """Until a signal or the tray's Quit stops it."""
    keep_heap_small()
    name = checked_name(name) if name is not None else plain_name(socket.gethostname())
    if home.public:
        installs.prepare_folders(home)
    credentials = find_credentials(home)
    policy = PolicyWatcher((policy_file or home.policy_file).absolute(), optional=policy_file is None)
    stop_tray = threading.Event()
    tray_thread = threading.Thread(target=_show_tray, args=(home, stop_tray), daemon=True)

    shows_tray = tray and not home.public

    async def run(on_ready: Callable[[], None]) -> None:
        stop = stop_requests()
        with watched("agent"):
            while not stop.is_set() and await serve(stop, on_ready):
                on_ready = lambda: None  # noqa: E731

    async def serve(stop_request: asyncio.Event, on_ready: Callable[[], None]) -> bool:
        """Returns whether to begin again: no sandbox can pass its self-test on a full disk."""
        with closing(await find_sandbox(home.scratch_folder)) as sandbox:
            identity = Identity(
                name=name,
                home=home_id(credentials.home_key) if credentials else "",
                platform=hardware.platform_attributes(),
                sandbox=sandbox.level,
                sandbox_advice=sandbox.advice,
                policy_file=str(policy.path),
            )
            machine = Machine(identity, hardware.measure(sandbox.scratch_root), load_pause(home), clock.steady())
            log.info("The agent is running. Sandbox: %s. %s", sandbox.level, sandbox.advice)
            senses, control = installs.senses_and_socket(home)
            stop = asyncio.Event()
            waits = [asyncio.create_task(_pass_on(stop_request, stop))]
            if sandbox.level is not Level.FULL and is_full(sandbox.scratch_root):
                waits.append(asyncio.create_task(_stop_for_room(sandbox.scratch_root, stop)))
            try:
                await Agent(home, machine, sandbox, presence or senses, control, stop).run(policy, on_ready)
                return any(each.done() for each in waits[1:])
            finally:
                for each in waits:
                    each.cancel()

    with sole_instance(home.agent_folder, "agent"):
        try:
            if shows_tray and sys.platform == "darwin":
                _run_beside_tray(lambda on_ready: asyncio.run(run(on_ready)), home, stop_tray)
            else:
                asyncio.run(run(tray_thread.start if shows_tray else lambda: None))
        finally:
            stop_tray.set()
            if sys.platform == "win32" and tray_thread.is_alive():
                tray_thread.join(_TRAY_FAREWELL_SECONDS)  # Windows goes on showing the icon of a program that has gone.


async def _pass_on(request: asyncio.Event, stop: asyncio.Event) -> None:
    await request.wait()
    stop.set()


async def _stop_for_room(scratch_root: Path, stop: asyncio.Event) -> None:
    while await asyncio.to_thread(is_full, scratch_root):
        await asyncio.sleep(_LOOK_FOR_ROOM_SECONDS)
    log.info("The disk has room again, so the sandbox is tried afresh.")
    stop.set()


def _run_beside_tray(run: Callable[[Callable[[], None]], None], home: Home, stop_tray: threading.Event) -> None:
    """The menu bar needs the main thread, so the agent takes another."""
    ready = threading.Event()
    hear_signals_aside()
    with ThreadPoolExecutor(1, "agent") as thread:
        running = thread.submit(run, ready.set)
        running.add_done_callback(lambda _: stop_tray.set())
        running.add_done_callback(lambda _: ready.set())
        ready.wait()
        try:
            if not running.done():
                _show_tray(home, stop_tray)
        except Exception:
            log.exception("The tray icon has failed; the agent goes on")
        running.result()


def _show_tray(home: Home, stop: threading.Event) -> None:
    from idlepool.workstation.tray import run_tray

    try:
        run_tray(ControlClient(home.control_socket), stop)
    except UserError as obstacle:
        log.warning("No tray icon: %s", obstacle)
