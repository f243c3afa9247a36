"""A command line as a submit file, for `idlepool run`."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from idlepool.errors import UserError
from idlepool.formats.arguments import join_environment
from idlepool.formats.submit.file_lists import is_url
from idlepool.protocol.files import is_text

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/proc", "/sys", "/dev", "/System")
_SOFTWARE_COMMANDS = ("packages", "software", "container_image")
_OPTION_WITH_VALUE = re.compile(r"(--?[\w-]+=)?(.*)", re.DOTALL)


class Order(NamedTuple):
    command: Sequence[str]
    inputs: Sequence[str]
    variables: Sequence[str]
    """Each NAME=value, or a NAME whose value is the caller's."""
    settings: Mapping[str, str | None]
    """Submit commands."""
    guesses_inputs: bool


def write_submit_file(order: Order, folder: Path, say: Callable[[str], None]) -> Path:
    """In the empty `folder`, where the job's `stdout` and `stderr` will arrive."""
    program, *arguments = order.command
    parcel = _Parcel(folder / "inputs")
    for name in order.inputs:
        if not is_url(name):
            parcel.add(name)
    if order.guesses_inputs:
        arguments = [parcel.add_if_named(argument) for argument in arguments]
    is_sent = _is_own_file(program)
    if sent := [program] * is_sent + parcel.descriptions:
        say(f"Sending {', '.join(sent)}.")
    brings_it = any(map(order.settings.get, _SOFTWARE_COMMANDS)) and not os.path.dirname(program)
    executable, *lead = [program] if is_sent or brings_it else _installed(program)
    commands = {
        "executable": executable,
        "transfer_executable": str(is_sent),
        "transfer_input_files": ",".join([f"{parcel.root}/"] * bool(parcel.descriptions) + _urls(order.inputs)),
        "output": str(folder / "stdout"),
        "error": str(folder / "stderr"),
        "batch_name": f"run {os.path.basename(program)}",
        "environment": _environment(order.variables),
        **order.settings,
    }
    lines = [f"{name} = {_one_line(value)}" for name, value in commands.items() if value]
    lines.append(f"+Arguments = {_inert([*lead, *arguments])}")
    path = folder / "run.sub"
    path.write_text("\n".join([*lines, "queue\n"]), encoding="utf-8")
    return path


class _Parcel:
    """Links to the inputs, laid out as the job is to find them: listed one by one, they would lose their folders."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.descriptions: list[str] = []

    def add_if_named(self, argument: str) -> str:
        option, value = re.findall(_OPTION_WITH_VALUE, argument)[0]
        return option + self.add(value) if _is_own_file(value) else argument

    def add(self, written: str) -> str:
        """Returns the name by which the job finds it."""
        source = Path(os.path.abspath(written))
        if not written or not source.exists():
            raise UserError("there is no such input", file=written)
        if source == Path.cwd():
            raise UserError(f"--input {written} is this whole folder", fix="Name the files and folders in it.")
        is_below = source.is_relative_to(Path.cwd())
        name = source.relative_to(Path.cwd()).as_posix() if is_below else source.name
        link = self.root / name
        if not is_below and any(each.exists() and not each.samefile(source) for each in (link, Path(name))):
            raise UserError(f"it would arrive as {name}, which names another file", file=written, fix="Rename one.")
        if not link.exists() or (source.is_dir() and not link.is_symlink()):
            shutil.rmtree(link, ignore_errors=True)  # Links to some of its files.
            link.parent.mkdir(parents=True, exist_ok=True)
            _link(source, link)
            self.descriptions.append(name if is_below else f"{written} (as {name})")
        return written if not os.path.isabs(written) and ".." not in Path(written).parts else name


def _link(source: Path, link: Path) -> None:
    if sys.platform != "win32":
        link.symlink_to(source)
    elif source.is_dir():  # There, links need a privilege.
        shutil.copytree(source, link)
    else:
        shutil.copyfile(source, link)


def _is_own_file(name: str) -> bool:
    """The system's files are the workstation's to supply."""
    if not os.path.isfile(name):
        return False
    systems = [os.environ.get("SYSTEMROOT", r"C:\Windows")] if sys.platform == "win32" else _SYSTEM_FOLDERS
    path = Path(os.path.normpath(name))
    return not os.path.isabs(name) or not any(map(path.is_relative_to, systems))


def _installed(program: str) -> list[str]:
    if os.path.isabs(program):
        return [program]
    if program and not os.path.dirname(program) and sys.platform != "win32":
        return ["/usr/bin/env", "--", program]  # Which looks along the workstation's PATH.
    if found := shutil.which(program):
        return [os.path.abspath(found)]
    raise UserError(f"there is no program {program!r}")


def _urls(inputs: Sequence[str]) -> list[str]:
    return [name.replace(",", "%2C") for name in inputs if is_url(name)]


def _environment(written: Sequence[str]) -> str:
    variables = {}
    for name, equals, value in (each.partition("=") for each in written):
        if not name or not (equals or name in os.environ):
            raise UserError(f"--env: there is no variable {name!r}", fix="Write NAME=value.")
        variables[name] = value if equals else os.environ[name]
    text = join_environment(variables).replace('"', '""').replace("$$(", "$$(DOLLARDOLLAR)(")
    return f'"{text}"' if text else ""


def _one_line(value: str) -> str:
    if not value.isprintable() or value.rstrip().endswith("\\"):
        raise UserError(f"{value!a} has a control character in it, or ends in a backslash")
    return value.replace("$", "$(DOLLAR)")


def _inert(words: Sequence[str]) -> str:
    """A ClassAd string of quoted words. A quote follows each `$`, so that neither submit nor a match sees a macro."""
    if flawed := next((word for word in words if not is_text(word)), None):
        raise UserError(f"{flawed!a} is not UTF-8 text")
    quoted = ("$".join("'" + piece.replace("'", "''") + "'" for piece in word.split("$")) for word in words)
    plain = (word if re.fullmatch(r"[\w./=:,+-]+", word) else each for word, each in zip(words, quoted, strict=True))
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in " ".join(plain).encode()
    )
    return f'"{"".join(escaped)}"'
