"""A launcher that starts no job, but makes copies of itself. A copy is there far sooner than a new interpreter.

Each request brings a socket, which becomes the copy's three streams, and descriptors for it to inherit. The answer is
the copy's process id, or an error's number, negated. Only a copy is told anything of a job.

If it says at first that it is "ready to enter", a request may also bring a sandbox's init, to be born beside.
"""

import _socket
import fcntl
import gc
import marshal
import os
import struct
import sys

assert sys.platform == "linux"

from . import kernel

_MOST_DESCRIPTORS = 64
_LONGEST_REQUEST = 8192


def make_copies() -> None:
    """Returns only in a copy, which is a child of the agent in our session. Exits when the agent hangs up."""
    kernel.die_with_parent()  # Even when stopped. Copies do not inherit this.
    gc.disable()  # Nothing here makes cycles, and a collection in a copy would write to most of its pages.
    agent, own = _socket.socket(fileno=os.dup(0)), os.pidfd_open(os.getpid())
    os.write(1, b"ready to enter\n" if _may_enter(own) else b"ready\n")
    while True:
        request, rights, _, _ = agent.recvmsg(_LONGEST_REQUEST, _socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS))
        if not request:
            os._exit(0)
        numbers, cgroup, enters = marshal.loads(request)
        received = struct.unpack(f"{1 + len(numbers) + enters}i", rights[0][2])
        try:
            if enters:
                kernel.bear_children_beside(received[-1])
            if not (answer := kernel.fork_sibling(cgroup)):
                break
        except OSError as error:
            answer = -(error.errno or 1)
        for descriptor in received:
            os.close(descriptor)
        os.write(1, b"%d\n" % answer)
        if enters:
            kernel.bear_children_beside(own)
    agent.close()
    os.close(own)
    if enters:
        os.close(received[-1])
    _renumber(received[: 1 + len(numbers)], numbers)
    os.write(1, b"ready\n")


def _may_enter(own: int) -> bool:
    try:
        kernel.bear_children_beside(own)
    except OSError:
        return False
    return True


def _renumber(received: tuple[int, ...], numbers: list[int]) -> None:
    streams, *descriptors = received
    for number in 0, 1, 2:
        os.dup2(streams, number)
    clear = max(0, *received, *numbers) + 1
    parked = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, clear) for descriptor in descriptors]
    for descriptor in received:
        os.close(descriptor)
    for descriptor, number in zip(parked, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
