"""Reading /sys and /proc, where any file may be absent, or fail as its device is unplugged."""

import os


def text_of(path: str) -> str:
    # Paths are strings and files are unbuffered: pathlib and text files would triple the cost of a look.
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(16384).decode(errors="replace").strip()
    except OSError:
        return ""


def number_in(path: str) -> int | None:
    try:
        return int(text_of(path))
    except ValueError:
        return None


def entries_of(folder: str) -> list[str]:
    try:
        return [f"{folder}/{name}" for name in sorted(os.listdir(folder))]
    except OSError:
        return []
