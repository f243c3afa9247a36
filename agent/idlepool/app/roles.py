"""Being a manager, a workstation, or both. Each role is imported only when taken, to keep the others out of memory."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import IO

from idlepool.app.restarting import keep_running
from idlepool.app.tethered import tethered
from idlepool.daemon import log_to_stderr, request_stop
from idlepool.errors import UserError
from idlepool.garbage import collector_paused
from idlepool.home import Home
from idlepool.locks import is_locked
from idlepool.protocol.api import InviteRequest, Role
from idlepool.protocol.credentials import load_credentials
from idlepool.text import printable
from idlepool.watchdog import claim_systemd

_SHORTEST_LEASE_SECONDS = 5
_PATIENCE_SECONDS = 8
_AUTHORITIES_VARIABLE = "SSL_CERT_FILE"
_MANAGER = "idlepool.app.manager_child"


def be_manager(
    home: Home,
    listen: str | None = None,
    known_as: Sequence[str] = (),
    lease_seconds: float | None = None,
    checkpoint_quota_mib: int | None = None,
    history_jobs: int | None = None,
) -> None:
    with collector_paused(), _trusting_no_authority():
        from idlepool.manager.server import run_manager

    if lease_seconds is not None and lease_seconds < _SHORTEST_LEASE_SECONDS:
        raise UserError(f"a lease must be at least {_SHORTEST_LEASE_SECONDS} s")
    log_to_stderr(home.manager_folder / "manager.log")
    if sys.platform == "darwin":
        from idlepool.app.open_files import raise_limit_on_open_files

        raise_limit_on_open_files()
    run_manager(home, listen, known_as, lease_seconds, checkpoint_quota_mib, history_jobs)


@contextmanager
def _trusting_no_authority() -> Iterator[None]:
    """On import aiohttp reads the system's certificates, twice, for a client that the manager never uses."""
    named = os.environ.get(_AUTHORITIES_VARIABLE)
    os.environ[_AUTHORITIES_VARIABLE] = os.devnull
    try:
        yield
    finally:
        del os.environ[_AUTHORITIES_VARIABLE]
        os.environ.update({} if named is None else {_AUTHORITIES_VARIABLE: named})


def be_workstation(home: Home, *, policy_file: Path | None, name: str | None, tray: bool) -> None:
    from idlepool.workstation.footprint import import_network_lightly

    import_network_lightly()
    from idlepool.workstation.launch import run_agent

    log_to_stderr(home.agent_folder / "agent.log")
    claim_systemd()
    if not home.public and home.shadow_folder.exists():
        from idlepool.submitter.summon import summon_shadow

        summon_shadow(home)
    run_agent(home, policy_file=policy_file, name=name, tray=tray)


def be_whole_pool(home: Home, listen: str | None, *, policy_file: Path | None, name: str | None, tray: bool) -> None:
    claim_systemd()
    _refuse_a_second_manager(home)
    # The manager has a process of its own: freezing a job must never wait for one of its commits.
    with manager_process(home, listen) as manager, ExitStack() as successors:
        if Role.MACHINE not in load_credentials(home).tokens:
            enrol_locally(home, home, Role.MACHINE)
        given_up = threading.Event()
        threading.Thread(target=_keep_manager, args=(manager, successors, given_up), daemon=True).start()
        be_workstation(home, policy_file=policy_file, name=name, tray=tray)
        if given_up.is_set():
            raise UserError("the manager keeps failing, so the agent has stopped too")


@contextmanager
def manager_process(
    home: Home, listen: str | None, environment: Mapping[str, str] | None = None, output: IO[bytes] | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    """A manager that answers. `environment` must lead it to `home`."""
    with tethered(_MANAGER, [listen] if listen else [], environment or {}, output) as manager:
        diagnose_at, told = time.monotonic() + _PATIENCE_SECONDS, ""
        while not _answers(home):
            if manager.poll() is not None:
                raise SystemExit(1) if output is None else UserError("the manager could not start")
            if output is None and time.monotonic() > diagnose_at:
                if (diagnosis := _diagnosis(home)) not in ("", told):
                    print(f"Still waiting for the manager. {(told := diagnosis)}", file=sys.stderr, flush=True)
                diagnose_at = time.monotonic() + _PATIENCE_SECONDS
            time.sleep(0.05)
        yield manager


def enrol_locally(admin: Home, newcomer: Home, role: Role, user: str = "") -> None:
    from idlepool.protocol.invite import Invite
    from idlepool.protocol.joining import join_pool
    from idlepool.protocol.pool_client import PoolClient

    with closing(PoolClient(admin, Role.ADMIN)) as client:
        invite = Invite.parse(client.invite(InviteRequest(role, user, uses=1, seconds=60)))
        join_pool(newcomer, Invite(client.addresses, invite.fingerprint, invite.secret))


def _refuse_a_second_manager(home: Home) -> None:
    """The manager of an `up` that was killed takes a moment to follow it."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while home.manager_folder.exists() and is_locked(home.manager_folder / "lock"):
        if time.monotonic() > deadline:
            raise UserError("this home's manager is already running", fix="Stop it first, or run `idlepool agent`.")
        time.sleep(0.1)


def _answers(home: Home) -> bool:
    from idlepool.protocol.pool_client import PoolClient

    with suppress(UserError), closing(PoolClient(home, Role.ADMIN)) as client:
        client.machines()
        return True
    return False


def _diagnosis(home: Home) -> str:
    from idlepool.workstation.doctor.reaching import examine_reach

    with suppress(UserError):  # It has not got as far as writing its credentials.
        findings = examine_reach(load_credentials(home), Role.ADMIN)
        return printable(" ".join(f"{each.sentence} {each.fix}" for each in findings if each.fix))
    return ""


def _keep_manager(first: "subprocess.Popen[bytes]", successors: ExitStack, given_up: threading.Event) -> None:
    managers = chain([first], (successors.enter_context(tethered(_MANAGER, [], {})) for _ in count()))
    if not keep_running(lambda: next(managers).wait()):
        given_up.set()
        request_stop()
