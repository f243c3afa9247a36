"""How this system starts a job that may have been written on another."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from idlepool.formats.programs import HEADER_BYTES, needs_of
from idlepool.formats.systems import MACOS, THIS_SYSTEM, WINDOWS
from idlepool.protocol.platforms import find_interpreter
from idlepool.workstation.starter.job_spec import JobSpec

_SHELL_LINE_FILE = ".idlepool-shell.cmd"
_UNIX_PLACES = ("PATH", "HOME", "TMPDIR", "TMP", "TEMP", "PWD", "SHELL")


def command_for(
    spec: JobSpec, scratch: Path, in_environment: Callable[[str], str | None] = lambda name: None
) -> list[str]:
    """May read the program, and may write a hidden file in scratch. `in_environment` finds one of the job's own."""
    program, *arguments = spec.argv
    if spec.is_shell_command and THIS_SYSTEM == WINDOWS:
        # No quoting carries every line through `cmd /c` unchanged.
        (scratch / _SHELL_LINE_FILE).write_text(f"@echo off\n{arguments[-1]}\n", encoding="oem")
        return [f"./{_SHELL_LINE_FILE}"]
    if THIS_SYSTEM == WINDOWS:  # The sandbox for Windows picks the interpreter.
        return spec.argv
    if not program.startswith("./"):
        return [(program and "/" not in program and in_environment(program)) or program, *arguments]
    header = _header(scratch, program)
    needs = needs_of(program, header)
    if not needs or not needs.interpreter:
        return spec.argv
    interpreter = in_environment(needs.interpreter)
    if not interpreter and not _starts_by_itself(header, spec.environment):
        interpreter = find_interpreter(needs.interpreter)
    return [interpreter, *needs.options, *spec.argv] if interpreter else spec.argv


def command_in_image(spec: JobSpec, scratch: Path) -> list[str]:
    """What this machine has counts for nothing there. The sandbox looks for a bare name in the image's PATH."""
    program = spec.argv[0]
    header = _header(scratch, program) if program.startswith("./") else b""
    needs = needs_of(program, header) if header else None
    if not needs or not needs.interpreter or _has_usable_first_line(header):
        return spec.argv
    return [needs.interpreter, *needs.options, *spec.argv]


def _header(scratch: Path, program: str) -> bytes:
    with open(scratch / program[2:], "rb", buffering=0) as file:
        return file.read(HEADER_BYTES)


def _has_usable_first_line(header: bytes) -> bool:
    return header.startswith(b"#!") and b"\r" not in header.partition(b"\n")[0]


def _starts_by_itself(header: bytes, environment: Mapping[str, str]) -> bool:
    """Whether the kernel can follow the script's `#!` line, which then has the last word."""
    if not _has_usable_first_line(header):
        return False
    command, *rest = os.fsdecode(header.partition(b"\n")[0][2:]).split()
    if THIS_SYSTEM == MACOS and command == "/usr/bin/python3":  # It is there even where Python is not.
        return False
    if not (os.path.isabs(command) and os.path.exists(command)):
        return False
    if os.path.basename(command) != "env" or "PATH" in environment:
        return True
    return bool(shutil.which(rest[0], path=os.defpath))


def environment_for(spec: JobSpec) -> dict[str, str]:
    """A Unix PATH, as `getenv` copies it, would leave a job on Windows without its system programs."""
    if THIS_SYSTEM != WINDOWS:
        return spec.environment
    return {name: value for name, value in spec.environment.items() if name not in _UNIX_PLACES or value[:1] != "/"}
