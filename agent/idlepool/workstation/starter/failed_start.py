"""The kernel's reasons for not running a program, in words that say what to do."""

import errno

from idlepool.formats.userlog import RunUsage
from idlepool.protocol.channel import Faulted
from idlepool.protocol.ids import HoldCode
from idlepool.workstation.sandbox.interface import CannotExecute, Launch


def why_it_cannot_run(launch: Launch, failure: CannotExecute) -> str:
    program = launch.argv[0]
    if launch.software and launch.software.is_root and failure.errno == errno.ENOENT:
        lacked = "its interpreter or loader" if program.startswith("./") else "it"
        return f"cannot run {program}: the image lacks {lacked}"
    return f"cannot run {program}: {_cause(_first_line(launch), failure.errno) or failure.strerror}"


def _first_line(launch: Launch) -> bytes:
    """Empty unless the program travelled with the job."""
    if not launch.argv[0].startswith("./"):
        return b""
    try:
        with (launch.scratch / launch.argv[0]).open("rb") as file:
            return file.readline(256)
    except OSError:
        return b""


def _cause(first_line: bytes, error: int | None) -> str:
    if first_line.startswith(b"#!") and error in (errno.ENOENT, errno.EACCES) and (words := first_line[2:].split()):
        interpreter = words[0].decode(errors="replace")
        return f"its interpreter, {interpreter}, is not among the workstation's system programs. Name one in /usr/bin"
    if first_line.startswith(b"\x7fELF"):
        lack = "its loader is missing here. Link it statically" if error == errno.ENOENT else ""
        return "it is built for another kind of machine" if error == errno.ENOEXEC else lack
    if first_line.startswith(b"MZ") and error == errno.ENOEXEC:
        return "it is a Windows program that this machine cannot run"
    if first_line and error == errno.ENOEXEC:
        return "it is no program for this system. If it is a script, begin it with a line such as #!/bin/sh"
    return ""


def cannot_start(mistake: ValueError) -> Faulted:
    reason = f"the job cannot be started: {mistake}"
    return Faulted(reason, HoldCode.FAILED_TO_CREATE_PROCESS, errno.EINVAL, RunUsage())
