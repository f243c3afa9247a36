"""An owner's policy file as lines that can be changed one at a time, leaving every other byte as it was."""

import codecs
import re
import secrets
import stat
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from idlepool import durable
from idlepool.errors import UserError
from idlepool.formats.config import Config
from idlepool.formats.macros import Macro, read_file_text
from idlepool.workstation.slots.policy import Policy
from idlepool.workstation.slots.policy_file import load_policy, owners_path, read_config
from idlepool.workstation.slots.policy_shipped import DEFAULT_PRESET, preset_text

_Result = TypeVar("_Result")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_HEADING = "# Your policy: when jobs may use this machine, and how much of it.\n"
_EXPRESSIONS_HEADING = "# ---- Expressions"


def starter_text() -> str:
    """The desktop policy with its expressions as comments, so that a preset's or a later release's apply."""
    settings, heading, expressions = preset_text(DEFAULT_PRESET).partition(_EXPRESSIONS_HEADING)
    return _HEADING + settings.partition("\n")[2] + re.sub(r"(?m)^(?=[^#\n])", "# ", heading + expressions)


class PolicyText:
    def __init__(self, path: Path, text: str | None = None) -> None:
        """`text` stands in for what the file holds."""
        self.path = path
        self._mark = b""
        if text is None and owners_path(path):
            text = read_file_text(path)
            self._mark = codecs.BOM_UTF8 if path.read_bytes().startswith(codecs.BOM_UTF8) else b""
        self.lines: list[str] = _LINE.findall(starter_text() if text is None else text)
        ending = re.search(r"\r\n|\r|\n", "".join(self.lines[:1]))
        self.ending = ending[0] if ending else "\n"

    def config(self) -> Config:
        return self._trying(read_config)

    def own_assignments(self) -> list[Macro]:
        """Those of this file itself, without its includes."""
        return self._trying(lambda draft: [m for m in read_config(draft).written if m.place.file == str(draft)])

    def replace(self, macro: Macro, text: str) -> None:
        """Lines further down may move, so work upwards."""
        first, end = self._extent(macro)
        lead = re.match(r"\s*[^=:@]*?(?=\s*[=:@])", self.lines[first])
        comments = [line for line in self.lines[first:end] if line.lstrip().startswith("#") or not line.strip()]
        self.lines[first:end] = [self._assignment(lead[0] if lead else macro.name, text), *comments]

    def comment_out(self, macro: Macro) -> None:
        first, end = self._extent(macro)
        self.lines[first:end] = [f"# {line}" for line in self.lines[first:end]]

    def append(self, name: str, text: str) -> None:
        if self.lines and not self.lines[-1].endswith(("\n", "\r")):
            self.lines[-1] += self.ending
        code = [line.strip() for line in self.lines if not line.lstrip().startswith("#")]
        if code and code[-1].endswith("\\"):
            self.lines.append(self.ending)
        self.lines.append(self._assignment(name, text))

    def save(self) -> Policy:
        """Raises UserError, and changes nothing, if the lines would not load."""
        self._trying(load_policy)
        target = self.path.resolve()
        try:
            mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o644
            durable.write_file(target, self._content(), mode)
            target.chmod(mode)
        except OSError as failure:
            raise self._unwritable(failure) from None
        return load_policy(self.path)

    def _assignment(self, name: str, text: str) -> str:
        return f"{name} = {text}".rstrip() + self.ending

    def _extent(self, macro: Macro) -> tuple[int, int]:
        assert macro.place.line is not None
        first = macro.place.line - 1
        block = re.fullmatch(r"[^=:]*@=\s*(.*)", self.lines[first].strip())
        for index in range(first, len(self.lines)):
            line = self.lines[index].strip()
            if line == f"@{block[1]}" if block else not (line.startswith("#") or line.endswith("\\")):
                return first, index + 1
        return first, len(self.lines)

    def _content(self) -> bytes:
        return self._mark + "".join(self.lines).encode()

    def _trying(self, read: Callable[[Path], _Result]) -> _Result:
        """Reads a draft beside the file, so that its includes are found."""
        try:
            draft = durable.private_folder(self.path.parent) / f".idlepool-{secrets.token_hex(6)}"
            draft.touch(0o600, exist_ok=False)
        except OSError as failure:
            raise self._unwritable(failure) from None
        try:
            draft.write_bytes(self._content())
            return read(draft)
        except UserError as mistake:
            if str(mistake.file) == str(draft):
                mistake.file = self.path
            raise
        finally:
            draft.unlink()

    def _unwritable(self, failure: OSError) -> UserError:
        return UserError(f"cannot change the policy: {failure.strerror}", file=self.path)
