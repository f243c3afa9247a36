"""Regular expressions, run by the `regex` package: it reads PCRE's syntax and, unlike `re`, can be given a deadline."""

import functools
import re
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from idlepool.classad.functions.registry import ERROR_FIRST, WrongArgument, built_in, require
from idlepool.classad.functions.string_lists import SEPARATORS, items
from idlepool.classad.functions.strings import joined
from idlepool.classad.limits import CHARACTERS_PER_STEP, MAX_PATTERN, MAX_UNROLLED_PATTERN, OverLimit
from idlepool.classad.scope import Members, Scope
from idlepool.classad.values import UNDEFINED, from_bytes, to_bytes

if TYPE_CHECKING:
    import regex

_STEPS_PER_SEARCH = 8


@functools.lru_cache(maxsize=256)
def _unrolled_length(pattern: str) -> int:
    """At least the size of the compiled pattern, in which `x{1000}` is a thousand copies of x.

    Compiling has no deadline, and nested counts multiply.
    """
    longest_atom = nested = 1
    for before, count in re.findall(r"(?s)(?=(.)\{([\d\s#]+))", pattern):
        if "#" in count:  # under the x option, a comment can hide the rest of the count
            return MAX_UNROLLED_PATTERN + 1
        times = max(1, int("0" + "".join(count.split()).lstrip("0")[:9]))
        if before in ")}" or before.isspace():
            nested = min(nested * times, MAX_UNROLLED_PATTERN + 1)
        else:
            longest_atom += times
    return (len(pattern) + longest_atom) * nested


@functools.lru_cache(maxsize=128)
def _compiled(pattern: str, options: frozenset[str]) -> "regex.Pattern[bytes] | None":
    import regex

    flags = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL, "x": regex.VERBOSE}
    try:
        return regex.compile(to_bytes(pattern), sum(flags[option] for option in options), cache_pattern=False)
    except Exception:  # besides regex.error, malformed patterns raise ValueError, KeyError, RecursionError and more
        return None


def compile_pattern(scope: Scope, pattern: Any, options: Any = "") -> "regex.Pattern[bytes]":
    require(str, pattern, options)
    if len(pattern) > MAX_PATTERN or _unrolled_length(pattern) > MAX_UNROLLED_PATTERN:
        raise WrongArgument
    # Charged whether or not it is cached, so that a value never depends on what was evaluated before.
    scope.run.spend(100 + 10 * len(pattern) + _unrolled_length(pattern) // 4)
    compiled = _compiled(pattern, frozenset(options.lower()).intersection("imsx"))
    if compiled is None:
        raise WrongArgument
    return compiled


def search(
    scope: Scope, pattern: "regex.Pattern[bytes]", subject: bytes, start: int = 0
) -> "regex.Match[bytes] | None":
    run = scope.run
    run.spend(_STEPS_PER_SEARCH)
    if run.regex_seconds <= 0:
        raise OverLimit
    began = time.thread_time()
    try:
        return pattern.search(subject, start, timeout=run.regex_seconds)
    except (TimeoutError, MemoryError, RuntimeError):
        raise OverLimit from None
    finally:
        run.regex_seconds -= time.thread_time() - began


@built_in("regexp", ERROR_FIRST)
def _regexp(scope: Scope, pattern: Any, subject: Any, options: Any = "") -> bool:
    require(str, subject)
    return search(scope, compile_pattern(scope, pattern, options), to_bytes(subject)) is not None


def any_matches(scope: Scope, pattern: "regex.Pattern[bytes]", subjects: Iterable[Any]) -> Any:
    result: Any = False
    for subject in subjects:
        if subject is UNDEFINED:
            result = UNDEFINED
            continue
        require(str, subject)
        scope.run.spend(len(subject) // CHARACTERS_PER_STEP)
        if search(scope, pattern, to_bytes(subject)):
            return True
    return result


@built_in("regexpMember", ERROR_FIRST)
def _regexp_member(scope: Scope, pattern: Any, members: Any, options: Any = "") -> Any:
    require(Members, members)
    return any_matches(scope, compile_pattern(scope, pattern, options), members)


@built_in("stringList_regexpMember")
def _string_list_member(scope: Scope, pattern: Any, text: Any, separators: Any = SEPARATORS, options: Any = "") -> Any:
    require(str, pattern, options)
    subjects = items(scope, text, separators)
    return any_matches(scope, compile_pattern(scope, pattern, options), subjects) if subjects else UNDEFINED


def _substitute(scope: Scope, pattern: Any, text: Any, template: Any, options: Any, implied: str) -> str:
    """Option g replaces every match; option f keeps the text around the matches."""
    require(str, text, template, options)
    compiled = compile_pattern(scope, pattern, options)
    options = options.lower() + implied
    keep_the_rest, every_match = "f" in options, "g" in options
    subject = to_bytes(text)
    pieces = re.split(r"\\([0-9])", template)  # text, group number, text, ...
    output: list[str] = []
    copied = start = 0
    while start <= len(subject) and (match := search(scope, compiled, subject, start)):
        if keep_the_rest:
            output.append(from_bytes(subject[copied : match.start()]))
        for position, piece in enumerate(pieces):
            if position % 2 and int(piece) > compiled.groups:
                raise WrongArgument
            output.append(from_bytes(match[int(piece)] or b"") if position % 2 else piece)
            scope.run.spend(1 + len(output[-1]) // 64)
        copied = match.end()
        start = copied + (match.start() == copied)
        if not every_match:
            break
    if keep_the_rest:
        output.append(from_bytes(subject[copied:]))
    return from_bytes(to_bytes(joined(scope, "", output)))  # rejoins characters that a match cut in two


def _substitution(name: str, implied: str) -> None:
    @built_in(name, ERROR_FIRST)
    def substitute(scope: Scope, pattern: Any, text: Any, template: Any, options: Any = "") -> str:
        return _substitute(scope, pattern, text, template, options, implied)


_substitution("regexps", "")
_substitution("replace", "f")
_substitution("replaceAll", "fg")
