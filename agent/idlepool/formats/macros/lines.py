"""From a file's bytes to logical lines that remember where they came from."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from idlepool.errors import UserError

MAX_FILE_BYTES = 16 * 2**20
_SAVE_AS_UTF8 = "Save it as plain text in UTF-8."


class Place(NamedTuple):
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part is not None)

    def error(self, cause: str, fix: str = "") -> UserError:
        return UserError(cause, file=self.file, line=self.line, fix=fix)


NOWHERE = Place()


class Line(NamedTuple):
    text: str
    place: Place


def read_file_text(path: Path, most_bytes: int = MAX_FILE_BYTES) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
    except OSError as failure:
        raise UserError(f"cannot read the file: {failure.strerror}", file=path) from None
    return text_of(content, path, most_bytes)


def text_of(content: bytes, path: Path, most_bytes: int = MAX_FILE_BYTES) -> str:
    if len(content) > most_bytes:
        raise UserError(f"the file is larger than the limit of {most_bytes // 2**20} MiB", file=path)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as failure:
        line = failure.object.count(b"\n", 0, failure.start) + 1
        raise UserError("the file is not UTF-8 text", file=path, line=line, fix=_SAVE_AS_UTF8) from None
    if "\0" in text:
        raise UserError("the file is not UTF-8 text: it holds zero bytes", file=path, fix=_SAVE_AS_UTF8)
    return text


def split_lines(text: str, file: str | None) -> Iterator[Line]:
    """Every physical line, without its ending. No-break spaces, which come with pasted text, become spaces."""
    for number, line in enumerate(io.StringIO(text.removeprefix("\ufeff"), newline=None), start=1):
        yield Line(line.removesuffix("\n").replace("\xa0", " "), Place(file, number))


def logical_lines(physical: Iterator[Line]) -> Iterator[Line]:
    """Trimmed lines, joined where one ends in a backslash, without blanks and comments. Never reads ahead."""
    pieces: list[str] = []
    start = NOWHERE
    for line in physical:
        text = line.text.strip()
        if text.startswith("#"):
            continue
        if not pieces:
            start = line.place
        pieces.append(text.removesuffix("\\"))
        if not text.endswith("\\"):
            if joined := "".join(pieces).strip():
                yield Line(joined, start)
            pieces = []
    if joined := "".join(pieces).strip():
        yield Line(joined, start)
