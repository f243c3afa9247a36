"""The Linux calls that Python's `os` lacks."""

import _signal  # type: ignore[import-not-found]  # `signal` is slow to import.
import ctypes
import os
import struct
import sys

assert sys.platform == "linux"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_libc = ctypes.PyDLL(None, use_errno=True)  # PyDLL keeps the interpreter's lock, which a raw clone must do.

_MOST_ARGUMENTS = 6
_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP = 22
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_MODE_FILTER = 2
_SECCOMP_SET_MODE_FILTER = 1
_NEW_LISTENER, _WAIT_KILLABLY = 8, 32
_SIGKILL = 9
_NS_GET_USERNS = 0xB701
_MNT_DETACH = 2
_CAPABILITY_VERSION = 0x20080522
_SYS_CLONE3 = 435
_SYS_IOPRIO_SET = {"x86_64": 251, "aarch64": 30, "riscv64": 30, "loongarch64": 30, "ppc64le": 273}
_IOPRIO_WHO_PROCESS = 1
_IOPRIO_IDLE = 3 << 13

CLONE_PARENT = 0x8000
CLONE_NEWUSER = 0x10000000
_CLONE_NEWNS = 0x20000
_CLONE_NEWUTS = 0x4000000
_CLONE_NEWIPC = 0x8000000
_CLONE_NEWPID = 0x20000000
_CLONE_NEWNET = 0x40000000
_CLONE_INTO_CGROUP = 1 << 33


def _bind(name: str) -> "Callable[..., int]":
    function = getattr(_libc, name)
    function.argtypes = [ctypes.c_void_p] * _MOST_ARGUMENTS  # It takes a number of any size, bytes or None.
    return function  # type: ignore[no-any-return]


# Looked up once, and not again in every copy of this process.
_FUNCTIONS = {name: _bind(name) for name in ("capset", "ioctl", "pivot_root", "prctl", "setns", "syscall", "umount2")}


def call(function: str, *arguments: int | bytes | None) -> int:
    result = _FUNCTIONS[function](*arguments, *(0,) * (_MOST_ARGUMENTS - len(arguments)))
    if result == -1:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def adopt_orphans() -> None:
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    call("prctl", _PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)


def own_proc_files() -> None:
    """A change of account hands a process's files in /proc to root. This takes them back."""
    call("prctl", _PR_SET_DUMPABLE, 1, 0, 0, 0)


def forbid_new_privileges() -> None:
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def drop_capabilities() -> None:
    """Whoever joins a user namespace has them all there, until an exec."""
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))


def load_seccomp_filter(program: bytes) -> None:
    call("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, _sock_fprog(program), 0, 0)


def load_gate(seccomp_call: int, program: bytes) -> int | None:
    """Returns the descriptor on which the filter's calls wait. None if a container already has the only one allowed."""
    for flags in _NEW_LISTENER | _WAIT_KILLABLY, _NEW_LISTENER:  # The first needs Linux 5.19.
        try:
            return call("syscall", seccomp_call, _SECCOMP_SET_MODE_FILTER, flags, _sock_fprog(program))
        except OSError:
            continue
    return None


def _sock_fprog(program: bytes) -> bytes:
    """It points into `program`, which the caller must hold on to."""
    return struct.pack("H0P", len(program) // 8) + bytes(ctypes.c_char_p(program))


def use_idle_io_class() -> None:
    # On other machines the kernel derives the same class from SCHED_IDLE.
    if number := _SYS_IOPRIO_SET.get(os.uname().machine):
        call("syscall", number, _IOPRIO_WHO_PROCESS, 0, _IOPRIO_IDLE)


def restore_default_signals() -> None:
    for number in range(1, _signal.NSIG):
        if _signal.getsignal(number):  # The default is 0.
            _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())


def hold_back_checkpoint_signal() -> None:
    """SIGUSR2 would kill a relinked program that has yet to run its first instruction. The program unblocks it."""
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGUSR2])


def join_namespaces(pidfd: int, *, network: bool) -> None:
    """All of them or none. The root folder changes too; only children get the new process ids."""
    kinds = CLONE_NEWUSER | _CLONE_NEWNS | _CLONE_NEWUTS | _CLONE_NEWIPC | _CLONE_NEWPID
    call("setns", pidfd, kinds | _CLONE_NEWNET if network else kinds)


def bear_children_beside(pidfd: int) -> None:
    """In that process's namespace of process ids. It takes a privilege that only root has."""
    call("setns", pidfd, _CLONE_NEWPID)


def replace_root(mounts: int, folder: str) -> None:
    """For every process of that mount namespace. Only the user namespace that owns it gives the right."""
    owner = call("ioctl", mounts, _NS_GET_USERNS)
    call("setns", owner, CLONE_NEWUSER)
    call("setns", mounts, _CLONE_NEWNS)
    os.chdir(folder)
    call("pivot_root", b".", b".")  # The old root lands on top of the new, as pivot_root(2) describes.
    call("umount2", b".", _MNT_DETACH)


def fork_sibling(cgroup: str | None = None) -> int:
    """Like `os.fork`, but the new process is a child of our parent."""
    folder = os.open(cgroup, os.O_PATH) if cgroup else 0
    try:
        clone_args = struct.pack("Q72xQ", CLONE_PARENT | (_CLONE_INTO_CGROUP if cgroup else 0), folder)
        return call("syscall", _SYS_CLONE3, clone_args, len(clone_args))
    finally:
        if cgroup:
            os.close(folder)
