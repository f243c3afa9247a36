"""The system calls that a job may not make, compiled by libseccomp into a filter for the launcher to load."""

import ctypes
import errno
import os
import socket
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from idlepool.workstation.sandbox.interface import SandboxFailure
from idlepool.workstation.sandbox.launcher import landlock
from idlepool.workstation.sandbox.launcher.kernel import CLONE_NEWUSER, CLONE_PARENT

_ALLOW = 0x7FFF0000
_FAIL_WITH = 0x00050000
_NOT_EQUAL, _MASKED_EQUAL = 1, 7
_UNKNOWN_CALL = -1
_INT = 0xFFFFFFFF  # The kernel ignores the upper half of an `int` argument, so a rule must too.


class _Condition(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("comparison", ctypes.c_int),
        ("a", ctypes.c_uint64),
        ("b", ctypes.c_uint64),
    )


class _Refusal(NamedTuple):
    calls: str
    when: _Condition | None = None
    error: int = errno.EPERM


def _is(argument: int, value: int, mask: int = _INT) -> _Condition:
    return _Condition(argument, _MASKED_EQUAL, mask, value)


def _has(argument: int, flag: int) -> _Condition:
    return _is(argument, flag, mask=flag)


def _is_not(argument: int, value: int) -> _Condition:
    return _Condition(argument, _NOT_EQUAL, value, 0)


_ALWAYS = (
    _Refusal("keyctl add_key request_key"),  # The keyrings hold the agent's Kerberos tickets and the like.
    _Refusal("ioprio_set"),  # Leaving the idle class takes no privilege.
    _Refusal("bpf perf_event_open userfaultfd syslog pidfd_getfd"),
    _Refusal("clone unshare", _has(0, CLONE_NEWUSER)),
    _Refusal("clone", _has(0, CLONE_PARENT)),  # It would put a process outside the tree.
    # A filter cannot see what these are asked to do. Told that they do not exist, libraries use the older calls.
    _Refusal("clone3 io_uring_setup", error=errno.ENOSYS),
)

_IN_NAMESPACES = (
    # Whoever controls process 1 can make it outlive the agent.
    _Refusal("ptrace", _is(1, 1)),
    _Refusal("process_vm_writev", _is(0, 1)),
    _Refusal("socket", _is(0, socket.AF_VSOCK), errno.EAFNOSUPPORT),  # It ignores network namespaces.
)

_WITHOUT_NAMESPACES = (
    _Refusal("socket", error=errno.EACCES),
    # One end of a datagram pair can send to any named socket.
    *(_Refusal("socketpair", _is(1, kind, mask=0xF)) for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW)),
    _Refusal("shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink"),
    _Refusal("inotify_add_watch fanotify_mark"),
    # These may act on the caller, which is process 0, and on no other of the owner's.
    _Refusal("prlimit64 setpriority sched_setaffinity sched_setattr sched_setparam sched_setscheduler", _is_not(0, 0)),
    _Refusal("setpriority", _is_not(1, 0)),
)

_WHERE_LANDLOCK_ALLOWS_TRUNCATION = (
    _Refusal("truncate"),
    _Refusal("openat2", error=errno.ENOSYS),
    *(
        _Refusal(call, _is(flags, os.O_TRUNC | unwritable, mask=os.O_TRUNC | os.O_ACCMODE))
        for call, flags in (("open", 1), ("openat", 2))
        for unwritable in (os.O_RDONLY, os.O_ACCMODE)
    ),
)


def full_filter() -> bytes:
    return _compile((*_ALWAYS, *_IN_NAMESPACES))


def reduced_filter(landlock_version: int) -> bytes:
    extra = _WHERE_LANDLOCK_ALLOWS_TRUNCATION if landlock_version < landlock.GUARDS_TRUNCATION_SINCE else ()
    return _compile((*_ALWAYS, *_WITHOUT_NAMESPACES, *extra))


@cache
def library() -> ctypes.CDLL | None:
    try:
        libseccomp = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        return None
    libseccomp.seccomp_init.restype = ctypes.c_void_p
    return libseccomp


def _compile(refusals: Iterable[_Refusal]) -> bytes:
    if not (libseccomp := library()):
        raise SandboxFailure("libseccomp is not installed")
    context = ctypes.c_void_p(libseccomp.seccomp_init(_ALLOW))
    try:
        for calls, when, error in refusals:
            conditions = (1, ctypes.byref(when)) if when else (0, None)
            for call in calls.split():
                if (number := libseccomp.seccomp_syscall_resolve_name(call.encode())) == _UNKNOWN_CALL:
                    raise SandboxFailure(f"libseccomp is too old to know {call}")
                _check(libseccomp.seccomp_rule_add_array(context, _FAIL_WITH | error, number, *conditions))
        with open(os.memfd_create("filter"), "rb") as program:
            _check(libseccomp.seccomp_export_bpf(context, program.fileno()))
            program.seek(0)
            return program.read()
    finally:
        libseccomp.seccomp_release(context)


def _check(result: int) -> None:
    if result < 0:
        raise SandboxFailure(f"libseccomp failed: {os.strerror(-result)}")
