"""The files and submit commands that turn calls into jobs."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from idlepool.formats.submit.file_lists import is_url, split_file_list
from idlepool.submitter import tenancy
from idlepool.submitter.api.describing import Template, command_named, source_of
from idlepool.submitter.executor.calls import Call
from idlepool.submitter.executor.own_modules import OwnModules
from idlepool.submitter.executor.packages import PYTHON, Packages
from idlepool.submitter.submitting import Source

_OURS = frozenset(
    ("executable", "shell", "arguments", "transfer_executable", "initialdir", "output", "error", "log", "hold",
     "transfer_output_files", "transfer_output_remaps", "output_destination", "should_transfer_files",
     "when_to_transfer_output", "preserve_relative_paths", "software", "packages", "leave_in_queue", "universe")
)  # fmt: skip
_WORKER = "idlepool_worker.py"


class Recipe:
    def __init__(self, packages: Packages, commands: Mapping[str, object], *, brings_python: bool) -> None:
        given = {name: value for name, value in commands.items() if value is not None}
        if taken := [name for name in given if command_named(name) in _OURS]:
            raise ValueError(f"the Executor sets {taken[0]} itself, so commands cannot")
        source_of(given, None, None, lambda _: None)  # For its mistakes.
        listed = [given.pop(name) for name in list(given) if command_named(name) == "transfer_input_files"]
        self._inputs = [_from_here(name) for each in listed for name in _names(each)]
        self._commands = {
            name: _from_here(os.fspath(value)) if _is_a_file(command_named(name), value) else value  # type: ignore[call-overload]
            for name, value in given.items()
        }
        self._software = packages.files() if brings_python else {}
        self.packages, self.modules = packages, OwnModules(packages)
        if not brings_python:
            self.modules.include("cloudpickle")

    def lay_out(self, calls: Sequence[Call], folder: Path, tenant: str) -> Source:
        """In the empty `folder`, where each job's `.result`, `.out` and `.err` will arrive."""
        shutil.copyfile(Path(__file__).with_name("worker.py"), folder / _WORKER)
        self.modules.write(folder / "modules.zip")
        for name, text in self._software.items():
            (folder / name).write_text(text, encoding="utf-8")
        numbers: dict[bytes, int] = {}
        items = []
        for proc, call in enumerate(calls):
            items.append({"function": f"{numbers.setdefault(call.function, len(numbers))}.function"})
            (folder / f"{proc}.calls").write_bytes(call.arguments)
        for function, number in numbers.items():
            (folder / f"{number}.function").write_bytes(function)
        commands = {
            "executable": folder / _WORKER,
            "initialdir": folder,
            "arguments": [Template("$(Process)"), Template("$(function)"), PYTHON],
            "transfer_input_files": [Template("$(Process).calls, $(function)"), "modules.zip", *self._inputs],
            "transfer_output_files": Template("$(Process).result"),
            "output": Template("$(Process).out"),
            "error": Template("$(Process).err"),
            "software": folder / "requirements.txt" if self._software else None,
            "batch_name": f"{os.path.basename(sys.argv[0]) or 'python'} ({tenant[:4]})",
            **self._commands,
            f"+{tenancy.ATTRIBUTE}": tenant,
        }
        return source_of(commands, None, items, lambda _: None)


def _names(listed: Any) -> list[str]:
    if isinstance(listed, str):
        return split_file_list(listed)
    return list(map(os.fspath, listed if isinstance(listed, list | tuple) else [listed]))


def _is_a_file(command: str, value: object) -> bool:
    """An image may also be named in a registry."""
    if not isinstance(value, str | os.PathLike):
        return False
    return command == "input" or (command == "container_image" and os.path.exists(value))


def _from_here(name: str) -> str:
    """The jobs' own folder is not the caller's."""
    return name if is_url(name) else os.path.join(os.getcwd(), name)
