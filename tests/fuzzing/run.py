"""Runs targets under atheris, one at a time, on Linux: `python -m fuzzing.run FOLDER CPU_SECONDS [TARGET...]`.

Each gets a network namespace with nothing in it, and FOLDER/TARGET as its root, so no input can name anything else.
One input for each kind of failure is kept in `findings` there, and the run goes on.
"""

import ctypes
import importlib
import os
import resource
import shutil
import sys
import time
import traceback
from pathlib import Path

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_FORBIDDEN = ("socket.", "subprocess.", "os.system", "os.exec", "os.fork", "os.posix_spawn", "os.spawn")
_MOST_BYTES = 2 << 30
_OPTIONS = "-seed=1 -max_len=6000 -len_control=0 -timeout=60 -verbosity=0 -artifact_prefix=/findings/"


def leave_the_network():
    """Before any thread starts. The new user namespace is also what permits `confine`."""
    user, group = os.getuid(), os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
        sys.exit(f"Fuzzing needs user namespaces: {os.strerror(ctypes.get_errno())}")
    for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
        Path("/proc/self", name).write_text(text)


def confine(folder):
    os.chroot(folder)
    os.chdir("/files")
    os.environ.clear()
    os.environ["HOME"] = "/files"
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    sys.addaudithook(_refuse_commands_and_sockets)


def _refuse_commands_and_sockets(event, _):
    assert not event.startswith(_FORBIDDEN), f"a parser tried {event}"


def _noting_failures(target, seconds):
    seen, executions = set(), 0

    def attempt(data):
        nonlocal executions
        if time.process_time() > seconds:  # libFuzzer's own limit follows the wall clock.
            print(f"{target.__name__}: {executions:,} executions, {len(seen)} findings", flush=True)
            os._exit(bool(seen))
        executions += 1
        try:
            target(data)
        except Exception as failure:
            frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(failure.__traceback__)]
            file, line = [each for each in frames if "/idlepool/" in each[0] or "/fuzzing/" in each[0]][-1]
            if (kind := f"{type(failure).__name__}-{Path(file).stem}-{line}") not in seen:
                seen.add(kind)
                Path("/findings", kind).write_bytes(data)
                print(f"{target.__name__}: {kind}: {str(failure)[:200]!r}", flush=True)

    return attempt


def _lay_out(folder, target):
    from fuzzing import seeds

    for part in ("files", "corpus", "findings", "proc"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    seeds.furnish(folder / "files")
    # A policy starts from the shipped presets and the size of the machine's memory.
    checkout = folder / seeds.ROOT.relative_to("/")
    shutil.copytree(seeds.ROOT / "policy", checkout / "policy", dirs_exist_ok=True)
    (checkout / "pyproject.toml").touch()
    (folder / "proc/meminfo").write_bytes(Path("/proc/meminfo").read_bytes())
    os.chdir(folder / "files")
    for number, seed in enumerate(seeds.seeds_of(target.__name__)):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
        target(seed)  # What loads on first use must load while it is within reach.
    for codec in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "idna"):
        "".encode(codec)


def main(scratch, seconds, *names):
    leave_the_network()
    import atheris

    with atheris.instrument_imports(include=["idlepool", "yaml", "packaging", "tomllib"]):
        from fuzzing.targets import TARGETS

    importlib.import_module("atheris.core_with_libfuzzer")
    scratch, failed = Path(scratch).absolute(), []
    for name in names or TARGETS:
        if not (child := os.fork()):  # libFuzzer runs once in a process, and instrumenting is slow.
            _lay_out(folder := scratch / name, TARGETS[name])
            attempt = _noting_failures(TARGETS[name], time.process_time() + float(seconds))
            atheris.Setup([name, "/corpus", *_OPTIONS.split()], attempt)
            confine(folder)
            atheris.Fuzz()
            os._exit(1)
        if os.waitpid(child, 0)[1]:
            failed.append(name)
    sys.exit(f"Failed: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
