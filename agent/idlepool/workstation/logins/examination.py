"""What `idlepool doctor` says about logins."""

import sys

assert sys.platform == "linux"

from idlepool.home import Home, machine_root, system_is_installed
from idlepool.text import count_of
from idlepool.workstation.findings import Finding, Verdict
from idlepool.workstation.logins.login import Source
from idlepool.workstation.logins.roll_call import call_roll

_TOPIC = "Logins"


def examine() -> list[Finding]:
    if Home.current().apart:
        return [Finding(_TOPIC, Verdict.ABSENT, "IDLEPOOL_HOME is set, so other logins and agents are not looked for.")]
    roll = call_roll(machine_root())
    fix = "Install systemd-logind or elogind."
    if roll.fault:
        return [Finding(_TOPIC, Verdict.FAILS, roll.fault)]
    if roll.source is Source.NONE:
        verdict = Verdict.FAILS if system_is_installed() else Verdict.WEAK
        return [Finding(_TOPIC, verdict, "Nothing lists the logins, so someone at another screen is not seen.", fix)]
    listed = f"{roll.source} lists {count_of(sum(not login.greeter for login in roll.logins), 'login')}"
    if roll.source is Source.UTMP:
        return [Finding(_TOPIC, Verdict.WEAK, f"{listed}, but may miss a remote desktop.", fix)]
    return [Finding(_TOPIC, Verdict.HOLDS, f"{listed}.")]
