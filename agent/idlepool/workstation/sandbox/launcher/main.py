"""Reads its orders on stdin, starts the job, and reports on stdout, a line at a time:

forked PID
started | unrunnable ERRNO | anything else, which says what went wrong
ended WAIT_STATUS USER_SECONDS SYSTEM_SECONDS PEAK_KIB          (only from a keeper)

A launcher that is born inside the sandbox becomes the job. It reports only a failure, and its exec closes the socket.

An errand is work of our own that is confined like a job. Its module imports all that the work needs, since nothing can
be imported in the sandbox, and then calls `main` with a function from the job's arguments to its exit code.
"""

import _socket
import os
import resource
import struct
import sys

assert sys.platform == "linux"

from . import kernel, landlock, trial
from .orders import Orders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def main(errand: "Callable[[list[bytes]], int] | None" = None) -> None:
    orders = Orders.receive(0)
    if orders.makes_copies:
        from .copies import make_copies

        make_copies()
        orders = Orders.receive(0)
    host_proc = os.open("/proc", os.O_PATH)  # The job's own is read-only.
    if orders.namespaces_of is None:
        kernel.adopt_orphans()
        first = _start(orders, host_proc, errand)
        from .keeper import keep

        _report("ended", *keep(first, lifeline=0))
    else:
        init = os.pidfd_open(1 if orders.is_inside else orders.namespaces_of)
        mounts = os.open(f"/proc/{orders.namespaces_of}/ns/mnt", os.O_RDONLY) if orders.root else None
        _step_down(orders)
        if mounts is not None:
            kernel.replace_root(mounts, orders.root)
        kernel.join_namespaces(init, network=orders.closed_ports is None)
        if orders.is_inside:
            _become_job(orders, host_proc, errand, tell=os.dup(1))
        _start(orders, host_proc, errand)
    os._exit(0)


def _report(*words: object) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.write(1, " ".join(map(str, words)).encode(errors="replace") + b"\n")
    except ConnectionError:
        pass  # The agent has gone, and a keeper still has its job to kill.


def _start(orders: Orders, host_proc: int, errand: "Callable[[list[bytes]], int] | None") -> int:
    hear, tell = os.pipe()  # A successful exec closes `tell` with nothing said.
    first = os.fork() if orders.namespaces_of is None else kernel.fork_sibling()
    if first == 0:
        _become_job(orders, host_proc, errand, tell)
    _report("forked", first)
    for descriptor in (tell, *orders.streams):
        os.close(descriptor)
    _report(os.read(hear, 4096).decode(errors="replace") or "started")
    return first


def _become_job(orders: Orders, host_proc: int, errand: "Callable[[list[bytes]], int] | None", tell: int) -> None:
    """Never returns."""
    try:
        _confine(orders, host_proc)
        if orders.trial is not None:
            trial.attempt(orders.trial)
            os._exit(0)
        if errand:
            os.closerange(3, resource.getrlimit(resource.RLIMIT_NOFILE)[0])  # As an exec would.
            os._exit(errand(orders.argv))
        os.write(tell, _execute(orders).encode())
    except Exception as error:
        os.write(tell, str(error).encode(errors="replace"))
    finally:
        os._exit(1)


def _step_down(orders: Orders) -> None:
    """The part that needs the host's /sys and the agent's own account."""
    if orders.cgroup:
        _write(f"{orders.cgroup}/cgroup.procs", b"0")
    if orders.legacy_cgroup:
        try:  # noqa: SIM105
            _write(f"{orders.legacy_cgroup}/tasks", b"0")  # A thread that moves itself need not wait for the kernel.
        except OSError:
            pass  # The job still gets idle priority.
    _write("/proc/self/oom_score_adj", b"1000")
    for limit in resource.RLIMIT_NICE, resource.RLIMIT_RTPRIO, resource.RLIMIT_CORE:
        resource.setrlimit(limit, (0, 0))
    if orders.account:
        user, group = orders.account
        os.setgroups([])
        os.setresgid(group, group, group)
        os.setresuid(user, user, user)


def _confine(orders: Orders, host_proc: int) -> None:
    os.setsid()
    if orders.namespaces_of is None:
        _step_down(orders)
        kernel.die_with_parent()
    for number, descriptor in enumerate(orders.streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(orders.folder)
    os.umask(0o022)
    kernel.restore_default_signals()
    if b"IDLEPOOL_IMAGE" in orders.environment:
        kernel.hold_back_checkpoint_signal()
    kernel.forbid_new_privileges()
    if orders.most_tasks:
        _, hard = resource.getrlimit(resource.RLIMIT_NPROC)
        most = orders.most_tasks if hard == resource.RLIM_INFINITY else min(hard, orders.most_tasks)
        resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
    if orders.fence_sockets:
        landlock.fence_sockets(orders.fence_sockets, orders.closed_ports)
    if orders.idle:  # As late as can be: from here on, a busy machine gives us almost no time.
        _become_idle(host_proc)
    if orders.landlock:
        landlock.restrict(*orders.landlock)
    if orders.hand_back is not None:
        _hand_back(orders, _socket.socket(fileno=orders.hand_back), host_proc)
    if orders.seccomp_filter:
        kernel.load_seccomp_filter(orders.seccomp_filter)


def _hand_back(orders: Orders, agent: _socket.socket, host_proc: int) -> None:
    descriptors: dict[bytes, int | None] = {}
    if orders.namespaces_of is not None and os.access("sysvipc/shm", os.R_OK, dir_fd=host_proc):
        descriptors[b"segments"] = os.open("sysvipc/shm", os.O_RDONLY, dir_fd=host_proc)  # Of the opener's namespace.
    # From here until the exec no file may be named: the call could wait at a gate that nobody keeps yet.
    descriptors[b"gate"] = kernel.load_gate(*orders.gate) if orders.gate else None
    for name, descriptor in descriptors.items():
        if descriptor is not None:
            agent.sendmsg([name], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", descriptor))])
            os.close(descriptor)
    agent.close()


def _become_idle(host_proc: int) -> None:
    kernel.use_idle_io_class()
    kernel.own_proc_files()
    os.setpriority(os.PRIO_PROCESS, 0, 19)
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    try:  # noqa: SIM105
        _write("self/autogroup", b"19", host_proc)
    except (FileNotFoundError, BlockingIOError):
        pass  # No autogroups, or the kernel rations changes to them, and the agent will try again.


def _execute(orders: Orders) -> str:
    program = orders.argv[0]
    if b"/" not in program:
        found = (os.path.join(folder or b".", program) for folder in orders.environment[b"PATH"].split(b":"))
        program = next((path for path in found if os.path.isfile(path) and os.access(path, os.X_OK)), b"")
    try:
        os.execve(program, orders.argv, orders.environment)
    except OSError as error:
        return f"unrunnable {error.errno}"


def _write(path: str, value: bytes, folder: int | None = None) -> None:
    descriptor = os.open(path, os.O_WRONLY, dir_fd=folder)
    try:
        os.write(descriptor, value)
    finally:
        os.close(descriptor)
