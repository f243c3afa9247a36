"""The system calls that a job may not make, compiled by libseccomp into a filter for the launcher to load."""

import ctypes
import errno
import os
import socket
import sys
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

assert sys.platform == "linux"

from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox.interface import SandboxFailure
from idlepool.workstation.sandbox.launcher import landlock
from idlepool.workstation.sandbox.launcher.kernel import CLONE_NEWUSER, CLONE_PARENT

_ALLOW = 0x7FFF0000
_FAIL_WITH = 0x00050000
_ASK_THE_AGENT = 0x7FC00000
_NOT_EQUAL, _GREATER, _MASKED_EQUAL = 1, 6, 7
_PR_SET_DUMPABLE = 4
_PUNCH_HOLE = 2
_IPPROTO_SMC, _IPPROTO_MPTCP = 256, 262
_MSG_FASTOPEN = 0x20000000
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
    error: int | None = errno.EPERM
    """With None, the call waits for the agent's word."""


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
    # It would hide a process's open files from the agent. Programs that ask are told that it worked.
    _Refusal("prctl", _is(0, _PR_SET_DUMPABLE), error=0),
    # A filter cannot see what these are asked to do. Told that they do not exist, libraries use the older calls.
    _Refusal("clone3 io_uring_setup", error=errno.ENOSYS),
)

_IN_NAMESPACES = (
    # Whoever controls process 1 can make it outlive the agent.
    _Refusal("ptrace", _is(1, 1)),
    _Refusal("process_vm_writev", _is(0, 1)),
    _Refusal("socket", _is(0, socket.AF_VSOCK), errno.EAFNOSUPPORT),  # It ignores network namespaces.
)

# One end of a datagram pair can send to any named socket.
_DATAGRAM_PAIRS = tuple(_Refusal("socketpair", _is(1, kind, mask=0xF)) for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW))

_ON_THE_MACHINES_NETWORK = (
    *(
        _Refusal("socket", _is(0, family), errno.EAFNOSUPPORT)
        for family in range(socket.AF_NETLINK)
        if family not in (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6)
    ),
    _Refusal("socket", _Condition(0, _GREATER, socket.AF_NETLINK, 0), errno.EAFNOSUPPORT),
    # These reach a TCP port without passing Landlock's check.
    *(_Refusal("socket", _is(2, protocol), errno.EPROTONOSUPPORT) for protocol in (_IPPROTO_SMC, _IPPROTO_MPTCP)),
    _Refusal("sendto sendmmsg", _has(3, _MSG_FASTOPEN), errno.EOPNOTSUPP),
    _Refusal("sendmsg", _has(2, _MSG_FASTOPEN), errno.EOPNOTSUPP),
)

_WITHOUT_NAMESPACES = (
    _Refusal("socket", error=errno.EACCES),
    *_DATAGRAM_PAIRS,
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


def granted_filter(grants: Grants, landlock_version: int) -> bytes:
    """Where Landlock cannot tell the job's own Unix sockets from those that a grant would show, it gets none."""
    refusals = [*_ALWAYS, *_IN_NAMESPACES, *(_ON_THE_MACHINES_NETWORK if grants.network else ())]
    has_folders = grants.readable or grants.writable
    needed = landlock.GUARDS_NAMED_SOCKETS_SINCE if has_folders else landlock.GUARDS_ABSTRACT_SOCKETS_SINCE
    if landlock_version < needed:
        refusals += [_Refusal("socket", _is(0, socket.AF_UNIX), errno.EACCES), *_DATAGRAM_PAIRS]
    return _compile(refusals)


@cache
def gate(also: str = "") -> tuple[int, bytes]:
    """For `Orders.gate`: the calls that could do harm faster than any patrol would notice, and `also` these."""
    waiting = _Refusal("setsid", error=None), _Refusal("fallocate", _is(1, 0, mask=_PUNCH_HOLE), None)
    return number_of("seccomp"), _compile((*waiting, _Refusal(also, error=None)))


def number_of(call: str) -> int:
    libseccomp = library()
    return int(libseccomp.seccomp_syscall_resolve_name(call.encode())) if libseccomp else _UNKNOWN_CALL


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
            action = _ASK_THE_AGENT if error is None else _FAIL_WITH | error
            for call in calls.split():
                if (number := number_of(call)) == _UNKNOWN_CALL:
                    raise SandboxFailure(f"libseccomp is too old to know {call}")
                _check(libseccomp.seccomp_rule_add_array(context, action, number, *conditions))
        with open(os.memfd_create("filter"), "rb") as program:
            _check(libseccomp.seccomp_export_bpf(context, program.fileno()))
            program.seek(0)
            return program.read()
    finally:
        libseccomp.seccomp_release(context)


def _check(result: int) -> None:
    if result < 0:
        raise SandboxFailure(f"libseccomp failed: {os.strerror(-result)}")
