"""A launcher that starts no job, but makes copies of itself. A copy is there far sooner than a new interpreter.

Each request brings a socket, which becomes the copy's three streams, and descriptors for it to inherit. The answer is
the copy's process id, or an error's number, negated. Only a copy is told anything of a job.
"""

import _socket
import fcntl
import marshal
import os
import struct
import sys

assert sys.platform == "linux"

from . import kernel

_MOST_DESCRIPTORS = 64
_LONGEST_REQUEST = 8192


def make_copies() -> None:
    """Returns only in a copy, which is a child of the agent in a session of its own. Exits when the agent hangs up."""
    kernel.die_with_parent()  # Even when stopped. Copies do not inherit this.
    agent = _socket.socket(fileno=os.dup(0))
    os.write(1, b"ready\n")
    while True:
        request, rights, _, _ = agent.recvmsg(_LONGEST_REQUEST, _socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS))
        if not request:
            os._exit(0)
        numbers, cgroup = marshal.loads(request)
        received = struct.unpack(f"{len(numbers) + 1}i", rights[0][2])
        try:
            if not (answer := kernel.fork_sibling(cgroup)):
                break
        except OSError as error:
            answer = -(error.errno or 1)
        for descriptor in received:
            os.close(descriptor)
        os.write(1, b"%d\n" % answer)
    agent.close()
    os.setsid()
    _renumber(received, [[0, 1, 2], *([number] for number in numbers)])
    os.write(1, b"ready\n")


def _renumber(descriptors: tuple[int, ...], wanted: list[list[int]]) -> None:
    clear = max(map(max, wanted)) + 1
    parked = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, clear) for descriptor in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    for descriptor, numbers in zip(parked, wanted, strict=True):
        for number in numbers:
            os.dup2(descriptor, number)
        os.close(descriptor)
