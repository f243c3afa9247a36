"""Whether a parallel job is an MPI job, and what it then asks of its machines."""

import mmap
import os
import re
from functools import lru_cache

from idlepool.classad import Expr, parse
from idlepool.classad.analysis import is_true
from idlepool.formats.arguments import split_arguments
from idlepool.formats.submit import values
from idlepool.formats.submit.file_rules import Attributes, Rule, initial_folder
from idlepool.formats.submit.job import Job
from idlepool.formats.submit.local_files import absolute
from idlepool.formats.submit.universes import PARALLEL, universe_of

_PROGRAM, _SCRIPT, _NONE, _OPEN_MPI = "program", "script", "none", "Open MPI"
_LAUNCHERS = ("mpiexec", "mpirun")
_LONGEST_SCRIPT_BYTES = 1 << 20
# The names of shared libraries, as a program lists them; and the calls of a program that is linked statically.
_OF_OPEN_MPI = re.compile(rb"\0(libmpi(_mpifh)?\.so\.[24]0|ompi_mpi_comm_world)\0")
_OF_ANY_MPI = re.compile(rb"\0(libmpi(ch)?(fort)?\.so\.12|MPI_Init(_thread)?|mpi_init(_thread)?(_f08)?_)\0")
_IMPORTS_MPI4PY = re.compile(rb"(?m)^[ \t]*(from|import)[ \t][^#\n]{0,200}?\bmpi4py\b")
_CALLS_LAUNCHER = re.compile(rb"""(?m)^[^#\n]*?(?<![\w.-])mpi(exec|run)(\.mpich|\.hydra)?(?=[ \t"'}]|$)""")


def narrowing(own_requirements: Rule) -> Rule:
    """The rule for `requirements`, with how the job's MPI starts and the machines that it can start on."""

    def rule(job: Job) -> Attributes:
        made = own_requirements(job) | {"MpiStart": None}
        if universe_of(job) != PARALLEL:
            if job.text("mpi_start"):
                fix = "Add `universe = parallel`."
                job.findings.warn(job.place("mpi_start"), "`mpi_start` has no effect in this universe", fix)
            return made
        if (start := _start_of(job)) == _NONE:
            return made
        own = made["Requirements"]
        clauses = [f"({own})"] if isinstance(own, Expr) else [] if is_true(own) else ["false"]
        clauses.append('TARGET.OpSys == "LINUX"' if _brings_software(job) else "TARGET.HasMpich")
        return {"Requirements": parse(" && ".join(clauses)), "MpiStart": start}

    return rule


def _start_of(job: Job) -> str:
    told = job.read("mpi_start", lambda text: values.choice(text, ("PROGRAM", "SCRIPT", "NONE"), no="NONE").lower())
    if told == _NONE:
        return _NONE
    found = _guess(job)
    if found == _OPEN_MPI:
        cause = "the program is built with Open MPI, which is not supported"
        job.findings.refuse(job.place("executable"), cause, "Build it with MPICH, as with `mpicc.mpich`.")
    return told or found or _NONE


def _guess(job: Job) -> str:
    if shell := job.text("shell"):
        return _SCRIPT if _CALLS_LAUNCHER.search(os.fsencode(shell)) else ""
    name = os.path.basename(job.text("executable"))
    if name in _LAUNCHERS:
        return _SCRIPT
    if re.fullmatch(r"python[\d.]*|(ba)?sh", name):
        words = split_arguments(job.read("arguments", values.arguments) or "")
        if any(word.partition(".")[0] == "mpi4py" for word in words[:2]):
            return _PROGRAM
        script = next((word for word in words if not word.startswith("-")), "")
        return _use_of_mpi(absolute(initial_folder(job), script))
    return _use_of_mpi(_program(job))


def _brings_software(job: Job) -> bool:
    if software := values.unquoted(job.text("software")):
        return software.lower() != "none" or bool(job.text("packages"))
    return bool(job.text("packages")) or job.files.has_inline_metadata(_program(job))


def _program(job: Job) -> str:
    return absolute(job.files.submit_folder, job.text("executable"))


def _use_of_mpi(path: str) -> str:
    """Empty for a file that is not here, such as one of the workstation's."""
    try:
        return _read_use(path, os.stat(path).st_mtime_ns) if os.path.isfile(path) else ""
    except (OSError, ValueError):
        return ""


@lru_cache(maxsize=16)
def _read_use(path: str, modified_ns: int) -> str:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content[:4] == b"\x7fELF":
            return _OPEN_MPI if _OF_OPEN_MPI.search(content) else _PROGRAM if _OF_ANY_MPI.search(content) else ""
        text = content[:_LONGEST_SCRIPT_BYTES].removeprefix(b"\xef\xbb\xbf")
    if path.lower().endswith(".py") or re.match(rb"#![^\n]*\b(python|uv)", text):
        return _PROGRAM if _IMPORTS_MPI4PY.search(text) else ""  # Its text may well say how to run it with mpiexec.
    return _SCRIPT if _CALLS_LAUNCHER.search(text) else ""
