"""Regular expressions, run by the `regex` package: it reads PCRE's syntax and, unlike `re`, can be given a deadline."""

import functools
import re
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from idlepool.classad.functions.registry import ERROR_FIRST, WrongArgument, built_in, require
from idlepool.classad.functions.string_lists import SEPARATORS, items
from idlepool.classad.functions.strings import joined
from idlepool.classad.limits import CHARACTERS_PER_STEP, MAX_ALTERNATIVE, MAX_PATTERN, MAX_UNROLLED_PATTERN, OverLimit
from idlepool.classad.scope import Members, Scope
from idlepool.classad.values import UNDEFINED, from_bytes, to_bytes

if TYPE_CHECKING:
    import regex

_STEPS_PER_SEARCH = 8
_STEPS_OF_A_LARGE_PATTERN = 1000


def _unrolled_length(pattern: str) -> int:
    """At least the size of the compiled pattern, which holds a copy of what is repeated for each required repeat."""
    atoms, copies = len(pattern), 1
    for before, count in re.findall(r"(?s)(?=(.)(?:\+|\{([\d\s#]+)))", to_bytes(pattern).decode("latin-1")):
        if "#" in count:  # under the x option, a comment can hide the rest of the count
            return MAX_UNROLLED_PATTERN + 1
        required = int("0" + "".join(count.split()).lstrip("0")[:9]) if count else 1
        if before == ")" or before.isspace():
            copies = min(copies * (required + 1), MAX_UNROLLED_PATTERN + 1)
        else:
            atoms += required
    return atoms * copies


def _stretches(pattern: str) -> list[str]:
    """The pattern cut at each `|` that is certainly an alternation, so that no run of plain text spans two pieces."""
    return [pattern] if "#" in pattern else re.split(r"(?<!\\)\|(?![]|\\-])", pattern)


@functools.lru_cache(maxsize=1024)
def _steps_to_prepare(pattern: str) -> int | None:
    """The work that the deadline does not cover, or None if the pattern is too large.

    That is compiling, and building the search table for each run of plain text, in time cubic in its length.
    """
    unrolled = _unrolled_length(pattern)
    lengths = [len(to_bytes(stretch)) for stretch in _stretches(pattern)]
    if unrolled > MAX_UNROLLED_PATTERN or max(lengths) > MAX_ALTERNATIVE:
        return None
    return 100 + 10 * len(pattern) + unrolled + sum(length**3 for length in lengths) // 2000


def _compile(pattern: str, options: frozenset[str]) -> "regex.Pattern[bytes] | None":
    import regex

    flags = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL, "x": regex.VERBOSE}
    try:
        return regex.compile(to_bytes(pattern), sum(flags[option] for option in options), cache_pattern=False)
    except Exception:  # besides regex.error, malformed patterns raise ValueError, KeyError, RecursionError and more
        return None


# A large pattern can compile to tens of megabytes, so few of those are kept.
_compile_small = functools.lru_cache(maxsize=1024)(_compile)
_compile_large = functools.lru_cache(maxsize=8)(_compile)


def compile_pattern(scope: Scope, pattern: Any, options: Any = "") -> "regex.Pattern[bytes]":
    require(str, pattern, options)
    if len(pattern) > MAX_PATTERN:
        raise WrongArgument
    steps = _steps_to_prepare(pattern)
    if steps is None:
        scope.run.spend(len(pattern))
        raise WrongArgument
    # Charged whether or not it is cached, so that a value never depends on what was evaluated before.
    scope.run.spend(steps)
    cache = _compile_small if steps < _STEPS_OF_A_LARGE_PATTERN else _compile_large
    compiled = cache(pattern, frozenset(options.lower()).intersection("imsx"))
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
    began, began_at = time.thread_time(), time.perf_counter()
    try:
        return pattern.search(subject, start, timeout=run.regex_seconds)
    except (TimeoutError, MemoryError, RuntimeError):
        raise OverLimit from None
    finally:
        # Windows counts CPU time in ticks of 16 ms, and would now and then put a whole one on a trifling search.
        run.regex_seconds -= min(time.thread_time() - began, time.perf_counter() - began_at)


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
    return joined(scope, "", output)


def _substitution(name: str, implied: str) -> None:
    @built_in(name, ERROR_FIRST)
    def substitute(scope: Scope, pattern: Any, text: Any, template: Any, options: Any = "") -> str:
        return _substitute(scope, pattern, text, template, options, implied)


_substitution("regexps", "")
_substitution("replace", "f")
_substitution("replaceAll", "fg")
