"""One sensor's trial, as a finding for `idlepool doctor`."""

from collections.abc import Callable

from idlepool.workstation.findings import Finding, Verdict


def tried(topic: str, trial: Callable[[], str], on_failure: Verdict, fix: str = "") -> Finding:
    """`trial` says what works, or raises OSError."""
    try:
        return Finding(topic, Verdict.HOLDS, trial())
    except OSError as failure:
        return Finding(topic, on_failure, f"This does not work here: {failure}.", fix)
