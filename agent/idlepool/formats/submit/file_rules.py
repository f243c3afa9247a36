"""The rules for a job's files: what travels to it, and where what it writes goes."""

import os
import re
from collections.abc import Callable
from pathlib import PurePath, PureWindowsPath
from typing import Any
from urllib.parse import unquote, urlsplit

from idlepool.errors import UserError
from idlepool.formats.submit import values
from idlepool.formats.submit.file_lists import NO_FILE, is_no_file, is_url, parse_remaps, split_file_list, with_slashes
from idlepool.formats.submit.job import TOO_LATE, Job
from idlepool.formats.submit.local_files import Input, absolute
from idlepool.formats.submit.universes import AT_HOME, image_command, universe_of
from idlepool.text import excerpt

Attributes = dict[str, Any]
"""Values and expressions by attribute name. None stands for an attribute that the job lacks."""
Rule = Callable[[Job], Attributes]

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "C:/Windows")
"""Every job may read them."""
_AN_INPUT = "an input"
_DISK_STEP_KIB = 128 * 1024
_DISK_ROOM_KIB = 100 * 1024


def initial_folder(job: Job) -> str:
    return job.read("initialdir", job.files.initial_folder) or job.files.submit_folder


def _should_transfer(job: Job) -> str | None:
    return job.read("should_transfer_files", lambda text: values.choice(text, ("YES", "NO", "IF_NEEDED"), "YES", "NO"))


def manner(job: Job) -> Attributes:
    """Whether and when files move, and what a machine must grant for that."""
    should = _should_transfer(job)
    times = ("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS")
    when = job.read("when_to_transfer_output", lambda text: values.choice(text, times))
    readable = job.read("readable_folders", values.folders) or []
    writable = job.read("writable_folders", values.folders) or []
    if should == "NO" and universe_of(job) not in AT_HOME:
        writable = list(dict.fromkeys([*writable, initial_folder(job)]))
        if (name := job.text("executable")) and job.read("transfer_executable", values.boolean) is not False:
            program = PurePath(absolute(job.files.submit_folder, name))
            if not any(map(program.is_relative_to, (*_SYSTEM_FOLDERS, *readable, *writable))):
                readable.append(str(program.parent))
        for command in (
            "transfer_input_files",
            "transfer_output_files",
            "transfer_output_remaps",
            "output_destination",
        ):
            if values.unquoted(job.text(command)):
                cause = f"{command} names files to move, but should_transfer_files is NO"
                raise job.place("should_transfer_files").error(cause, "Set it to YES.")
    return {
        "ShouldTransferFiles": should,
        "WhenToTransferOutput": when,
        "PreserveRelativePaths": job.read("preserve_relative_paths", values.boolean),
        "WantReadableFolders": readable or None,
        "WantWritableFolders": writable or None,
    }


def urls(job: Job) -> Attributes:
    """The workstation moves these itself."""
    destination = values.unquoted(job.text("output_destination"))
    if destination and not is_url(destination):
        fix = "For a folder of your own, use initialdir or transfer_output_remaps."
        job.findings.refuse(
            job.place("output_destination"), f"output_destination: {excerpt(destination)} is not a URL", fix
        )
    named = {
        "transfer_input_files": split_file_list(values.unquoted(job.text("transfer_input_files"))),
        "transfer_output_remaps": list(_remaps(job).values()),
        "output_destination": [destination],
    }
    found = [(command, name) for command, names in named.items() for name in names if is_url(name)]
    for command, url in found:
        _check_url(job, command, url)
    return {"OutputDestination": destination or None, "WantUrlTransfers": True if found else None}


def _check_url(job: Job, command: str, url: str) -> None:
    scheme = url.partition(":")[0].lower()
    if scheme not in ("http", "https"):
        cause = f"{command}: {scheme}:// URLs such as {excerpt(url)} are not supported"
        job.findings.refuse(job.place(command), cause, "Use http://, https:// or a file of your own.")
    elif universe_of(job) in AT_HOME:
        job.findings.refuse(job.place(command), f"{command}: no URL is moved for a job that runs on this machine")
    elif "$$(" not in url:
        try:
            parts = urlsplit(url)
            is_sound = parts.hostname and parts.port != 0 and url.isprintable() and " " not in url
        except ValueError:
            is_sound = False
        if not is_sound:
            fix = "Write it as https://host/path, with %20 for a space and commas between URLs."
            raise job.place(command).error(f"{command}: {excerpt(url)} is not a URL", fix)


def _fetched(job: Job, url: str) -> Input:
    name = unquote(url.partition("#")[0].partition("?")[0].partition("://")[2].partition("/")[2].rpartition("/")[2])
    if name in ("", ".", "..") and url.lower().startswith("http"):
        raise job.place("transfer_input_files").error(f"{excerpt(url)} names no file", "List each file's own URL.")
    return Input(0, {name: url}, is_folder=True)


def inputs(job: Job) -> Attributes:
    """The program and all that travels with it, which together decide the default for RequestDisk."""
    folder = initial_folder(job)
    attributes, program = _program(job)
    travelling = [("executable", program)] if program else []

    stdin = with_slashes(job.text("input"))
    if stdin and not is_no_file(stdin) and is_local(job, "input", stdin):
        try:
            travelling.append(("input", job.files.file(folder, stdin)))
        except UserError as mistake:
            raise job.blame("input", stdin, mistake) from None

    listed = job.text("transfer_input_files")
    names = [_as_contents(name) for name in split_file_list(with_slashes(values.unquoted(listed)))]
    keeps_paths = job.read("preserve_relative_paths", values.boolean)
    for name in names:
        if is_url(name):
            travelling.append(("transfer_input_files", _fetched(job, name)))
        elif is_local(job, "transfer_input_files", name):
            try:
                found = job.files.file_or_folder(folder, name)
            except UserError as mistake:
                raise job.blame("transfer_input_files", listed, mistake) from None
            travelling.append(("transfer_input_files", _under_own_path(job, name, found) if keeps_paths else found))

    _check_arrivals(job, travelling)
    check_use(job, "executable", job.own_file, _AN_INPUT)
    return attributes | {
        "In": NO_FILE if not stdin or is_no_file(stdin) else stdin,
        "TransferInput": ",".join(names) or None,
        "RequestDisk": _disk(job, -(-sum(found.size for _, found in travelling) // values.KIB)),
    }


def _under_own_path(job: Job, name: str, found: Input) -> Input:
    if os.path.isabs(name):
        return found
    if ".." in name.split("/"):
        cause = f"with preserve_relative_paths, {excerpt(name)} would arrive outside the job's folder"
        raise job.place("transfer_input_files").error(cause, "Give its full path, and it arrives at the top.")
    head = name.rpartition("/")[0]
    return found._replace(
        arrivals={os.path.normpath(os.path.join(head, each)): path for each, path in found.arrivals.items()}
    )


def _program(job: Job) -> tuple[Attributes, Input | None]:
    name = job.text("executable")
    if job.text("shell"):
        if name or job.text("arguments"):
            raise job.place("shell").error("`shell` takes the place of `executable` and `arguments`", "Keep one form.")
        return {"Cmd": "/bin/sh", "IsShellCommand": True, "TransferExecutable": False, "ImageSize": 1}, None
    transfers = job.read("transfer_executable", values.boolean)
    has_image = bool(image_command(job))
    has_software = (
        has_image or values.unquoted(job.text("software")).lower() not in ("", "none") or job.text("packages")
    )
    # As in HTCondor, a full path is one in the image, and with no executable the image's own command runs.
    is_in_image = has_image and (not name or (name.startswith("/") and not transfers))
    if is_in_image or (has_software and transfers is False and name and not re.search(r"[/\\]", name)):
        return {"Cmd": name, "TransferExecutable": False, "ImageSize": 1}, None
    if not name:
        raise job.place("executable").error("the job has no executable", "Add `executable = PROGRAM` above `queue`.")
    travels = transfers is not False
    is_full_path = not travels and (name.startswith("/") or PureWindowsPath(name).is_absolute())
    path = name if is_full_path else absolute(job.files.submit_folder, name)
    found = None
    if (travels or is_url(name)) and is_local(job, "executable", name):
        try:
            found = job.files.program(name)
        except UserError as mistake:
            if has_software and not mistake.fix:
                mistake.fix = "If it comes with the job's software, add `transfer_executable = false`."
            raise job.blame("executable", name, mistake) from None
    if universe_of(job) in AT_HOME or _should_transfer(job) == "NO":
        travels = False
    elif not travels and not is_full_path:
        cause = f"{excerpt(name)} is not transferred, and nothing says where the workstation has it"
        job.findings.refuse(job.place("executable"), cause, "Give its full path, such as /usr/bin/python3.")
    size = -(-found.size // values.KIB) if found else 1
    return {"Cmd": path, "TransferExecutable": travels, "ImageSize": size}, found


def is_local(job: Job, command: str, name: str) -> bool:
    if is_url(name):
        fix = "URLs go in transfer_input_files, transfer_output_remaps and output_destination."
        job.findings.refuse(job.place(command), f"{command}: a URL such as {excerpt(name)} is not supported", fix)
        return False
    if "$$(" in name:
        job.findings.refuse(job.place(command), *TOO_LATE)
        return False
    return True


def _as_contents(name: str) -> str:
    """`.` and `..` have no name to arrive under, so they stand for what they hold."""
    return f"{name}/" if name.rpartition("/")[2] in (".", "..") else name


def _check_arrivals(job: Job, travelling: list[tuple[str, Input]]) -> None:
    arrivals: dict[str, str] = {}
    for command, found in travelling:
        for name, path in found.arrivals.items():
            if not found.is_folder:
                check_use(job, command, path, _AN_INPUT)
            other = arrivals.setdefault(name, path)
            if other != path and os.path.realpath(other) != os.path.realpath(path):
                cause = f"{other} and {path} would both arrive as `{name}`, since inputs lose their folders"
                raise job.place(command).error(cause, "Rename one, or list the folders that hold them.")


def check_use(job: Job, command: str, path: str, use: str) -> None:
    if other := job.files.other_use(path, use):
        cause = f"{path} is both {other} and {use}, so what it holds would be lost"
        job.findings.refuse(job.place(command), cause, "Give each a name of its own.")


def _disk(job: Job, inputs_kib: int) -> object:
    asked = job.read("request_disk", lambda text: values.size(text, values.KIB))
    if not asked:
        # In coarse steps, so that the jobs of a sweep ask alike and are matched as a group.
        return -(-(inputs_kib * 5 // 4 + _DISK_ROOM_KIB) // _DISK_STEP_KIB) * _DISK_STEP_KIB
    if isinstance(asked, int) and asked < inputs_kib:
        cause = f"request_disk is {asked:,} KiB, but the inputs alone take {inputs_kib:,} KiB"
        job.findings.warn(job.place("request_disk"), cause, "A bare number is in KiB; write a unit, as in 2GB.")
    return asked


def _remaps(job: Job) -> dict[str, str]:
    return job.read("transfer_output_remaps", lambda text: parse_remaps(values.unquoted(text))) or {}


def outputs(job: Job) -> Attributes:
    listed = job.text("transfer_output_files")
    names = split_file_list(with_slashes(values.unquoted(listed)))
    remaps = {with_slashes(old): new for old, new in _remaps(job).items()}
    keeps_paths = job.read("preserve_relative_paths", values.boolean)

    place = job.place("transfer_output_files")
    arrivals: dict[str, str] = {}
    for name in names:
        base = name.rpartition("/")[2]
        is_outside = name.startswith("/") or os.path.splitdrive(name)[0] or ".." in name.split("/")
        if is_local(job, "transfer_output_files", name) and is_outside:
            cause = f"transfer_output_files: {excerpt(name)} is outside the job's folder"
            job.findings.refuse(
                place, cause, "Name it as the job writes it; transfer_output_remaps says where it goes."
            )
        if "*" in name:
            job.findings.warn(place, f"the * in {excerpt(name)} is not expanded", "List a folder that holds the files.")
        if base and not keeps_paths and name not in remaps and (other := arrivals.setdefault(base, name)) != name:
            cause = f"the outputs {excerpt(other)} and {excerpt(name)} would both come back as {excerpt(base)}"
            job.findings.refuse(place, cause, "List their folders, or rename one with transfer_output_remaps.")
    return {
        "TransferOutput": ",".join(names) if listed else None,
        "TransferOutputRemaps": values.unquoted(job.text("transfer_output_remaps")) if remaps else None,
    }
