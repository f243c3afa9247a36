"""Which failures to lay out a job's files are the job's own, and would be the same on any machine."""

import errno

from idlepool.formats.userlog import RunUsage
from idlepool.protocol.channel import Faulted
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import HoldCode
from idlepool.workstation.starter.web_address import Hopeless
from idlepool.workstation.starter.workspace import UnfitInput

GONE_FROM_STORE = (404, 410)
_NAMES_CLASH = (errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR, errno.EISDIR)


def fault_of_the_job(failure: Exception) -> Faulted | None:
    match failure:
        case Hopeless():
            return _fault(str(failure), failure.subcode)
        case Refused() if failure.status in GONE_FROM_STORE:
            return _fault(f"an input is lost ({failure}): submit again", errno.ENOENT)
        case UnfitInput():
            return _fault(f"the inputs cannot be laid out: {failure}", errno.EINVAL)
        case OSError() if failure.errno in _NAMES_CLASH:
            return _fault(f"the inputs cannot be laid out: {failure.strerror}", failure.errno)
    return None


def _fault(reason: str, subcode: int | None) -> Faulted:
    return Faulted(reason, HoldCode.TRANSFER_INPUT_ERROR, subcode or 0, RunUsage())
