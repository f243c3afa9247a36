"""What a program needs in order to run, as its name and its first bytes tell."""

import posixpath
import re
import struct
from pathlib import Path
from typing import NamedTuple

from idlepool.formats.systems import ARM64, LINUX, MACOS, SYSTEMS, WINDOWS, X86, X86_64

HEADER_BYTES = 4096

_ELF_MACHINES = {3: X86, 62: X86_64, 183: ARM64, 21: "ppc64le", 22: "s390x", 243: "riscv64"}
_PE_MACHINES = {0x14C: X86, 0x8664: X86_64, 0xAA64: ARM64}
_MACH_O_CPUS = {7: X86, 0x01000007: X86_64, 0x0100000C: ARM64}
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")
_UNIVERSAL_ENTRY_BYTES = {b"\xca\xfe\xba\xbe": 20, b"\xca\xfe\xba\xbf": 32}
_MOST_SLICES = 20
"""A Java class begins as a universal binary does, but has its version, 45 or more, where the count would be."""

_WINDOWS_SCRIPTS = (".bat", ".cmd", ".ps1")
INTERPRETER_BY_SUFFIX = {".py": "python3", ".r": "Rscript", ".pl": "perl", ".rb": "ruby", ".jl": "julia"}
INTERPRETERS = tuple(INTERPRETER_BY_SUFFIX.values())
_INTERPRETER_BY_COMMAND = {name.lower(): name for name in INTERPRETERS} | {"python": "python3"}
_USUAL_FOLDERS = ("", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")
_ON_A_DRIVE = re.compile(r"[A-Za-z]:[\\/]")


class Needs(NamedTuple):
    systems: tuple[str, ...]
    processors: tuple[str, ...] = ()
    """Any of them will do. Empty for a script."""
    interpreter: str = ""
    options: tuple[str, ...] = ()
    """For the interpreter, from the `#!` line."""


def needs_of(name: str, header: bytes) -> Needs | None:
    """None for a file that does not say."""
    suffix = posixpath.splitext(name)[1].lower()
    if binary := needs_of_binary(header):
        return binary
    if suffix in _WINDOWS_SCRIPTS:
        return Needs((WINDOWS,))
    if header.startswith(b"#!"):
        return _named_in(header[2:].partition(b"\n")[0].decode(errors="replace").strip())
    if suffix in INTERPRETER_BY_SUFFIX:
        return Needs(SYSTEMS, interpreter=INTERPRETER_BY_SUFFIX[suffix])
    return None


def header_of(path: Path) -> bytes:
    """Empty for a folder, and for what a dry run lets pass, such as a URL."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(HEADER_BYTES)
    except (OSError, ValueError):
        return b""


def interpreter_of(program: Path) -> str:
    """The interpreter that `program` needs, or that it is."""
    needs = needs_of(program.name, header_of(program))
    name = program.name.lower().removesuffix(".exe")
    return (needs and needs.interpreter) or ("Rscript" if name == "r" else _INTERPRETER_BY_COMMAND.get(name, ""))


def _named_in(line: str) -> Needs:
    command, *options = line.split() or [""]
    if posixpath.basename(command) == "env" and options:
        command, *options = options[1:] if options[0] == "-S" and options[1:] else options
    folder, name = posixpath.split(command.replace("\\", "/"))
    if name in ("uv", "pipx") and "run" in options:  # The line of a script that lists its own packages.
        return Needs(SYSTEMS, interpreter="python3")
    interpreter = _INTERPRETER_BY_COMMAND.get(name.lower().removesuffix(".exe"))
    if interpreter and (folder in _USUAL_FOLDERS or _ON_A_DRIVE.match(command)):
        return Needs(SYSTEMS, interpreter=interpreter, options=tuple(options))
    return Needs((WINDOWS,) if _ON_A_DRIVE.match(command.lstrip('"')) else (LINUX, MACOS))


def needs_of_binary(header: bytes) -> Needs | None:
    try:
        system, processors = _built_for(header)
    except struct.error:
        return None
    known = tuple(dict.fromkeys(filter(None, processors)))
    return Needs((system,), known) if system else None


def _built_for(header: bytes) -> tuple[str, list[str | None]]:
    magic = header[:4]
    if magic == b"\x7fELF":
        (machine,) = struct.unpack_from(">H" if header[5:6] == b"\2" else "<H", header, 18)
        return LINUX, [_ELF_MACHINES.get(machine)]
    if magic.startswith(b"MZ"):
        signature, machine = struct.unpack_from("<4sH", header, *struct.unpack_from("<I", header, 0x3C))
        return WINDOWS if signature == b"PE\0\0" else "", [_PE_MACHINES.get(machine)]
    if magic in _MACH_O:
        return MACOS, [_MACH_O_CPUS.get(struct.unpack_from("<I", header, 4)[0])]
    if (step := _UNIVERSAL_ENTRY_BYTES.get(magic)) and (count := struct.unpack_from(">I", header, 4)[0]) < _MOST_SLICES:
        return MACOS, [_MACH_O_CPUS.get(struct.unpack_from(">I", header, 8 + at * step)[0]) for at in range(count)]
    return "", []
