"""The text of what a Linux install puts in place."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from idlepool.app import restarting
from idlepool.app.install.plan import Plan, Role, Scope
from idlepool.relaunch import LOG_VARIABLE
from idlepool.watchdog import backstop_seconds
from idlepool.workstation.window.desktop_entry import exec_value

ACCOUNTS: dict[Role, str] = {"agent": "idlepool", "manager": "idlepool-manager"}
UNITS: dict[Role, str] = {"agent": "idlepool.service", "manager": "idlepool-manager.service"}
_HEADING = "# Written by `idlepool install`, which replaces it. Put changes in `systemctl edit`.\n"

# Only root may move a process from one delegated tree to another, so agent and jobs must share this slice. Its weight
# is the least that is not `idle`: an idle group never preempts, and the agent must wake to freeze its jobs. Inside
# the service the agent has an ordinary weight and each job is idle. With no dash in its name it is beside user.slice.
SLICE = f"""{_HEADING}[Unit]
Description=idlepool's agent and its jobs

[Slice]
CPUWeight=1
IOWeight=1
"""

# No Protect* or Private* setting: they cover parts of /proc, and the kernel then refuses the sandbox its own /proc.
_SYSTEM_AGENT = """\
Slice=idlepool.slice
Delegate=yes
RuntimeDirectory=idlepool
"""
_SYSTEM_MANAGER = """\
LimitNOFILE=65536
NoNewPrivileges=yes
PrivateTmp=yes
ProtectSystem=full
ProtectHome=yes
"""

POLKIT_RULE = """\
// Lets idlepool's service keep the machine awake for jobs, and send them away before sleep or shutdown.
polkit.addRule(function (action, subject) {
    var allowed = [
        "org.freedesktop.login1.inhibit-block-sleep",
        "org.freedesktop.login1.inhibit-delay-sleep",
        "org.freedesktop.login1.inhibit-delay-shutdown"
    ];
    if (subject.user == "idlepool" && allowed.indexOf(action.id) >= 0) {
        return polkit.Result.YES;
    }
});
"""

APPARMOR_PROFILE = """\
# Lets bubblewrap make the user namespace that idlepool's sandbox needs.
abi <abi/4.0>,
profile idlepool-bwrap /usr/bin/bwrap flags=(unconfined) {
  userns,
}
"""


def wanted_by(scope: Scope) -> str:
    return "multi-user.target" if scope == "system" else "default.target"


def service_unit(plan: Plan, command: Sequence[str]) -> str:
    particular = "Delegate=yes\n" if plan.role == "agent" else ""
    after = ""
    if plan.scope == "system":
        particular = f"User={ACCOUNTS[plan.role]}\n{_SYSTEM_AGENT if plan.role == 'agent' else _SYSTEM_MANAGER}"
        # Units stop in the reverse order, so the agent can still hand its jobs back at shutdown.
        after = "After=network.target systemd-logind.service\n"
        if plan.role == "manager":  # It lists this machine's addresses as it starts.
            after = "Wants=network-online.target\nAfter=network-online.target\n"
    # In ExecStart, `$` is special in the arguments but not in the program's path.
    words = (_quoted(word.replace("$", "$$") if place else word) for place, word in enumerate(command))
    # A migration takes as long as it takes. SIGALRM logs where each thread was, and leaves no core full of secrets.
    return f"""{_HEADING}[Unit]
Description=idlepool {plan.role}
{after}StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={" ".join(words)}
{particular}Restart=on-failure
RestartSec=5
TimeoutStartSec={"infinity" if plan.role == "manager" else "10min"}
WatchdogSec={backstop_seconds(plan.role):g}
WatchdogSignal=SIGALRM
KillMode=mixed
OOMPolicy=continue
TimeoutStopSec=20

[Install]
WantedBy={wanted_by(plan.scope)}
"""


def restarting_script(command: Sequence[str], log: Path) -> str:
    """`restarting.keep_running`, without the memory of a second Python."""
    return f"""\
# Written by `idlepool install`, which replaces it. Autostart runs it, since autostart restarts nothing.
export {LOG_VARIABLE}={shlex.quote(str(log))}
short_lives=0
while :; do
    began=$(date +%s)
    {shlex.join(command)} </dev/null >>"${LOG_VARIABLE}" 2>&1 && exit
    short_lives=$(($(date +%s) - began < {restarting.SHORT_LIFE_SECONDS} ? short_lives + 1 : 0))
    [ $short_lives -lt {restarting.MOST_SHORT_LIVES} ] || exit 1
    sleep {restarting.PAUSE_SECONDS}
done
"""


def autostart_entry(command: Sequence[str]) -> str:
    return f"""\
[Desktop Entry]
Type=Application
Name=idlepool
Comment=Runs a pool's jobs on machines whose owners are away
Exec={exec_value(command)}
Terminal=false
StartupNotify=false
"""


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w/.=-]+", word):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%").replace("\n", "\\n") + '"'
