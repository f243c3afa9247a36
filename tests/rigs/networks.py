"""Machines with networks of their own, on one switch. The test machine's network is never touched.

The switch is a bridge in a namespace of its own. The test's thread moves there, and so does all that it then starts,
such as a manager. No namespace has a name: each lasts only while a process holds it, and its holder ends with the test.
"""

import ctypes
import os
import subprocess
from contextlib import ExitStack

_CLONE_NEWNET = 0x40000000
_SUBNET = "10.77.0"
# /sys shows the interfaces of the namespace that mounted it. The rest of it, cgroups included, must stay as it is.
_HOLD = """
ip link set lo up
mount -t sysfs sysfs "$0"
for part in class/net devices/virtual/net; do mount --bind "$0/$part" "/sys/$part"; done
umount "$0"
echo ready
exec cat
"""


class Machine:
    def __init__(self, holder, address, cable):
        self.address, self._cable = address, cable
        self.pid = holder.pid
        self.launcher = ("nsenter", f"--target={holder.pid}", "--net", "--mount", "--wd=.")
        """Put before a command, this runs it there."""

    def run(self, *command):
        return subprocess.run([*self.launcher, *command], check=True, stdout=subprocess.PIPE, text=True).stdout

    def holds(self, process):
        return os.path.samefile(f"/proc/{process.pid}/ns/net", f"/proc/{self.pid}/ns/net")


class Switch:
    """Machines are plugged in with `machine`. `own` is the one that the switch itself is in."""

    def __init__(self, folder):
        self._folder, self._machines, self._undo = folder, [], ExitStack()

    def __enter__(self):
        self._folder.mkdir()
        with self._undo as undo:
            self.own = self._hold()
            self.own.run("ip", "link", "add", "switch", "type", "bridge")
            _give_address(self.own, "switch")
            home = undo.enter_context(open("/proc/thread-self/ns/net"))
            undo.callback(_enter, home)
            with open(f"/proc/{self.own.pid}/ns/net") as namespace:
                _enter(namespace)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def machine(self):
        machine = self._hold()
        far_end = ("peer", "name", f"eth{len(self._machines)}", "netns", str(machine.pid))  # Names differ in a lab too.
        self.own.run("ip", "link", "add", machine._cable, "up", "master", "switch", "type", "veth", *far_end)
        _give_address(machine, far_end[2])
        return machine

    def cut(self, machine):
        """Its packets vanish, and it is not told."""
        self.own.run("ip", "link", "set", machine._cable, "nomaster")

    def mend(self, machine):
        self.own.run("ip", "link", "set", machine._cable, "master", "switch")

    def _hold(self):
        command = ["unshare", "--net", "--mount", "--propagation=slave", "sh", "-ec", _HOLD, self._folder]
        holder = self._undo.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline() == b"ready\n"
        number = len(self._machines) + 1
        self._machines.append(Machine(holder, f"{_SUBNET}.{number}", f"cable{number}"))
        return self._machines[-1]


def _give_address(machine, interface):
    machine.run("ip", "address", "add", f"{machine.address}/24", "dev", interface)
    machine.run("ip", "link", "set", interface, "up")


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter the network namespace")
