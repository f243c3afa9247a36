import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlepool.classad import ERROR, UNDEFINED, ClassAd, parse
from idlepool.classad.analysis import (
    FUNCTION_NAMES,
    clauses,
    functions_called,
    is_true,
    quote,
    reachable_names,
    references,
    settle,
)


def test_only_true_and_non_zero_numbers_are_true():
    assert all(map(is_true, [True, 1, -2, 0.1]))
    assert not any(map(is_true, [False, 0, 0.0, "true", [1], ClassAd({"a": 1}), UNDEFINED, ERROR]))


@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"])))
def test_quoted_text_stays_text(text):
    assert parse(quote(text)).evaluate() == text


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Memory > my.Want + TARGET.Cpus", {("", "Memory"), ("my", "Want"), ("target", "Cpus")}),
        ('self.a + other.b + TARGET["c"] + size(MY)', {("my", "a"), ("target", "b"), ("target", "c")}),
        ("[a = 1; b = A + c + TARGET.a].b + d.e", {("", "c"), ("target", "a"), ("", "d")}),
        ("TARGET.MY.a + (MY).b", {("target", "MY"), ("", "a"), ("", "b")}),
        ('eval("a")', set()),
    ],
)
def test_references(text, names):
    assert references(parse(text)) == names


def test_reachable_names_follow_definitions_and_constant_evals():
    ad = ClassAd.parse('[A = B + TARGET.C; B = A + eval("D * 2") + eval("+"); D = [x = E]; Unread = F]')
    assert reachable_names([parse("a"), parse("MY.G")], ad) == {"a", "b", "c", "d", "e", "g"}


def test_functions_called_are_as_written():
    assert functions_called(parse("IFTHENELSE(a, {nosuch(size(b))}, c)")) == {"IFTHENELSE", "nosuch", "size"}


def test_the_manual_lists_every_function():
    manual = (Path(__file__).parents[2] / "docs/classads.md").read_text(encoding="utf-8")
    rows = [line for line in manual.split("## Functions")[1].split("\n## ")[0].splitlines() if line.startswith("|")]
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == FUNCTION_NAMES


@pytest.mark.parametrize(
    ("text", "parts"),
    [("((a > 1) && (b && (c || d)))", ["a > 1", "b", "c || d"]), ("(a || b && c)", ["(a || b && c)"])],
)
def test_clauses(text, parts):
    assert clauses(parse(text)) == [parse(part) for part in parts]


MACHINE = ClassAd.parse("""[
    KeyboardIdle = 1000; Memory = 8192; Dept = "physics"; Spare = Memory / 2; Since = 40;
    Idle = KeyboardIdle > 900; Friend = Idle && TARGET.Dept == Dept; Either = a || b; Loop = isUndefined(Loop) && a
]""")


@pytest.mark.parametrize(
    ("text", "settled"),
    [
        ("KeyboardIdle > 900 && RequestMemory <= Spare", "RequestMemory <= Spare"),
        ("RequestMemory <= Spare && KeyboardIdle > 2000", "false"),
        ('Idle || Owner == "ann"', "true"),
        ('!Idle || Owner == "ann"', 'Owner == "ann"'),
        ('Owner == "ann" || Idle', 'Owner == "ann" || true'),
        ("MY.Missing > 1 && a", "undefined"),
        ("Friend", "TARGET.Dept == Dept"),
        ("Either && c", "(a || b) && c"),
        ("(Idle && a) + 1 > b", "(true && a) + 1 > b"),
        ("ifThenElse(Idle, Memory, 0) > a", "Memory > a"),
        ("a ? Idle : !Idle", "a ? true : false"),
        ("(MY.Missing ?: Memory ?: b) > a", "(Memory) > a"),
        ("CurrentTime - Since > 50 && time() < 101 && a", "a"),
        ('eval("Idle") && eval("a")', 'eval("a")'),
        ("random(2) == 1", "random(2) == 1"),
        ("Loop", "Loop"),
    ],
)
def test_settle(text, settled):
    assert str(settle(parse(text), MACHINE, now=100)) == settled


def expressions(names):
    leaves = st.sampled_from([*names, *names, "true", "false", "undefined", "error", "0", "2", '"s"', "CurrentTime"])
    shapes = ["({} && {})", "({} || {})", "({} || {} || {})", "({} && {} && {})", "{} && {} || {}", "(!{})", "(-{})"]
    shapes += ["({} ? {} : {})", "ifThenElse({}, {}, {})", "({} ?: {})", "({} =?= {})", "({} < {})", "({} + {})"]
    shapes += ["isUndefined({})", "isError({})", "{{{}, {}}}[{}]", "string({{{}}})", "[a = {}; k = {}].k", "eval({})"]
    return st.recursive(
        leaves,
        lambda inner: st.builds(str.format, st.sampled_from(shapes), inner, inner, inner),
        max_leaves=14,
    ).map(parse)


EITHER_SIDE = expressions(["a", "MY.b", "c", "x", "TARGET.y", "TARGET.a", "size(TARGET)"])
# The target's attributes may read `my`'s, but form no circle with them: inlining moves the point where one is noticed.
TARGETS = st.none() | st.dictionaries(st.sampled_from("axy"), expressions(["TARGET.k", "MY.z"])).map(ClassAd)


@settings(max_examples=400, deadline=None)
@given(EITHER_SIDE, st.dictionaries(st.sampled_from("abc"), EITHER_SIDE), st.lists(TARGETS, min_size=2, max_size=3))
def test_a_settled_expression_is_true_of_the_same_targets(expr, attributes, targets):
    my = ClassAd({**attributes, "k": 1})
    settled = settle(expr, my, now=7)
    for target in targets:
        assert is_true(settled.evaluate(my, target, now=7)) == is_true(expr.evaluate(my, target, now=7))
