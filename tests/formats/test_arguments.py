import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlepool.formats.arguments import join_arguments, join_environment, split_arguments, split_environment

TEXT = st.text(st.sampled_from("a' \t\n\"\\=é\xa0"), max_size=8)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", []),
        (" one \t two ", ["one", "two"]),
        ("'two  words' '' a'b c'd", ["two  words", "", "ab cd"]),
        ("'it''s' ''''", ["it's", "'"]),
        ('"a b" back\\slash', ['"a', 'b"', "back\\slash"]),
    ],
)
def test_words_are_parted_by_blanks_and_grouped_by_single_quotes(text, words):
    assert split_arguments(text) == words


@pytest.mark.parametrize("text", ["'", "it's", "'a' 'b", "'a''", "a\0b"])
def test_bad_arguments_are_refused(text):
    with pytest.raises(ValueError, match=r"never closed|NUL"):
        split_arguments(text)


def test_the_last_value_of_a_variable_wins():
    assert split_environment("A=1 B='x y' 'C=a=b' D= A=2") == {"A": "2", "B": "x y", "C": "a=b", "D": ""}


@pytest.mark.parametrize("text", ["A=1 B", "=1", "''"])
def test_a_variable_needs_a_name_and_an_equals_sign(text):
    with pytest.raises(ValueError, match="NAME=value"):
        split_environment(text)


@settings(derandomize=True, deadline=None)
@given(st.lists(TEXT))
def test_any_words_survive_joining(words):
    assert split_arguments(join_arguments(words)) == words


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(TEXT.map(lambda name: name.replace("=", "") or "A"), TEXT))
def test_any_environment_survives_joining(variables):
    assert split_environment(join_environment(variables)) == variables
