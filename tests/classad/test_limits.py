"""Each input here would exhaust the stack, the memory or the test's timeout if its limit did not hold."""

import pytest

from idlepool.classad import ERROR, ClassAd, ClassAdSyntaxError, parse
from idlepool.classad.analysis import clauses, references, settle

WRAPPERS = ["({})", "{{{}}}", "[a = {}]", "debug({})", "!{}", "a[{}]", "{}.a", "a ? 1 : {}", "a ?: !{}"]


def wrapped(wrapper, times):
    text = "x"
    for _ in range(times):
        text = wrapper.format(text)
    return text


def ladder(first, step, rungs, **others):
    """An ad in which a1, a2, ... are each `step` of the one before."""
    return ClassAd({"a0": parse(first), **{f"a{n + 1}": parse(step.format(f"a{n}")) for n in range(rungs)}, **others})


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_deep_nesting_is_refused(wrapper):
    with pytest.raises(ClassAdSyntaxError, match="nested more than 128"):
        parse(wrapped(wrapper, 2000))


@pytest.mark.parametrize("wrapper", ["({})", "debug({})", "!!{}", "false ? 1 : {}", "ifThenElse(false, 1, {})"])
def test_nesting_up_to_the_limit_works(wrapper):
    expr = parse(wrapped(wrapper, 63 if wrapper == "!!{}" else 127))
    assert expr.evaluate(ClassAd({"x": True})) is True
    assert settle(expr, ClassAd({"x": True}), now=0) == parse("true")


def test_long_flat_chains_work():
    either = parse(" || ".join(f'Machine == "pc{n}"' for n in range(1000)))
    assert either.evaluate(None, ClassAd({"Machine": "PC999"})) is True
    assert references(either) == {("", "Machine")}
    assert settle(either, ClassAd({"Machine": "pc999"}), now=0) == parse("true")
    assert parse(" + ".join(["1"] * 5000)).evaluate() == 5000
    assert len(clauses(parse(" && ".join(["a"] * 1000)))) == 1000


@pytest.mark.parametrize(
    ("text", "says"),
    [("1+" * 60_000 + "1", "more than 50,000 terms"), (" " * 1_000_001, "longer than 1,000,000 characters")],
    ids=["terms", "characters"],
)
def test_oversized_text_is_refused(text, says):
    with pytest.raises(ClassAdSyntaxError, match=says):
        parse(text)


def test_a_long_chain_of_attributes_works_until_it_is_error():
    ad = ladder("0", "{} + 1", 2000)
    assert ad.evaluate("a200") == 200
    assert ad.evaluate("a2000") is ERROR


@pytest.mark.parametrize(
    ("first", "step"),
    [
        ("1", "{0} + {0}"),
        ("1", "isError({0}) + isError({0})"),
        ("1", "{{{0}, {0}}}"),
        ("1", 'eval("{0} + {0}")'),
        ("big", "strcat({0}, big)"),
        ("big", 'join(big, split("{0} b c d"))'),
        ("big", 'replaceAll("", big, {0})'),
        ("big < big", "{0} + {0}"),
        ("member(-1, many)", "{0} + {0}"),
        ("size(string(MY))", "{0} + {0}"),
    ],
)
def test_runaway_work_is_error(first, step):
    assert ladder(first, step, 60, big="é" * 400_000, many=[0] * 10_000).evaluate("a60") is ERROR


def test_an_expression_too_costly_to_settle_comes_back_as_it_is():
    assert settle(parse("a60 > 1"), ladder("TARGET.x", "{0} + {0}", 60), now=0) == parse("a60 > 1")


@pytest.mark.parametrize(
    ("pattern", "subject"),
    [
        ("(a|aa)+$", "a" * 100 + "b"),
        ("((a{1000}){1000}){1000}", "a"),
        ("(?x)a{1#\n000000000}", "a"),
        ("(" * 30 + "a" + ")+" * 30, "a"),
        ("a" * 15_000, "b" * 20_000),
        (r"\|" * 9_000, "b" * 20_000),
        ("(" * 390 + ")" * 390, "a"),
    ],
    ids=["backtracking", "counts", "hidden count", "nested repeats", "long text", "long escaped text", "deep groups"],
)
def test_a_runaway_pattern_is_error(pattern, subject):
    assert parse("regexp(p, s)").evaluate(ClassAd({"p": pattern, "s": subject})) is ERROR


@pytest.mark.parametrize(
    ("pattern", "subject"),
    [
        ("^(" + "|".join(f"pc{n}" for n in range(2000)) + ")$", "pc1999"),
        (r"^(\d{1,3}\.){3}\d{1,3}$", "10.0.0.1"),
        (r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", "01234567-89ab-cdef-0123-456789abcdef"),
    ],
    ids=["hosts", "address", "uuid"],
)
def test_large_ordinary_patterns_work(pattern, subject):
    assert parse("regexp(p, s)").evaluate(ClassAd({"p": pattern, "s": subject})) is True
