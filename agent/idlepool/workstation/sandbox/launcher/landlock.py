"""Landlock: https://docs.kernel.org/userspace-api/landlock.html"""

import os
import stat
import struct
import sys

assert sys.platform == "linux"

from .kernel import call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_RULE_PATH_BENEATH, _RULE_PORT = 1, 2

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_REFER, _TRUNCATE, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 16
_BIND_AND_CONNECT_TCP = 3
_SCOPE_ABSTRACT_SOCKETS = 1
_RIGHTS_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SCOPE_SOCKETS_AND_SIGNALS = 3

GUARDS_TRUNCATION_SINCE = 3
GUARDS_PORTS_SINCE = 4
GUARDS_SIGNALS_SINCE = GUARDS_ABSTRACT_SOCKETS_SINCE = 6
GUARDS_NAMED_SOCKETS_SINCE = 9


def version() -> int:
    """Of the kernel's Landlock interface; 0 where there is none."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def restrict(abi: int, readable: list[str], writable: list[str]) -> None:
    """From now on this process and its children can open nothing else. Paths that do not exist are left out."""
    every_right = (1 << {1: 13, 2: 14}.get(abi, 15)) - 1
    scopes = _SCOPE_SOCKETS_AND_SIGNALS if abi >= GUARDS_SIGNALS_SINCE else 0
    attributes = struct.pack("QQQ", every_right, 0, scopes)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for paths, rights in (readable, _EXECUTE | _READ_FILE | _READ_DIR), (writable, every_right):
        for path in filter(os.path.exists, paths):
            target = os.open(path, os.O_PATH)
            possible = every_right if stat.S_ISDIR(os.fstat(target).st_mode) else _RIGHTS_ON_FILES
            call("syscall", _ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", rights & possible, target), 0)
            os.close(target)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def fence_sockets(abi: int, closed_ports: list[int] | None) -> None:
    """Shut out those TCP ports and, as far as this version can, every Unix socket that the job did not make."""
    on_files = _RESOLVE_UNIX | _REFER if abi >= GUARDS_NAMED_SOCKETS_SINCE else 0
    on_ports = 0 if closed_ports is None else _BIND_AND_CONNECT_TCP
    scopes = _SCOPE_ABSTRACT_SOCKETS if abi >= GUARDS_ABSTRACT_SOCKETS_SINCE else 0
    if not on_files | on_ports | scopes:
        return
    attributes = struct.pack("QQQ", on_files, on_ports, scopes)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    if on_files:  # Any rule on files forbids moving them between folders, unless that is allowed by name.
        root = os.open("/", os.O_PATH)
        call("syscall", _ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", _REFER, root), 0)
    if closed_ports is not None:  # Landlock has only rules that allow.
        for port in set(range(1 << 16)).difference(closed_ports):
            call("syscall", _ADD_RULE, ruleset, _RULE_PORT, struct.pack("QQ", on_ports, port), 0)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
