"""A job's calls that name files. Each waits until the files are in scratch, and then it is carried out."""

import asyncio
import errno
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

assert sys.platform == "linux"

from idlepool.workstation.sandbox import seccomp, stand_ins
from idlepool.workstation.sandbox.gate import Call, Gate
from idlepool.workstation.sandbox.interface import Excess, FileSource, NoRoom, Touch

_AT_FDCWD = -100
_PATH_MAX = 4096
_AT_SYMLINK_NOFOLLOW = 0x100
_FLAGS_AT = {"newfstatat": 3, "statx": 2, "faccessat2": 3}
_LOOK_SECONDS = 0.05
_RESTART = 513
"""ERESTARTNOINTR: the kernel runs the signal's handler and then makes the call again. Only for a pending signal."""


class _Shape(NamedTuple):
    touch: Touch
    places: tuple[tuple[int | None, int | None], ...]
    """For each file, which arguments are its folder's descriptor and its path."""


_PLAIN, _AT = ((None, 0),), ((0, 1),)
_SHAPES = {
    "stat access": _Shape("look", _PLAIN),
    "newfstatat statx faccessat faccessat2": _Shape("look", _AT),
    "lstat readlink": _Shape("look at link", _PLAIN),
    "readlinkat": _Shape("look at link", _AT),
    "chdir": _Shape("enter", _PLAIN),
    "open creat mkdir mknod truncate chmod chown lchown utime utimes statfs": _Shape("use", _PLAIN),
    "openat openat2 mkdirat mknodat fchmodat fchownat utimensat futimesat": _Shape("use", _AT),
    "symlink": _Shape("use", ((None, 1),)),
    "symlinkat": _Shape("use", ((1, 2),)),
    "link": _Shape("use", ((None, 0), (None, 1))),
    "linkat": _Shape("use", ((0, 1), (2, 3))),
    "unlink rmdir": _Shape("remove", _PLAIN),
    "unlinkat": _Shape("remove", _AT),
    "getdents getdents64": _Shape("list", ((0, None),)),
    "rename": _Shape("rename", ((None, 0), (None, 1))),
    "renameat renameat2": _Shape("rename", ((0, 1), (2, 3))),
}
CALLS = " ".join(_SHAPES)


class FileCalls:
    def __init__(self, source: FileSource, scratch_as_seen: Path) -> None:
        self._source, self._top = source, str(scratch_as_seen)
        self._shapes = {
            seccomp.number_of(verb): (verb, shape) for verbs, shape in _SHAPES.items() for verb in verbs.split()
        }

    def takes(self, call: Call) -> bool:
        return call.number in self._shapes

    async def serve(self, gate: Gate, call: Call) -> Excess | None:
        verb, (touch, places) = self._shapes[call.number]
        if verb in _FLAGS_AT and call.arguments[_FLAGS_AT[verb]] & _AT_SYMLINK_NOFOLLOW:
            touch = "look at link"
        try:
            paths = [path for place in places if (path := _path(call, *place))]
        except PermissionError:
            gate.fail(call, errno.EACCES)
            return None
        except (OSError, OverflowError):  # A bad address or descriptor, for which the kernel has the right error.
            paths = []
        preparing = asyncio.ensure_future(self._source.prepare(touch, paths, self._top))
        try:
            while not (await asyncio.wait([preparing], timeout=_LOOK_SECONDS))[0]:
                if not gate.still_waits(call):
                    return None
                if _has_signal_to_handle(call.pid):
                    gate.fail(call, _RESTART)
                    return None
            if stand_in := preparing.result():
                await stand_ins.carry_out(gate, call, verb, stand_in, self._top)
            else:
                gate.let_through(call)
        except NoRoom as lack:
            return lack.excess
        except OSError as failure:
            gate.fail(call, failure.errno or errno.EIO)
        except OverflowError:
            gate.fail(call, errno.EFAULT)
        finally:
            preparing.cancel()
        return None


def _path(call: Call, folder_at: int | None, path_at: int | None) -> str:
    """Absolute, as the job sees it. Empty for a call on a file that is already open."""
    path = "." if path_at is None else _text(call.pid, call.arguments[path_at])
    if not path or path.startswith("/"):
        return path
    descriptor = (_AT_FDCWD if folder_at is None else call.arguments[folder_at]) & 0xFFFFFFFF
    link = "cwd" if descriptor == _AT_FDCWD & 0xFFFFFFFF else f"fd/{descriptor}"
    return f"{os.readlink(f'/proc/{call.pid}/{link}')}/{path}"


def _text(pid: int, address: int) -> str:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.fsdecode(os.pread(memory.fileno(), _PATH_MAX, address).partition(b"\0")[0])


def _has_signal_to_handle(pid: int) -> bool:
    """Once the agent has taken a call, the kernel lets only a fatal signal interrupt it."""
    with suppress(OSError):
        lines = (line.partition(b":") for line in Path(f"/proc/{pid}/status").read_bytes().splitlines())
        status = {name: value for name, _, value in lines}
        own, shared, blocked, caught = (int(status[name], 16) for name in (b"SigPnd", b"ShdPnd", b"SigBlk", b"SigCgt"))
        return bool((own | shared) & caught & ~blocked)
    return False
