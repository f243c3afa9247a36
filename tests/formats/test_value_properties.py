"""Whatever value a person writes down, in any of its spellings, is the value that is read."""

import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlepool.errors import UserError
from idlepool.formats.arguments import join_arguments, join_environment, split_arguments
from idlepool.formats.submit import values
from idlepool.formats.submit.file_lists import parse_remaps
from idlepool.text import parse_duration

BLANK = st.sampled_from(["", " ", " \t"])
CASE = st.sampled_from([str.lower, str.upper, str.title])
WORDS = st.text("a\xe9 \t'\"\\;=", max_size=5)
FILE_NAMES = st.text("a\xe9 ./;=", min_size=1, max_size=5).map(lambda name: name.strip() or "a")
UNITS = {"s": 1, "sec": 1, "m": 60, "minutes": 60, "h": 3600, "hr": 3600, "days": 86400, "w": 604800}
few = settings(max_examples=50)


def in_double_quotes(text):
    return '"' + text.replace('"', '""') + '"'


@few
@given(st.lists(st.tuples(st.integers(1, 99), st.sampled_from(list(UNITS))), min_size=1, max_size=3), BLANK, CASE)
def test_a_duration_is_the_sum_of_its_parts(parts, blank, case):
    text = case(blank.join(f"{number}{blank}{unit}" for number, unit in parts))
    assert parse_duration(blank + text + blank) == sum(number * UNITS[unit] for number, unit in parts)


def test_a_million_digits_are_not_a_duration():
    with pytest.raises(UserError, match="not a duration"):
        parse_duration("9" * 1_000_000)


@few
@given(st.integers(0, 10**7), st.sampled_from("KMGT"), st.sampled_from(["", "B", "iB"]), BLANK, CASE)
def test_a_size_is_exact_and_rounded_up(thousandths, prefix, suffix, blank, case):
    text = case(f"{thousandths // 1000}.{thousandths % 1000:03}{blank}{prefix}{suffix}")
    kib = Fraction(thousandths, 1000) * 1024 ** "KMGT".index(prefix)
    assert (values.size(text, values.KIB), values.size(text, values.MIB)) == (math.ceil(kib), math.ceil(kib / 1024))


@few
@given(st.lists(WORDS, max_size=4), st.dictionaries(st.sampled_from(["A", "b_1"]), WORDS))
def test_any_arguments_and_environment_can_be_written_in_a_submit_file(words, variables):
    assert split_arguments(values.arguments(in_double_quotes(join_arguments(words)))) == words
    assert values.environment(in_double_quotes(join_environment(variables))) == variables


@few
@given(st.dictionaries(FILE_NAMES, FILE_NAMES, max_size=3), BLANK, st.booleans())
def test_any_names_can_be_remapped(remaps, blank, closed):
    escapes = str.maketrans({";": r"\;", "=": r"\="})
    written = [f"{blank}={blank}".join(name.translate(escapes) for name in pair) for pair in remaps.items()]
    assert parse_remaps(f"{blank};{blank}".join(written) + ";" * closed) == remaps
