"""System parts that some tests need: how to tell that each is there, and how to get it."""

import importlib.util
import os
import shutil
import subprocess
import sys
from functools import cache


def _succeeds(*command):
    return shutil.which(command[0]) is not None and subprocess.run(command, capture_output=True).returncode == 0


def _program(name, package):
    return lambda: shutil.which(name) is not None, f"apt-get install {package}"


def _module(name, remedy):
    return lambda: importlib.util.find_spec(name) is not None, remedy


def _has_landlock():
    from idlepool.workstation.sandbox.choice import reduced_sandbox_is_possible

    return reduced_sandbox_is_possible()


def _can_boot_debian():
    from rigs.debian import can_boot

    return can_boot()


def _can_run_htcondor():
    from rigs.htcondor_pool import can_run

    return can_run()


PARTS = {
    "Xvfb": _program("Xvfb", "xvfb"),
    "xdotool": _program("xdotool", "xdotool"),
    "mutter": _program("mutter", "mutter"),
    "sway": _program("sway", "sway"),
    "wtype": _program("wtype", "wtype"),
    "Xwayland": _program("Xwayland", "xwayland"),
    "xfce4-power-manager": _program("xfce4-power-manager", "xfce4-power-manager"),
    "dbus": _program("dbus-daemon", "dbus"),
    "tray-host": _program("xfce4-panel", "xfce4-panel"),
    "gcc": _program("gcc", "gcc libc6-dev"),
    "g++": _program("g++", "g++"),
    "gfortran": _program("gfortran", "gfortran"),
    "qemu-user": _program("qemu-x86_64", "qemu-user"),
    "mpich": _program("mpicc.mpich", "mpich libmpich-dev"),
    "networks": (
        lambda: _succeeds("unshare", "--net", "--mount", "ip", "link", "add", "type", "veth"),
        "apt-get install iproute2, and run as root",
    ),
    "mounts": (lambda: _succeeds("unshare", "--mount", "mount", "-t", "tmpfs", "small", "/tmp"), "run as root"),
    "nftables": (
        lambda: _succeeds(
            "unshare", "--net", "nft", "add table inet t; add chain inet t c; add rule inet t c ct state new"
        ),
        "apt-get install nftables, and run as root",
    ),
    "tinyproxy": _program("tinyproxy", "tinyproxy-bin"),
    "R": _program("Rscript", "r-base-core"),
    "micromamba": (
        lambda: shutil.which("micromamba") is not None and os.path.exists("/usr/bin/python3"),
        "apt-get install python3, and put micromamba on the PATH",
    ),
    "wine": (
        lambda: all(map(shutil.which, ("wine", "wineserver", "micromamba", "x86_64-w64-mingw32-ld"))),
        "apt-get install wine wine64 binutils-mingw-w64-x86-64, and put micromamba on the PATH",
    ),
    "debian": (
        lambda: sys.platform == "linux" and _can_boot_debian(),
        "apt-get install debootstrap binutils, and run as root with cgroup v2 mounted",
    ),
    "htcondor-pool": (
        lambda: sys.platform == "linux" and _can_run_htcondor(),
        "apt-get install debootstrap iproute2, and run as root",
    ),
    "root": (lambda: sys.platform == "linux" and os.geteuid() == 0, "run the tests as root, in a container"),
    "systemd-analyze": _program("systemd-analyze", "systemd"),
    "busybox": (
        lambda: _succeeds("sh", "-c", 'command -v busybox && ! ldd "$(command -v busybox)"'),
        "apt-get install busybox-static",
    ),
    "skopeo": _program("skopeo", "skopeo"),
    "registry": _program("docker-registry", "docker-registry"),
    "chromium": _program("chromium", "chromium"),
    "prometheus": _program("promtool", "prometheus"),
    "git": _program("git", "git"),
    "graphviz": _program("dot", "graphviz"),
    "bash": _program("bash", "bash"),
    "nsis": _program("makensis", "nsis"),
    "utmpdump": _program("utmpdump", "util-linux"),
    "bubblewrap": (
        lambda: _succeeds("bwrap", "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "true"),
        "apt-get install bubblewrap, and allow user namespaces",
    ),
    "landlock": (_has_landlock, "run a kernel with Landlock, and apt-get install libseccomp2"),
    "system-python": (lambda: _succeeds("/usr/bin/python3", "-c", "import tomllib"), "apt-get install python3"),
    "system-numpy": (lambda: _succeeds("/usr/bin/python3", "-c", "import numpy"), "apt-get install python3-numpy"),
    "tkinter": (lambda: _succeeds(sys.executable, "-c", "import tkinter"), "apt-get install python3-tk"),
    "pynput": _module("pynput", "apt-get install gcc python3-dev, delete .venv and run again"),
    "htcondor": _module("htcondor2", "pip install htcondor (Linux only), into .venv"),
}


@cache
def is_present(part):
    return PARTS[part][0]()


def remedy(part):
    return PARTS[part][1]
