"""Runs a compiler so that the program that it links holds the checkpoint library."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from idlepool.errors import UserError
from idlepool.standard.instructions import features_in_objects

_LIBRARY = Path(__file__).with_name("library")
_COMPILER = re.compile(r"(.*-)?(gcc|g\+\+|gfortran|cc|c\+\+)(-[\d.]+)?")
_LINKS_NOTHING = re.compile(
    r"-[cSEMr]|-MM|-fsyntax-only|--version|--help.*|-dump(\w*version|machine|specs)|--?print-.*"
)
_IMPOSSIBLE = re.compile(r"-(shared|pie|static-pie|mx?32|nostdlib|nostartfiles|pg|fsanitize=(address|thread).*)")
_WRAPPED = re.compile(r"(?:__wrap_|^REFUSE\()(\w+)[(,]", re.MULTILINE)
_TRACE = re.compile(r"(.*): (definition of|reference to) (\w+)\n")
_RUNTIME = re.compile(r"/lib(c|c_nonshared|pthread|rt|stdc\+\+)\.a\(")

# The library runs before the C library has started, so the compiler must add no calls to that.
_LIBRARY_FLAGS = (
    *("-std=gnu11", "-O1", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-ffreestanding", "-fno-pie"),
    *("-fno-stack-protector", "-fno-strict-aliasing", "-fno-tree-loop-distribute-patterns"),
)
_LINK_FLAGS = ("-static", "-no-pie", "-Wl,-e,idlepool_start,-z,norelro,--build-id=sha1")
# The C++ and Fortran runtimes refer to these weakly, and call them all once any is linked in.
_LOCKING = (
    *("mutex_init", "mutex_destroy", "mutex_lock", "mutex_trylock", "mutex_unlock", "once", "self", "join"),
    *("cond_init", "cond_destroy", "cond_wait", "cond_broadcast", "cond_signal"),
    *("key_create", "key_delete", "getspecific", "setspecific"),
)


def run_compiler(compiler: str, arguments: Sequence[str]) -> int:
    """Returns the compiler's exit code."""
    _check_compiler(compiler)
    if not arguments or list(arguments) == ["-v"] or any(map(_LINKS_NOTHING.fullmatch, arguments)):
        return subprocess.call([compiler, *arguments])
    for flag in filter(_IMPOSSIBLE.fullmatch, arguments):
        raise UserError(
            f"a program linked with {flag} cannot be checkpointed", fix="Leave that out, or use the vanilla universe."
        )
    sources = sorted(_LIBRARY.glob("*.c"))
    wrapped = {name for source in sources for name in _WRAPPED.findall(source.read_text(encoding="utf-8"))}
    flags = [flag for flag in arguments if flag.startswith("-m") and not flag.startswith("-masm")]
    flags.append(f'-DFEATURES_IN_OBJECTS="{" ".join(features_in_objects(arguments))}"')
    with tempfile.TemporaryDirectory(prefix="idlepool-") as folder:
        command = [compiler, *map(str, _build(compiler, sources, flags, Path(folder))), *arguments, *_LINK_FLAGS]
        code, said, own = _link(command, wrapped, set())
        if own:
            code, said, _ = _link(command, wrapped - own, own)
    sys.stderr.write(said)
    return code


def _link(command: list[str], wrapped: set[str], left_alone: set[str]) -> tuple[int, str, set[str]]:
    """The exit code, the messages, and the wrapped names that the program defines itself.

    It may well have its own `system`, `times` or `select`, and must then not be given the library's.
    """
    options = [f"--wrap={name},--trace-symbol={name}" for name in sorted(wrapped)]
    options += [f"--defsym=__real_{name}={name}" for name in sorted(left_alone)]
    options += [f"--undefined=pthread_{name}" for name in _LOCKING]
    in_english = os.environ | {"LANGUAGE": "en"}
    done = subprocess.run(
        [*command, ",".join(["-Wl", *options])], env=in_english, stderr=subprocess.PIPE, text=True, errors="replace"
    )
    traces = _TRACE.findall(done.stderr)
    own = {name for file, kind, name in traces if kind == "definition of" and not _RUNTIME.search(file)}
    return done.returncode, _TRACE.sub("", done.stderr), own & wrapped


def _check_compiler(compiler: str) -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise UserError(
            "programs for the standard universe are linked on x86-64 Linux only",
            fix="Link it there, or use the vanilla universe.",
        )
    if not _COMPILER.fullmatch(Path(compiler).name):
        raise UserError(
            f"{compiler!r} is not gcc, g++ or gfortran",
            fix='Put the compiler first: idlepool compile gcc hello.c -o hello, or make CC="idlepool compile gcc".',
        )
    if not shutil.which(compiler):
        raise UserError(f"{compiler} is not installed", fix="Install it, or give its full path.")


def _build(compiler: str, sources: list[Path], flags: list[str], folder: Path) -> list[Path]:
    program = Path(shutil.which(compiler) or compiler).absolute()
    as_c = [word for source in sources for word in ("-x", "c", str(source))]  # g++ heeds it for one file only.
    command = [str(program), "-c", *_LIBRARY_FLAGS, *flags, *as_c]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if built.returncode:
        raise UserError(f"{compiler} could not build the checkpoint library:\n{built.stderr.strip()}")
    return sorted(folder.glob("*.o"))
