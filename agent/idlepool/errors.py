"""The one exception that is shown to people instead of a traceback."""

from pathlib import Path


class UserError(Exception):
    """Something that the person at the keyboard can put right. Reads as `file:line: cause. Fix.`"""

    def __init__(self, cause: str, *, file: Path | str | None = None, line: int | None = None, fix: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.file = file
        self.line = line
        self.fix = fix

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        sentence = f"{self.cause.rstrip('.')}. {self.fix}" if self.fix else self.cause
        return f"{place}: {sentence}" if place else sentence
