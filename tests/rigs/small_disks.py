"""Small disks that can really be filled, in a mount namespace that only the test and what it starts are in."""

import ctypes
import errno
import os
import shutil
import subprocess
from contextlib import contextmanager

import psutil

_CLONE_FS, _CLONE_NEWNS = 0x200, 0x20000
ROOM_FOR_THE_LOG_BYTES = 16_384


@contextmanager
def failing_writes(manager):
    """The kernel fails each write past this offset, which the store's journal has long passed."""
    process = psutil.Process(manager.process.pid)
    before = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (ROOM_FOR_THE_LOG_BYTES, before[1]))
    yield
    process.rlimit(psutil.RLIMIT_FSIZE, before)


@contextmanager
def own_mounts():
    system, folder = ctypes.CDLL(None, use_errno=True), os.getcwd()
    with open("/proc/thread-self/ns/mnt") as home:
        if system.unshare(_CLONE_NEWNS):
            raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
        try:
            subprocess.run(["mount", "--make-rslave", "/"], check=True)
            yield
        finally:
            # A thread that was started meanwhile shares this one's root, and then setns refuses.
            if system.unshare(_CLONE_FS) or system.setns(home.fileno(), _CLONE_NEWNS):
                raise OSError(ctypes.get_errno(), "cannot leave the mount namespace")
            os.chdir(folder)


class SmallDisk:
    """Make it within `own_mounts`. The `folders` move onto it, with what they hold."""

    def __init__(self, at, mib, *folders):
        assert not os.path.samefile("/proc/thread-self/ns/mnt", f"/proc/{os.getppid()}/ns/mnt")
        at.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={mib}m", "small", at], check=True)
        self._at, self._filler, self._folders = at, at / "filler", folders
        for number, folder in enumerate(folders):
            subprocess.run(["cp", "-a", folder, at / str(number)], check=True)
            subprocess.run(["mount", "--bind", at / str(number), folder], check=True)

    @property
    def free_mib(self):
        return shutil.disk_usage(self._at).free >> 20

    def fill(self, but_mib=0):
        with self._filler.open("ab", buffering=0) as file:
            if (bulk := self.free_mib - 1 - but_mib) > 0:
                os.posix_fallocate(file.fileno(), file.tell(), bulk << 20)
            try:
                while not but_mib:
                    file.write(bytes(4096))
            except OSError as failure:
                assert failure.errno == errno.ENOSPC

    def make_room(self):
        self._filler.unlink()

    def unmount(self):
        subprocess.run(["umount", "--lazy", *self._folders, self._at], check=True)
