"""Turns a job's arguments into the one line of text that Windows starts a program with."""

import errno
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath, PureWindowsPath
from subprocess import list2cmdline
from typing import NamedTuple

from idlepool.formats.programs import INTERPRETER_BY_SUFFIX
from idlepool.workstation.sandbox.interface import CannotExecute

_LONGEST_LINE, _LONGEST_BATCH_LINE = 32766, 8191
_BY_ENDING = INTERPRETER_BY_SUFFIX | {".ps1": "powershell", ".sh": "bash", ".js": "node"}
_POWERSHELL_OPTIONS = ("-NoLogo", "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File")
_PLAIN_TO_CMD = re.compile(r"[A-Za-z0-9_.:/\\+@#$*?-]+")

Interpreters = Mapping[str, PurePath]


class Command(NamedTuple):
    program: str
    line: str
    variables: dict[str, str]
    """What the line needs in the environment."""


def command_for(
    program: PureWindowsPath,
    head: bytes,
    arguments: Sequence[str],
    find: Callable[[str], PurePath | None],
    cmd: PurePath,
) -> Command:
    """`head` is how the program's file begins, and `find` gives the interpreter of a name. Raises `CannotExecute`."""
    if any("\0" in each for each in arguments):
        raise CannotExecute(errno.EINVAL, "an argument holds a NUL character")
    # Windows drops trailing dots and spaces, and would hand such a batch file to cmd.exe by itself, unquoted.
    ending = PureWindowsPath(program.name.rstrip(". ")).suffix.lower()
    if ending in (".bat", ".cmd"):
        return _batch(cmd, [str(program), *arguments])
    if head.startswith(b"MZ"):
        return _direct([str(program), *arguments])
    name, *options = _named_in(head) or [_BY_ENDING.get(ending, "")]
    if PureWindowsPath(name).name in ("uv", "pipx") and "run" in options:  # The job has brought its packages.
        name, options = "python3", []
    if not name:
        fix = "If it is a script, give it an ending such as .bat or .py, or a first line such as #!/usr/bin/env python3"
        raise CannotExecute(errno.ENOEXEC, f"it is no program for Windows. {fix}")
    if not (interpreter := find(name)):
        raise CannotExecute(errno.ENOENT, f"its interpreter, {name}, is not installed for jobs on the workstation")
    if interpreter.stem.lower() in ("powershell", "pwsh"):
        if ending != ".ps1":
            raise CannotExecute(errno.ENOEXEC, "PowerShell runs only files whose names end in .ps1")
        options = list(_POWERSHELL_OPTIONS)
    return _direct([str(interpreter), *options, str(program), *arguments])


def interpreter_called(path: str, interpreters: Interpreters) -> PurePath | None:
    """By its last name alone, so that /usr/bin/python3 means this machine's Python."""
    return next((found for known, found in interpreters.items() if known.lower() == last_name(path)), None)


def last_name(path: str) -> str:
    return PureWindowsPath(path).name.lower().removesuffix(".exe")


def _named_in(head: bytes) -> list[str]:
    line = head.decode("utf-8-sig", errors="replace").partition("\n")[0]
    words = [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', line[2:])] if line.startswith("#!") else []
    if words and PureWindowsPath(words[0]).name == "env":
        return words[2:] if words[1:2] == ["-S"] else words[1:]
    return words


def _direct(argv: Sequence[str]) -> Command:
    line = list2cmdline(argv)
    _check_length(line, _LONGEST_LINE)
    return Command(argv[0], line, {})


def _batch(cmd: PurePath, argv: Sequence[str]) -> Command:
    """Nothing escapes % on cmd.exe's command line. But it expands only once, so such text travels in a variable."""
    words, variables = [], {}
    for position, text in enumerate(argv):
        if re.search(r'["\r\n\x1a]', text):
            cause = f"a batch file cannot be given a double quote or a line break, as in argument {position}"
            raise CannotExecute(errno.EINVAL, f"{cause}. Pass that text in a file")
        if "%" in text:
            variables[f"IDLEPOOL_ARGUMENT_{position}"] = text
            text = f"%IDLEPOOL_ARGUMENT_{position}%"
        words.append(text if position and _PLAIN_TO_CMD.fullmatch(text) else f'"{text}"')
    line = f'"{cmd}" /d /e:on /v:off /s /c "{" ".join(words)}"'
    _check_length(line + "".join(variables.values()), _LONGEST_BATCH_LINE)
    return Command(str(cmd), line, variables)


def _check_length(line: str, longest: int) -> None:
    if len(line.encode("utf-16-le", "surrogatepass")) // 2 > longest:
        raise CannotExecute(errno.E2BIG, f"its arguments pass Windows' limit of {longest:,} characters")
