"""Run as a script on a Windows workstation, by a Python that has only its standard library: ARCHIVE PREFIX."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

STAND_IN = "C:/idlepool-prefix-5f0c9e7a"
"""What the archive's text files have for the prefix."""
NAMES_THE_PREFIX = b"prefix"
"""The comment on each such file."""


def _unpack(archive_file: str, prefix: str) -> None:
    top = os.path.abspath(prefix)
    if sys.platform == "win32" and not top.startswith("\\\\"):
        top = "\\\\?\\" + top  # Lifts the limit of 260 characters.
    written_prefix = prefix.replace("\\", "/").encode()  # As conda writes it, so that it needs no escaping.
    with zipfile.ZipFile(archive_file) as archive:
        for member in archive.infolist():
            path = Path(top, member.filename)
            # Unlike os.makedirs, this does not look at the folder above the prefix, which the sandbox may hide.
            (path if member.is_dir() else path.parent).mkdir(parents=True, exist_ok=True)
            if member.is_dir():
                continue
            with archive.open(member) as source, path.open("wb") as file:
                if member.comment == NAMES_THE_PREFIX:
                    file.write(source.read().replace(STAND_IN.encode(), written_prefix))
                else:
                    shutil.copyfileobj(source, file)


if __name__ == "__main__":
    _unpack(*sys.argv[1:])
