"""Looks at the files and folders that jobs name: once each, however many jobs name them."""

import os
import re
import stat
from pathlib import Path
from typing import NamedTuple

from idlepool.errors import UserError
from idlepool.formats.file_names import folded, unstorable
from idlepool.formats.macros.lines import MAX_FILE_BYTES
from idlepool.formats.programs import interpreter_of, needs_of
from idlepool.formats.submit.values import did_you_mean
from idlepool.formats.systems import LINUX, THIS_SYSTEM, WINDOWS

MAX_FILES_IN_FOLDER = 100_000


class Input(NamedTuple):
    size: int
    arrivals: dict[str, str]
    """Each name that it puts at the top of the job's folder, and the path that it comes from."""
    is_folder: bool


class LocalFiles:
    """Paths are absolute, but for a `name`, which starts from `folder`. Mistakes raise UserError with no place."""

    def __init__(self, submit_folder: Path) -> None:
        self.submit_folder = os.path.abspath(submit_folder)
        self._folders: dict[str, str] = {}
        self._inputs: dict[tuple[str, str], Input] = {}
        self._programs: set[str] = set()
        self._not_files: dict[tuple[str, str], frozenset[str]] = {}
        self._uses: dict[str, dict[str, str]] = {}
        """By folder, and then by name. Folders that are really one share theirs."""
        self._real_uses: dict[str, dict[str, str]] = {}
        self._inline: dict[str, bool] = {}
        self.software_read: set[tuple[str, ...]] = set()

    def other_use(self, path: str, use: str) -> str | None:
        """Notes what the file serves as, and returns what it already served as, if that is something else."""
        folder, name = os.path.split(path)
        earlier = self._uses_in(folder).setdefault(folded(name, THIS_SYSTEM), use)
        return None if earlier == use else earlier

    def note_new_uses(self, folder: str, names: list[str], use: str) -> bool:
        """Notes what these files serve as, or nothing at all if any already serves as something else."""
        uses = self._uses_in(folder)
        added = dict.fromkeys(names if THIS_SYSTEM == LINUX else (folded(name, THIS_SYSTEM) for name in names), use)
        if are_new := all(uses[name] == use for name in uses.keys() & added.keys()):
            uses |= added
        return are_new

    def _uses_in(self, folder: str) -> dict[str, str]:
        if folder not in self._uses:
            self._uses[folder] = self._real_uses.setdefault(folded(os.path.realpath(folder), THIS_SYSTEM), {})
        return self._uses[folder]

    def initial_folder(self, name: str) -> str:
        if name not in self._folders:
            path = absolute(self.submit_folder, name)
            if not stat.S_ISDIR(_status(path, "folder").st_mode):
                raise UserError(f"{path} is not a folder")
            self._folders[name] = path
        return self._folders[name]

    def program(self, name: str) -> Input:
        found = self.file(self.submit_folder, name)
        if name not in self._programs:
            path = absolute(self.submit_folder, name)
            if not found.size:
                raise UserError(f"{path} is empty")
            try:
                with open(path, "rb") as file:
                    first_line = file.readline(1024)
            except OSError as failure:
                raise UserError(f"cannot read {path}: {failure.strerror}") from None
            if first_line.startswith(b"\xef\xbb\xbf#!"):
                fix = "Save it as UTF-8 without one."
                raise UserError(f"{path} is a script that begins with a byte-order mark, so it cannot start", fix=fix)
            if first_line.startswith(b"#!") and b"\r" in first_line and not _has_known_interpreter(name, first_line):
                fix = "Save it with Unix (LF) line endings, or run dos2unix on it."
                raise UserError(f"{path} is a script with Windows (CRLF) line endings, so it cannot start", fix=fix)
            self._programs.add(name)
        return found

    def has_inline_metadata(self, path: str) -> bool:
        """Whether it is a Python script that lists its own packages."""
        if path not in self._inline:
            self._inline[path] = _has_inline_metadata(Path(path))
        return self._inline[path]

    def file(self, folder: str, name: str) -> Input:
        known = self._inputs.get((folder, name))
        if known.is_folder if known else os.path.isdir(absolute(folder, name)):
            raise UserError(f"{absolute(folder, name)} is a folder, not a file")
        return known or self.file_or_folder(folder, name)

    def file_or_folder(self, folder: str, name: str) -> Input:
        if (found := self._inputs.get((folder, name))) is None:
            path = absolute(folder, name)
            size, is_folder = _size(path), os.path.isdir(path)
            if not name.endswith("/"):
                found = Input(size, {os.path.basename(path): path}, is_folder)
            elif is_folder:
                found = Input(size, {child: os.path.join(path, child) for child in _children(path)}, is_folder)
            else:
                raise UserError(f"{path} is not a folder", fix="Remove the slash after its name.")
            self._inputs[folder, name] = found
        return found

    def check_destination(self, folder: str, name: str) -> None:
        """Checks that a file called `name` can be written."""
        head, slash, tail = name.replace(os.sep, "/").rpartition("/")
        if (not_files := self._not_files.get((folder, head + slash))) is None:
            not_files = self._not_files[folder, head + slash] = _not_files(absolute(folder, head + slash))
        if tail in not_files or head == "/dev":
            raise UserError(f"{absolute(folder, name)} is a folder or a device", fix="Give the name of a file.")
        if THIS_SYSTEM == WINDOWS and (flaw := unstorable([tail], WINDOWS)):
            raise UserError(flaw, fix="Give it another name.")

    def are_destinations(self, folder: str, head: str, tails: list[str]) -> bool:
        """Whether `check_destination` would pass all these names, given that it has passed another after `head`."""
        is_unstorable = THIS_SYSTEM == WINDOWS and any(unstorable([tail], WINDOWS) for tail in tails)
        return not is_unstorable and self._not_files[folder, head].isdisjoint(tails)


def _has_inline_metadata(path: Path) -> bool:
    if not os.path.isfile(path) or (path.suffix.lower() != ".py" and interpreter_of(path) != "python3"):
        return False
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES)
    except (OSError, ValueError):
        return False
    return (
        re.search(rb"(?:\A\xef\xbb\xbf|^|\r)#(?: |\xc2\xa0)///(?: |\xc2\xa0)script\s", content, re.MULTILINE)
        is not None
    )


def _has_known_interpreter(name: str, first_line: bytes) -> bool:
    """Such a script is handed to its interpreter, which reads either kind of line ending."""
    needs = needs_of(name, first_line)
    return bool(needs and needs.interpreter)


def absolute(folder: str, name: str) -> str:
    path = os.path.join(folder, name)
    if ".." in name:
        # Only the file system knows where `..` leads after a symbolic link.
        head, tail = os.path.split(path)
        path = os.path.join(os.path.realpath(head), tail)
    return os.path.normpath(path)


def _status(path: str, kind: str) -> os.stat_result:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"there is no {kind} {path}", fix=_hint(path)) from None
    except OSError as failure:
        raise UserError(f"cannot read {path[:300]}: {failure.strerror}") from None


def _hint(missing: str) -> str:
    folder, name = os.path.split(missing)
    if '"' in name or "'" in name:
        return "Write the name without quotes."
    if " " in name and os.path.exists(os.path.join(folder, name.split(" ")[0])):
        return "A command names one file, or several parted by commas; a program's arguments go in `arguments`."
    if "*" in name or "/~" in missing:
        return "Neither * nor ~ is expanded here: use `queue matching` or $ENV(HOME)."
    try:
        neighbours = os.listdir(folder)[:2000]
    except OSError:
        neighbours = []
    return did_you_mean(name, [other for other in neighbours if other != name], cutoff=0.8)


def _children(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError as failure:
        raise UserError(f"cannot read {folder}: {failure.strerror}") from None


def _size(top: str) -> int:
    """The bytes in a file, or in all that a folder holds."""
    total = seen = 0
    waiting = [top]
    while waiting:
        path = waiting.pop()
        status = _status(path, "file or folder" if path == top else "file behind the link")
        if stat.S_ISDIR(status.st_mode):
            if path != top and os.path.islink(path):
                fix = "List the folder that it leads to instead."
                raise UserError(f"{path} is a symbolic link to a folder, which cannot travel", fix=fix)
            children = _children(path)
            if (seen := seen + len(children)) > MAX_FILES_IN_FOLDER:
                raise UserError(f"{top} holds more than {MAX_FILES_IN_FOLDER:,} files", fix="Pack them in an archive.")
            waiting += [os.path.join(path, child) for child in children]
        elif not stat.S_ISREG(status.st_mode):
            raise UserError(f"{path} is neither a regular file nor a folder")
        elif not os.access(path, os.R_OK):
            raise UserError(f"you may not read {path}")
        else:
            total += status.st_size
    return total


def _not_files(folder: str) -> frozenset[str]:
    """The names in a writable folder that a job's file must not replace."""
    if not os.path.isdir(folder):
        raise UserError(f"there is no folder {folder[:300]}", fix="Create it first.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UserError(f"you may not write in {folder}")
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if not entry.is_file() and os.path.exists(entry.path)]
        return frozenset(["", ".", "..", *names])
    except OSError as failure:
        raise UserError(f"cannot read {folder}: {failure.strerror}") from None
