"""Endings and failures that are the machine's doing, so that the job should run elsewhere."""

import errno

from idlepool.workstation.sandbox.interface import CannotExecute, Exit

_BY_A_SHUTDOWN_SECONDS = 2.0
_BY_ANY_FAILURE_SECONDS = 0.3
_SHUTDOWN_SIGNALS = (1, 2, 9, 15)
_SHUTDOWN_CODES = (0x40010004, 0xC000013A, 0xC000026B, 0xC0000142, *(128 + each for each in _SHUTDOWN_SIGNALS))


def seconds_of_doubt(ended: Exit) -> float:
    """How long to listen for word of a shutdown, which may reach a job, or a child of it, before the agent."""
    if ended.excess or ended.code == 0:
        return 0
    if ended.signal in _SHUTDOWN_SIGNALS or (ended.code or 0) & 0xFFFFFFFF in _SHUTDOWN_CODES:
        return _BY_A_SHUTDOWN_SECONDS
    return _BY_ANY_FAILURE_SECONDS


def what_blocked(failure: CannotExecute) -> str:
    """Empty if nothing says that the machine is at fault."""
    return "another program has the job's executable open" if failure.errno == errno.ETXTBSY else ""
