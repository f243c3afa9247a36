"""Without a process namespace, a keeper does the work of its init: it adopts the job's orphans and ends them."""

import os
import resource
import select
import signal
import sys

assert sys.platform == "linux"

from .process_tree import ProcessTree


def keep(first: int, lifeline: int) -> tuple[int, float, float, int]:
    """Wait until the first process ends or the lifeline closes, then kill the rest. Returns its status and usage."""
    woken, wake = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGCHLD})
    statuses: dict[int, int] = {}

    def children_remain() -> bool:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == first:
                    statuses.setdefault(*ended)
        except ChildProcessError:
            return False
        return True

    while children_remain() and not statuses and lifeline not in select.select([lifeline, woken], [], [])[0]:
        os.read(woken, 4096)

    tree = ProcessTree(supervisor=os.getpid())
    while children_remain():
        tree.signal(signal.SIGKILL)
        if select.select([woken], [], [], 0.05)[0]:
            os.read(woken, 4096)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return statuses[first], usage.ru_utime, usage.ru_stime, usage.ru_maxrss
