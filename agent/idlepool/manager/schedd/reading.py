"""Which of a job's own attributes may be read, found without parsing them: a sweep can have 100,000 that differ."""

import re
from collections.abc import Iterable
from functools import cached_property

from idlepool.classad import ClassAd, Expr, parse
from idlepool.classad.analysis import quote, reachable_names
from idlepool.protocol.ad_limits import characters_to_parse, is_expression
from idlepool.protocol.channel import AdJson

_WORD = re.compile(r"\w+")
_STEPS_TO_PARSE_A_CHARACTER = 8


def steps_to_parse(own: AdJson) -> int:
    return _STEPS_TO_PARSE_A_CHARACTER * characters_to_parse(own)


def names_reached(attributes: Iterable[str], ad: ClassAd) -> frozenset[str]:
    """These attributes and all that they read, in lower case."""
    return reachable_names((parse(f"MY[{quote(name)}]") for name in attributes), ad)


class Reading:
    """Of some names, in the jobs of one cluster."""

    def __init__(self, names: Iterable[str], shared: ClassAd) -> None:
        self.shared = shared
        self._names = names_reached(names, shared)
        self._reached_from: dict[str, frozenset[str]] = {}

    def part_of(self, own: AdJson) -> AdJson:
        """It errs towards too much: any word in one of the job's own expressions is taken for a name."""
        read: AdJson = {}
        names = self._names
        if names.isdisjoint(map(str.lower, own)):
            return read
        while found := {name: value for name, value in own.items() if name not in read and name.lower() in names}:
            read |= found
            if not (text := " ".join(str(value) for value in found.values() if is_expression(value)).lower()):
                break
            unread = [name.lower() for name in own if name not in read]
            if all(map(str.isidentifier, unread)) and not any(name in text for name in (*unread, *self._compound)):
                break  # Far quicker than finding its words.
            words = _WORD.findall(text)
            odd = (name.lower() for name in own if not name.isidentifier())
            names = names.union(words, odd, *map(self._through_the_cluster, self._compound.intersection(words)))
        return read

    @cached_property
    def _compound(self) -> set[str]:
        return {name.lower() for name, value in self.shared.items() if isinstance(value, Expr | ClassAd)}

    def _through_the_cluster(self, word: str) -> frozenset[str]:
        if word not in self._reached_from:
            self._reached_from[word] = names_reached([word], self.shared)
        return self._reached_from[word]
