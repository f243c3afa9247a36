"""Which kinds of machine a job can run on, added to its requirements."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from idlepool.classad import ClassAd, Expr, parse
from idlepool.classad.analysis import is_true, reachable_names
from idlepool.errors import UserError
from idlepool.formats.file_names import LONGEST_WINDOWS_INPUT, unstorable
from idlepool.formats.programs import Needs, header_of, needs_of, needs_of_binary
from idlepool.formats.submit import Cluster
from idlepool.formats.systems import LINUX, MACOS, SYSTEMS, THIS_SYSTEM, WINDOWS, in_words, this_processor
from idlepool.submitter import inputs

READS = inputs.READS | {"requirements", "isshellcommand"} | {name.lower() for name in inputs.SOFTWARE}
"""The attributes that decide where a job can run."""
_MOST_WARNINGS = 5
_parse = lru_cache(maxsize=256)(parse)


class _Survey(NamedTuple):
    needs: Needs
    barred: dict[str, str]
    """The systems that cannot store the job's inputs, and why."""


class Placer:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._warned: set[str] = set()
        self._binaries: dict[Path, Needs | None] = {}
        self._programs: dict[Path, Needs | None] = {}

    def place(self, cluster: Cluster) -> None:
        cluster.derive(READS, lambda job: {"Requirements": _parse(self._requirements(job))})

    def _requirements(self, job: ClassAd) -> str:
        own = job.get("Requirements", True)
        own = own if isinstance(own, Expr) else _parse(str(is_true(own)).lower())
        mentioned = reachable_names([own], job)
        needs, barred = self._survey(job)
        clauses = [] if str(own) == "true" else [f"({own})"]
        chooses_system = any(name.startswith("opsys") for name in mentioned)
        barred = {system: why for system, why in barred.items() if chooses_system or system in needs.systems}
        if chooses_system:
            clauses += [f'TARGET.OpSys != "{system}"' for system in barred]
        elif left := [system for system in needs.systems if system not in barred]:
            clauses.append(_any_of([f'TARGET.OpSys == "{system}"' for system in left]))
        else:
            raise UserError(f"the job can run nowhere: {barred[needs.systems[0]]}", fix="Rename that input.")
        for system, why in barred.items():
            self._warn_once(f"{why}, so jobs with that input keep off {in_words(system)} machines")
        if needs.processors and not any(name.startswith("arch") for name in mentioned):
            choices = [f'TARGET.Arch == "{each}"' for each in needs.processors]
            if needs.systems != (LINUX,):
                choices += [f'stringListMember("{each}", TARGET.EmulatedArchs)' for each in needs.processors]
            clauses.append(_any_of(choices))
        if inputs.image_named_by(job):
            clauses.append("TARGET.HasContainer")
        elif inputs.brings_environment(job):
            clauses.append("TARGET.HasSoftware")
        elif needs.interpreter and "interpreters" not in mentioned:
            clauses.append(f'stringListMember("{needs.interpreter}", TARGET.Interpreters)')
        return " && ".join(clauses) or "true"

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(warning)
            self._warn(warning)

    def _survey(self, job: ClassAd) -> _Survey:
        files = {name: path for path, name in inputs.listed(job)}
        names = list(files)
        if job.get("TransferExecutable", True):
            program = Path(str(job["Cmd"]))
            names.append(program.name)
            if program not in self._programs:
                self._programs[program] = needs_of(program.name, header_of(program))
            needs = self._programs[program]
        else:
            needs = _needs_of_installed(job)
        if inputs.image_named_by(job):
            needs = _in_an_image(needs if job.get("TransferExecutable", True) else None, job)
        needs = needs or Needs((THIS_SYSTEM,), (this_processor(),))
        if not needs.processors:
            needs = _narrowed(needs, [binary for path in files.values() if (binary := self._binary(path))])
        flaws = {system: unstorable(names, system, LONGEST_WINDOWS_INPUT) for system in SYSTEMS}
        return _Survey(needs, {system: flaw for system, flaw in flaws.items() if flaw})

    def _binary(self, path: Path) -> Needs | None:
        if path not in self._binaries:
            self._binaries[path] = needs_of_binary(header_of(path))
        return self._binaries[path]


def _needs_of_installed(job: ClassAd) -> Needs:
    """A `shell` line is in the submitter's own shell language, and a full path is most likely one that they know."""
    if job.get("IsShellCommand"):
        return Needs((WINDOWS,) if THIS_SYSTEM == WINDOWS else (LINUX, MACOS))
    if PureWindowsPath(str(job["Cmd"])).is_absolute():
        return Needs((WINDOWS,))
    if inputs.brings_environment(job) and "/" not in str(job["Cmd"]):
        return Needs(SYSTEMS)
    return Needs((LINUX, MACOS) if THIS_SYSTEM == WINDOWS else (THIS_SYSTEM,))


def _in_an_image(program: Needs | None, job: ClassAd) -> Needs:
    if program and LINUX not in program.systems:
        cause = f"this program is for {in_words(program.systems[0])}, and a job in an image runs on Linux"
        raise UserError(cause, file=str(job["Cmd"]))
    return Needs((LINUX,), program.processors if program else ())


def _narrowed(script: Needs, binaries: list[Needs]) -> Needs:
    """A script that brings programs or libraries with it most likely needs them to run."""
    usable = [binary for binary in binaries if binary.systems[0] in script.systems]
    if not usable:
        return script
    return script._replace(
        systems=tuple(sorted({binary.systems[0] for binary in usable})),
        processors=tuple(sorted({each for binary in usable for each in binary.processors})),
    )


def _any_of(choices: list[str]) -> str:
    return choices[0] if len(choices) == 1 else f"({' || '.join(choices)})"
