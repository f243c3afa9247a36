"""A DAG file's lines, their words, and the form that each keyword takes."""

import bisect
import difflib
import itertools
import re
from collections.abc import Iterable, Iterator

import msgspec

from idlepool.errors import UserError
from idlepool.formats.macros import Place
from idlepool.text import excerpt

MAX_LINE_CHARACTERS = 8 * 2**20
ALL_NODES = "ALL_NODES"
FORMS = {
    "JOB": "JOB name file [DIR folder] [NOOP] [DONE]",
    "NODE": "NODE name file [DIR folder] [NOOP] [DONE]",
    "FINAL": "FINAL name file [DIR folder] [NOOP]",
    "SUBDAG": "SUBDAG EXTERNAL name file [DIR folder] [NOOP] [DONE]",
    "SUBMIT-DESCRIPTION": "SUBMIT-DESCRIPTION name {",
    "SPLICE": "SPLICE name file [DIR folder]",
    "INCLUDE": "INCLUDE file",
    "PARENT": "PARENT name... CHILD name...",
    "VARS": 'VARS node [PREPEND|APPEND] name="value"...',
    "SCRIPT": "SCRIPT [DEFER status seconds] [DEBUG file STDOUT|STDERR|ALL] PRE|POST node program [arguments]",
    "RETRY": "RETRY node times [UNLESS-EXIT status]",
    "PRE_SKIP": "PRE_SKIP node status",
    "ABORT-DAG-ON": "ABORT-DAG-ON node status [RETURN status]",
    "PRIORITY": "PRIORITY node number",
    "CATEGORY": "CATEGORY node category",
    "MAXJOBS": "MAXJOBS category number",
    "DONE": "DONE node",
    "CONFIG": "CONFIG file",
    "ENV": "ENV SET name=value;name=value` or `ENV GET name...",
    "SET_JOB_ATTR": "SET_JOB_ATTR name = expression",
}
_SPELLINGS = {word.replace(*swap): word for word in FORMS for swap in (("-", "_"), ("_", "-"))}
_LARGEST = 2**31 - 1
_MOST_COMPARED = 5000
_BATCH_CHARACTERS = 2**16
_COMMENTS = ("#", "//")
_WORD = re.compile(r"""(["'])((?:(?!\1).)++)\1(?!\S)|(\S+)""")
_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]{1,10}")


class Statement(msgspec.Struct, gc=False):
    keyword: str
    """In upper case."""
    rest: str
    file: str
    line: int

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)

    def words(self) -> list[str]:
        """Quotes around a word let it hold spaces."""
        if '"' not in self.rest and "'" not in self.rest and "\u201c" not in self.rest:
            return self.rest.split()
        found = _WORD.findall(self.rest)
        if any(bare.startswith(('"', "'", "\u201c")) for _, _, bare in found):
            raise self.malformed("a word in quotes is empty or never closed")
        return [quoted or bare for _, quoted, bare in found]

    def malformed(self, cause: str = "") -> UserError:
        if any(word.startswith(_COMMENTS) for word in self.rest.split()):
            fix = "A comment needs a line of its own."
        elif "\u201c" in self.rest or "\u201d" in self.rest:
            fix = 'Replace the curly quotes with plain ones (").'
        else:
            fix = f"The form is `{FORMS[self.keyword]}`."
        return self.place.error(cause or f"cannot understand {excerpt(f'{self.keyword} {self.rest}'.strip())}", fix)

    def number(self, word: str, least: int = -_LARGEST, most: int = _LARGEST) -> int:
        if not _WHOLE_NUMBER.fullmatch(word):
            raise self.malformed(f"{excerpt(word)} is not a whole number of up to ten digits")
        if not least <= int(word) <= most:
            raise self.place.error(f"{self.keyword} takes a number from {least:,} to {most:,} here, not {word}")
        return int(word)


class Statements:
    """A large DAG has a hundred times a submit file's lines, so this makes only one small object for each."""

    def __init__(self, text: str, file: str) -> None:
        self._file = file
        self._lines = enumerate(itertools.chain.from_iterable(_batches_of_lines(text)), start=1)

    def __iter__(self) -> Iterator[Statement]:
        for number, line in self._lines:
            text = line.strip()
            if not text or text.startswith(_COMMENTS):
                continue
            if text[-1] == "\\":
                text = self._continued(text)
            if len(text) > MAX_LINE_CHARACTERS:
                cause = f"the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
                raise Place(self._file, number).error(cause)
            if words := text.split(None, 1):
                keyword = words[0].upper()
                yield Statement(
                    _SPELLINGS.get(keyword, keyword), words[1] if len(words) > 1 else "", self._file, number
                )

    def _continued(self, first: str) -> str:
        pieces = [first[:-1]]
        for _, line in self._lines:
            if not (text := line.strip()).startswith(_COMMENTS):
                pieces.append(text.removesuffix("\\"))
                if not text.endswith("\\"):
                    break
        return "".join(pieces).strip()

    def description(self, opening: str, start: Statement) -> tuple[str, Statement]:
        """The lines up to the `}` or `@tag` that ends an inline description, and what follows that on its line."""
        closing = "}" if opening == "{" else f"@{opening[2:]}"
        body: list[str] = []
        for number, line in self._lines:
            first, *rest = line.strip().split(None, 1) or [""]
            if first == closing:
                return "".join(body), Statement(start.keyword, "".join(rest), self._file, number)
            if first.upper() in FORMS and line.rstrip().endswith("{") and "=" not in line:
                break
            body.append("\n" if first.startswith("//") else f"{line.rstrip()}\n")
        raise start.place.error("this description is never closed", f"End it with a line {excerpt(closing)}.")


def _batches_of_lines(text: str) -> Iterator[list[str]]:
    """No-break spaces come with pasted text, and byte order marks with files that were joined."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ").replace("\ufeff", "")
    start = 0
    while (end := text.find("\n", start + _BATCH_CHARACTERS)) >= 0:
        yield text[start:end].split("\n")
        start = end + 1
    yield text[start:].split("\n")


def opens_description(word: str) -> bool:
    return word == "{" or (word.startswith("@=") and len(word) > 2)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The nearest choice, as a question. Among very many, only its neighbours in the alphabet are tried."""
    lowered = word.lower()
    alike = {choice.lower(): choice for choice in choices if abs(len(choice) - len(word)) <= 3}
    if lowered in alike:
        return f"Did you mean {excerpt(alike[lowered])}? Upper and lower case differ."
    if len(word) > 100:
        return ""
    ordered = sorted(alike)
    start = max(bisect.bisect(ordered, lowered) - _MOST_COMPARED // 2, 0)
    close = difflib.get_close_matches(lowered, ordered[start : start + _MOST_COMPARED], n=1, cutoff=0.7)
    return f"Did you mean {excerpt(alike[close[0]])}?" if close else ""
