"""A job as it travels: one archive out, and one back.

HTCondor sees only these few fixed names. A job's own names, arguments and environment are inside, quoted for the shell,
so none is ever read as a submit command. No name in the archive that comes back is ever used as a path.
"""

import errno
import hashlib
import io
import posixpath
import re
import shlex
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from idlepool.formats.programs import header_of, needs_of
from idlepool.manager.overflow.errands import PIECES, Fetch, Fetched, Shipment, Unfit, Unstarted
from idlepool.protocol.files import EMPTY_SHA256, MAX_FILES_PER_JOB, FileEntry, Outputs, is_contained
from idlepool.protocol.harvest import Found, UnfitOutput, harvest
from idlepool.protocol.inputs import Inputs

START, PACK, INPUTS, OUTPUTS = "start.sh", "pack.sh", "inputs.tar", "outputs.tar"
_WORK, _STAMPS, _STDIN, _STDOUT, _STDERR, _LACK = "work", "stamps", "stdin", "stdout", "stderr", "lack"
_DAY = 86400
_PIECE_BYTES = 1 << 18
_LONGEST_LACK = 500
_MOST_MEMBERS = 4 * MAX_FILES_PER_JOB
_PATH = 'PATH="${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin"; export PATH'
_EMPTY_HIDDEN_FOLDERS = f"""for name in {_WORK}/.[!.]* {_WORK}/..?*; do
    if [ -d "$name" ] && ! [ -L "$name" ]; then rm -rf "$name" && mkdir "$name"; fi
done"""
"""They are left behind in any case, and the job's home is there, with its caches."""
_DAMAGE = (tarfile.TarError, IsADirectoryError, MemoryError, OverflowError, RecursionError, ValueError)


class DamagedInput(Exception):
    pass


def pack(shipment: Shipment, files: Mapping[str, str], folder: Path, now: float) -> None:
    inputs = shipment.inputs
    laid_out = [*filter(None, [inputs.executable]), *inputs.files]
    with tarfile.open(folder / INPUTS, "w", format=tarfile.GNU_FORMAT) as archive:
        _add(archive, FileEntry(_WORK, is_folder=True), _WORK, files, int(now) - _DAY)
        if inputs.stdin:
            _add(archive, inputs.stdin, _STDIN, files, int(now) - _DAY)
        # Each input has a time of its own, and an empty twin, by which it is told later whether it has changed.
        for number, entry in enumerate(laid_out):
            made_at = int(now) - _DAY - len(laid_out) + number
            _add(archive, entry, f"{_WORK}/{entry.name}", files, made_at, is_program=entry is inputs.executable)
            _add(archive, FileEntry(_STAMPS), f"{_STAMPS}/{number}", files, made_at)
    program = inputs.executable and files.get(inputs.executable.sha256)
    (folder / START).write_text(_start_script(shipment, header_of(Path(program)) if program else b""), "utf-8")
    (folder / PACK).write_text(_pack_script(shipment, laid_out), "utf-8")


def _add(
    archive: tarfile.TarFile,
    entry: FileEntry,
    name: str,
    files: Mapping[str, str],
    at: int,
    *,
    is_program: bool = False,
) -> None:
    member = tarfile.TarInfo(name)
    member.mtime, member.mode = at, 0o755 if entry.executable or entry.is_folder or is_program else 0o644
    if entry.is_folder or entry.sha256 == EMPTY_SHA256:
        member.type = tarfile.DIRTYPE if entry.is_folder else tarfile.REGTYPE
        archive.addfile(member)
        return
    path = Path(files[entry.sha256])
    if not path.exists() or (found := FileEntry.of(path, entry.name)).sha256 != entry.sha256:
        raise DamagedInput(f"the manager's copy of {entry.name} is missing or damaged: submit the job again")
    member.size = found.size
    with path.open("rb") as file:
        archive.addfile(member, file)


def _start_script(shipment: Shipment, header: bytes) -> str:
    """The job takes the shell's place, so HTCondor's signals reach it, and its ending is the one that HTCondor sees."""
    needs = needs_of(shipment.program, header) if shipment.inputs.executable else None
    interpreter = [needs.interpreter, *needs.options] if needs and needs.interpreter else []
    program, *rest = [*interpreter, shipment.program]
    variables = [f"{name}={value}" for name, value in shipment.environment.items()]
    # `env` would take a program with = in its name for one more variable.
    through = ["/bin/sh", "-c", 'exec "$0" "$@"'] if "=" in program else []
    stdin = f"../{_STDIN}" if shipment.inputs.stdin else "/dev/null"
    stdout = f"../{_STDOUT}" if shipment.expected.keeps_stdout else "/dev/null"
    stderr = {"kept": f"../{_STDERR}", "merged": "&1", "dropped": "/dev/null"}[shipment.expected.stderr]
    first_line = _check_first_line(header, shipment.environment) if not interpreter else ""
    return f"""#!/bin/sh
{_PATH}
top=$PWD
lacks() {{ printf %s "$1" >"$top/{_LACK}"; exit 127; }}
tar -xf {INPUTS} && rm {INPUTS} && cd {_WORK} || lacks "its inputs could not be unpacked"
program=$(command -v -- {shlex.quote(program)}) || lacks {shlex.quote(f"the machine has no {program}")}
{first_line}
export HOME="$PWD" _CONDOR_SCRATCH_DIR="$PWD" LANG=C.UTF-8
exec env -- {shlex.join([*variables, *through])} "$program" {shlex.join([*rest, *shipment.arguments])} \\
    <{stdin} >{stdout} 2>{stderr}
"""


def _check_first_line(header: bytes, environment: Mapping[str, str]) -> str:
    """Or a machine's lack of what `#!` names would pass for the job's own exit code of 127."""
    line = header[2:].partition(b"\n")[0] if header.startswith(b"#!") else b""
    needed, *rest = line.decode(errors="replace").split() or [""]
    if posixpath.basename(needed) == "env":
        needed = next((word for word in rest if word != "-S"), "")
    if not re.fullmatch(r"[\w./][\w./+@-]*", needed):
        return ""
    path = f"PATH={shlex.quote(environment['PATH'])}; " if "PATH" in environment else ""
    return f'({path}command -v {needed}) >/dev/null || lacks "the machine has no {needed}"'


def _pack_script(shipment: Shipment, laid_out: list[FileEntry]) -> str:
    (wanted, remaps, _), unwanted = shipment.expected.routes, ""
    names = [posixpath.normpath(f"{_WORK}/{name}") for name in wanted or ()]
    if wanted is None:
        checks = (f"same {at} {shlex.quote(each.name)}\n" for at, each in enumerate(laid_out) if not each.is_folder)
        unwanted = f"{{ :\n{''.join(checks)}}} | xargs -0 rm -f --\n"
        unwanted += "" if any(name.startswith(".") for name in remaps) else _EMPTY_HIDDEN_FOLDERS
    # GNU tar reads a backslash in a name as an escape.
    if wanted is None or any("\\" in name or not name.startswith(f"{_WORK}/") for name in names):
        names = [_WORK]
    return f"""{_PATH}
chmod -R u+rwX {_WORK}
same() {{
    file={_WORK}/$2 twin={_STAMPS}/$1
    [ -f "$file" ] && ! [ "$file" -nt "$twin" ] && ! [ "$file" -ot "$twin" ] && printf '%s\\0' "$file"
}}
{unwanted}
set -- {PACK}
for name in {shlex.join([_LACK, _STDOUT, _STDERR, *names])}; do
    if [ -e "$name" ]; then set -- "$@" "$name"; fi
done
tar -cf {OUTPUTS} "$@" || rm -f {OUTPUTS}
"""


def unpack(fetch: Fetch, folder: Path) -> Fetched | Unfit | Unstarted:
    """Leaves each output in `PIECES`. Together they are no larger than the archive."""
    (folder / PIECES).mkdir(exist_ok=True)
    streams, expected = Outputs(), fetch.expected
    try:
        with tarfile.open(folder / OUTPUTS, "r:", encoding="utf-8") as archive:
            contents = _Contents(archive, folder / PIECES)
            if _LACK in contents.files:
                return Unstarted(contents.open(_LACK).read(_LONGEST_LACK).decode(errors="replace"))
            stdout = contents.entry(_STDOUT, _STDOUT) if expected.keeps_stdout else None
            streams = Outputs(stdout, contents.entry(_STDERR, _STDERR) if expected.stderr == "kept" else None)
            if not fetch.with_files:
                return Fetched(streams, "Left behind: all files, for when_to_transfer_output = ON_SUCCESS")
            found = contents.found(_input_folders(fetch.inputs))
            names, left = harvest(found, expected.routes)
            files = (contents.entry(f"{_WORK}/{name}", name) or FileEntry(name, is_folder=True) for name in names)
            return Fetched(Outputs(streams.stdout, streams.stderr, tuple(files)), left and f"Left behind: {left}")
    except UnfitOutput as unfit:
        return Unfit(str(unfit), unfit.subcode, streams)
    except _DAMAGE as fault:
        return Unfit(f"what came back from the remote pool is not the job's outputs: {fault}", errno.EIO)


def _input_folders(inputs: Inputs) -> set[str]:
    names = (entry.name + "/" * entry.is_folder for entry in inputs.files)
    return {name[:at] for name in names for at, character in enumerate(name) if character == "/"}


class _Contents:
    def __init__(self, archive: tarfile.TarFile, pieces: Path) -> None:
        self._archive, self._pieces = archive, pieces
        self._members: dict[str, tarfile.TarInfo] = {}
        self._copied: dict[int, tuple[str, int]] = {}
        self.files: dict[str, tarfile.TarInfo] = {}
        for count, member in enumerate(archive):
            if count >= _MOST_MEMBERS:
                raise UnfitOutput(f"the job left over {_MOST_MEMBERS:,} files: pack them into an archive", errno.EMFILE)
            if member.issparse() or member.size < 0 or not is_contained(member.name):
                raise ValueError(f"no job can have left {member.name[:100]!a}")
            # A second name for a file is stored as a link to the first.
            content = self.files.get(member.linkname) if member.islnk() else member if member.isreg() else None
            self._members[member.name] = member
            self.files.pop(member.name, None)
            if content:
                self.files[member.name] = content

    def found(self, input_folders: set[str]) -> dict[str, Found]:
        found = {}
        for path, member in self._members.items():
            top, _, name = path.partition("/")
            if top != _WORK or not name:
                continue
            if path in self.files:
                found[name] = Found("file", is_new=True)
            elif member.isdir():
                found[name] = Found("folder", is_new=name not in input_folders)
            else:
                found[name] = Found("link" if member.issym() or member.islnk() else "pipe or socket", is_new=True)
        return found

    def open(self, path: str) -> IO[bytes]:
        return self._archive.extractfile(self.files[path]) or io.BytesIO()

    def entry(self, path: str, name: str) -> FileEntry | None:
        if (member := self.files.get(path)) is None:
            return None
        if member.offset not in self._copied:
            digest, source = hashlib.sha256(), self.open(path)
            with (draft := self._pieces / "draft").open("wb") as copy:
                while piece := source.read(_PIECE_BYTES):
                    digest.update(piece)
                    copy.write(piece)
            draft.replace(self._pieces / digest.hexdigest())
            self._copied[member.offset] = digest.hexdigest(), member.size
        return FileEntry(name, *self._copied[member.offset], executable=bool(member.mode & 0o100))
