"""The folder that holds all jobs' scratch, and the account that jobs run as."""

import fcntl
import hashlib
import os
import pwd
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

assert sys.platform == "linux"

from idlepool.workstation.sandbox.leftovers import walk, wipe

_SHARED_FOLDER = Path("/var/tmp")  # Unlike /tmp, it is on disk and survives a restart.
_USUAL_NOBODY = 65534
_TRIAL_PREFIX = "self-test-"


class ScratchRoot:
    """Root's jobs run as `nobody`, who cannot reach into root's home. So their scratch is in /var/tmp instead."""

    def __init__(self, wished_for: Path) -> None:
        self.account = _nobody() if os.geteuid() == 0 else None
        self.path = wished_for.resolve()
        self.home = self.path.parent
        if self.account:
            self.path = _SHARED_FOLDER / f"idlepool-{hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]}"
            self.was_there = self.path.exists()
            _claim(self.path)
        else:
            self.was_there = self.path.exists()
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.chmod(0o700)
        self._let_job_through(self.path)

    def hand_over(self, folder: Path) -> None:
        """Give the job's account a tree beneath the root, and a way to it."""
        if self.account:
            self.open_way_to(folder)
            for descriptor, name, _ in walk(folder):
                os.chown(name, *self.account, dir_fd=descriptor, follow_symlinks=False)

    def make_beside(self, folder: Path) -> None:
        """Give the job's account a folder, new if need be, next to one that has been handed over."""
        try:
            folder.mkdir(mode=0o700)
        except FileExistsError:
            self.hand_over(folder)
        else:
            if self.account:
                os.chown(folder, *self.account, follow_symlinks=False)

    def open_way_to(self, folder: Path) -> None:
        if self.account:
            for parent in folder.relative_to(self.path).parents:
                self._let_job_through(self.path / parent)

    def open_stream(self, path: Path, flags: int) -> int:
        descriptor = os.open(path, flags, 0o600)
        if self.account and path.is_relative_to(self.path):
            os.fchown(descriptor, *self.account)  # /dev/stdout opens the file afresh, as the job.
        return descriptor

    @contextmanager
    def trial_folder(self) -> Iterator[Path]:
        """For a test job. The lock keeps an agent that starts meanwhile from sweeping it."""
        with self._locked(fcntl.LOCK_SH):
            folder = Path(tempfile.mkdtemp(prefix=_TRIAL_PREFIX, dir=self.path))
            try:
                yield folder
            finally:
                wipe(folder)

    def sweep_trials(self) -> None:
        with suppress(OSError), self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB):  # Or else the next start does.
            for folder in self.path.glob(f"{_TRIAL_PREFIX}*"):
                wipe(folder)

    @contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, how)
            yield
        finally:
            os.close(descriptor)

    def close(self) -> None:
        if self.account:
            with suppress(OSError):  # It still holds results.
                self.path.rmdir()

    def _let_job_through(self, folder: Path) -> None:
        if self.account:
            os.chown(folder, 0, self.account[1])
            folder.chmod(0o710)


def _nobody() -> tuple[int, int]:
    try:
        entry = pwd.getpwnam("nobody")
    except KeyError:
        return _USUAL_NOBODY, _USUAL_NOBODY
    return entry.pw_uid, entry.pw_gid


def _claim(path: Path) -> None:
    """Anyone can make this name first. Whatever they put there is moved aside unread."""
    while True:
        with suppress(FileExistsError):
            path.mkdir(mode=0o700)
        found = path.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == 0 and not found.st_mode & 0o027:
            return
        aside = Path(tempfile.mkdtemp(prefix=f"{path.name}.squatter-", dir=path.parent))
        path.rename(aside / path.name)
