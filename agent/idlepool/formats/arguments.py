"""HTCondor's new-style syntax for `Arguments` and `Environment`, as it stands in a job ad.

Blanks part words, single quotes group, and within them two single quotes stand for one. Nothing else is special.
"""

import re
from collections.abc import Iterable, Mapping

_WORD_OR_STRAY_QUOTE = re.compile(r"(?:'[^']*+'|[^ \t\r\n']++)++|'")
_QUOTED = re.compile(r"'((?:[^']++|'')*+)'")
_NEEDS_QUOTES = re.compile(r"[\s']")


def split_arguments(text: str) -> list[str]:
    """The words of `text`. Raises ValueError if a quote is left open."""
    if "\0" in text:
        raise ValueError("a program cannot be given a NUL character")
    words = _WORD_OR_STRAY_QUOTE.findall(text)
    if "'" not in text:
        return words
    if "'" in words:
        raise ValueError("a single quote is never closed")
    return [_QUOTED.sub(lambda quoted: quoted[1].replace("''", "'"), word) for word in words]


def join_arguments(words: Iterable[str]) -> str:
    return " ".join([_quoted(word) if word else "''" for word in words])


def split_environment(text: str) -> dict[str, str]:
    """The variables of `text`; the last of a name wins. Raises ValueError for a word that is not NAME=value."""
    return dict(map(split_variable, split_arguments(text)))


def split_variable(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not name or not equals:
        raise ValueError(f"`{word}` is not of the form NAME=value")
    return name, value


def join_environment(variables: Mapping[str, str]) -> str:
    return " ".join([f"{_quoted(name)}={_quoted(value)}" for name, value in variables.items()])


def _quoted(word: str) -> str:
    return "'" + word.replace("'", "''") + "'" if _NEEDS_QUOTES.search(word) else word
