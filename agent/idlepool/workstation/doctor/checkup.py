"""Everything that the doctor examines, in the order in which an owner would ask."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Role
from idlepool.protocol.credentials import Credentials, find_credentials, load_credentials
from idlepool.protocol.grants import Grants
from idlepool.workstation.control.client import AgentNotRunning, ControlClient
from idlepool.workstation.control.messages import GetStatus, MachineStatus
from idlepool.workstation.doctor.reaching import examine_reach
from idlepool.workstation.doctor.rounds import Examination, carry_out, failure_of
from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.slots.policy import Policy
from idlepool.workstation.slots.policy_file import load_policy, owners_path
from idlepool.workstation.waiting_invite import has_invite, read_invite

_PATIENCE_SECONDS = 30


def examine_machine(home: Home) -> Iterator[Finding]:
    status, of_agent = _examine_agent(home)
    yield from of_agent
    policy, of_policy = _examine_policy(Path(status.policy_file) if status else home.policy_file)
    yield from of_policy
    settings, is_ours = policy.settings, _can_write(home.state)
    is_hearsay = home.public and not is_ours
    # Beside the agent's scratch, so on the same kind of disk, but never in it.
    with tempfile.TemporaryDirectory(prefix="doctor-", dir=home.state if is_ours else None) as folder:
        examinations: dict[str, Examination] = {
            "Keyboard and mouse": partial(_examine_presence, policy.dedicated),
            "Logins": _examine_logins,
            **_of_conditions(policy),
            "Sandbox": partial(_examine_sandbox, Path(folder, "scratch"), settings.grants),
            "Pool": partial(_pool_by_hearsay, status) if is_hearsay else partial(_examine_pool, home, status),
        }
        yield from carry_out(examinations, _PATIENCE_SECONDS)


def _can_write(folder: Path) -> bool:
    """On Windows, `os.access` takes no notice of access rules. Whoever may list a private folder may write in it."""
    try:
        os.listdir(folder)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _of_conditions(policy: Policy) -> dict[str, Examination]:
    settings, start_idle_seconds = policy.settings, policy.numbers.get("StartIdleTime", 0)
    if sys.platform == "linux":
        from idlepool.workstation.conditions import examination as conditions
        from idlepool.workstation.doctor.tray_host import examine_tray_host

        return {
            "Memory": partial(conditions.examine_memory, settings),
            "Battery": partial(conditions.examine_battery, settings),
            "Heat": partial(conditions.examine_heat, settings),
            "Metered network": conditions.examine_network,
            "Sleep": partial(conditions.examine_sleep_locks, settings),
            "Sleep timer": partial(conditions.examine_sleep_timers, settings, start_idle_seconds),
            "Tray": examine_tray_host,
        }
    if sys.platform == "win32":
        from idlepool.workstation.windows.conditions import examine
    else:
        from idlepool.workstation.macos.conditions import examine
    return {"Memory and power": partial(examine, settings, start_idle_seconds)}


def _examine_agent(home: Home) -> tuple[MachineStatus | None, list[Finding]]:
    try:
        status = ControlClient(home.control_socket).ask(GetStatus())
    except AgentNotRunning as absence:
        return None, [Finding("Agent", Verdict.WEAK, "No agent is running, so no job runs here.", absence.fix)]
    except UserError as mistake:
        return None, [failure_of("Agent", mistake)]
    # The agent may see what the doctor cannot: it has its own account, display and bus.
    problems = [
        Finding("Agent", Verdict.FAILS if problem.blocking else Verdict.WEAK, problem.sentence)
        for problem in status.problems
        if problem.code not in ("policy", "manager")
    ]
    said = "" if any(problem.sentence in status.reason for problem in status.problems) else f" {status.reason}"
    return status, [Finding("Agent", Verdict.HOLDS, f"Running as {status.name}.{said}"), *problems]


def _examine_policy(path: Path) -> tuple[Policy, list[Finding]]:
    try:
        policy = load_policy(owners_path(path))
    except UserError as mistake:
        finding = failure_of("Policy", mistake)
        return load_policy(None), [finding._replace(fix=finding.fix or "Mend it with `idlepool policy edit`.")]
    sentence = f"{path} loads." if owners_path(path) else "You have no policy file, so the desktop preset applies."
    doubts = [Finding("Policy", Verdict.WEAK, warning) for warning in policy.warnings]
    return policy, [Finding("Policy", Verdict.HOLDS, sentence), *doubts]


# These three import late, so that a part which cannot even load is a finding too.


def _examine_presence(dedicated: bool) -> list[Finding]:
    if sys.platform == "win32":
        from idlepool.workstation.windows.presence import examine
    elif sys.platform == "darwin":
        from idlepool.workstation.macos.presence import examine
    else:
        from idlepool.workstation.presence.examination import examine

    if dedicated:
        return [
            Finding(
                "Keyboard and mouse", Verdict.ABSENT, "The policy never waits for an owner, so no sensor is needed."
            )
        ]
    return examine()


def _examine_logins() -> list[Finding]:
    if sys.platform == "win32":
        from idlepool.workstation.windows.logins import examine
    elif sys.platform == "darwin":
        from idlepool.workstation.macos.logins import examine
    else:
        from idlepool.workstation.logins.examination import examine

    return examine()


def _examine_sandbox(scratch_root: Path, grants: Grants) -> list[Finding]:
    if sys.platform == "win32":
        from idlepool.workstation.windows.sandbox import examine
    elif sys.platform == "darwin":
        from idlepool.workstation.macos.sandbox import examine
    else:
        from idlepool.workstation.sandbox.examination import examine

    return asyncio.run(examine(scratch_root, grants))


def _examine_pool(home: Home, status: MachineStatus | None) -> list[Finding]:
    known = find_credentials(home)
    if has_invite(home) and not (known and Role.MACHINE in known.tokens):
        return _examine_joining(home, status)
    credentials = load_credentials(home)
    if Role.MACHINE in credentials.tokens:
        return examine_reach(credentials, Role.MACHINE)
    fix = "To lend it too, join with an invite from `idlepool invite --machine`."
    role = Role.USER if Role.USER in credentials.tokens else Role.ADMIN
    return [Finding("Pool", Verdict.ABSENT, "This home only submits jobs.", fix), *examine_reach(credentials, role)]


def _examine_joining(home: Home, status: MachineStatus | None) -> list[Finding]:
    invite, proxy = read_invite(home)
    findings = examine_reach(Credentials(invite.addresses, "", "", {}, proxy=proxy), Role.MACHINE)
    if any(finding.verdict is Verdict.FAILS for finding in findings):
        return findings
    if status is None:
        return [Finding("Pool", Verdict.FAILS, "This machine has an invite, but has not used it.", "Start its agent.")]
    return _pool_by_hearsay(status)


def _pool_by_hearsay(status: MachineStatus | None) -> list[Finding]:
    """The system agent's credentials are not for other accounts to read."""
    if status is None:
        return [Finding("Pool", Verdict.WEAK, "Only the system's agent knows its pool.", "Start its service.")]
    if status.connected:
        return [Finding("Pool", Verdict.HOLDS, "Joined, and the agent is connected to the manager.")]
    causes = [problem.sentence for problem in status.problems if problem.code == "manager"]
    return [Finding("Pool", Verdict.FAILS, " ".join(causes) or "The agent is not connected to a manager.")]
