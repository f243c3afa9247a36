"""Telling a full disk from other trouble."""

import errno
import shutil
from pathlib import Path

_AS_GOOD_AS_NONE_BYTES = 1 << 20


def is_full(folder: Path) -> bool:
    try:
        disk = shutil.disk_usage(folder)
    except OSError:
        return False
    return disk.total > 0 and disk.free < _AS_GOOD_AS_NONE_BYTES  # Some network disks give no figures at all.


def is_for_want_of_room(failure: BaseException) -> bool:
    return isinstance(failure, OSError) and failure.errno in (errno.ENOSPC, errno.EDQUOT)
