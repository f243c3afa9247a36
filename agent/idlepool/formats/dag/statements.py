"""A DAG file's lines, their words, and the form that each keyword takes."""

import difflib
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from idlepool.errors import UserError
from idlepool.formats.macros import Line, Place, excerpt, split_lines
from idlepool.formats.macros.lines import logical_lines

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
_LARGEST = 2**31 - 1
_MOST_COMPARED = 5000
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]{1,10}")


class Statement(NamedTuple):
    keyword: str
    """In upper case."""
    rest: str
    place: Place

    def words(self) -> list[str]:
        """Double quotes around a word let it hold spaces."""
        if '"' not in self.rest:
            return self.rest.split()
        found = _WORD.findall(self.rest)
        if any(not quoted and (not bare or bare.startswith('"')) for quoted, bare in found):
            raise self.malformed("a quoted word is empty or never closed")
        return [quoted or bare for quoted, bare in found]

    def malformed(self, cause: str = "") -> UserError:
        if any(word.startswith("#") for word in self.rest.split()):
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
    def __init__(self, text: str, file: str) -> None:
        self._physical = split_lines(text, file)

    def __iter__(self) -> Iterator[Statement]:
        for text, place in logical_lines(self._physical):
            if len(text) > MAX_LINE_CHARACTERS:
                raise place.error(f"the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
            words = text.split(None, 1)
            yield Statement(words[0].upper(), words[1] if len(words) > 1 else "", place)

    def description(self, opening: str, start: Statement) -> tuple[str, Line]:
        """The lines up to the `}` or `@tag` that ends an inline description, and what follows that on its line."""
        closing = "}" if opening == "{" else f"@{opening[2:]}"
        body: list[str] = []
        for text, place in self._physical:
            words = text.split(None, 1)
            if words[:1] == [closing]:
                return "".join(body), Line("".join(words[1:]), place)
            if words and text.rstrip().endswith("{") and "=" not in text and words[0].upper() in FORMS:
                break
            body.append(f"{text}\n")
        raise start.place.error("this description is never closed", f"End it with a line {excerpt(closing)}.")


def opens_description(word: str) -> bool:
    return word == "{" or (word.startswith("@=") and len(word) > 2)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The nearest choice, as a question. Among very many, only those of about the same length are tried."""
    lowered = word.lower()
    alike = {choice.lower(): choice for choice in choices if abs(len(choice) - len(word)) <= 3}
    if lowered in alike:
        return f"Did you mean {excerpt(alike[lowered])}? Names keep their case."
    if len(word) > 100:
        return ""
    close = difflib.get_close_matches(lowered, list(itertools.islice(alike, _MOST_COMPARED)), n=1, cutoff=0.7)
    return f"Did you mean {excerpt(alike[close[0]])}?" if close else ""
