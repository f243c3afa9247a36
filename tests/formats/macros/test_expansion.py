from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlepool.errors import UserError
from idlepool.formats.macros import MacroTable, Place, StatementReader, Trace

DEFINITIONS = """
set = S
empty =
n = 2
sum = $(n) * 10 + 1
names = ann, bob, cy
s = abcdef
f = top/sub/a.tar.gz
quoted = "a b"
pick_2 = second
"""


def table_of(text):
    table = MacroTable(environment={"GREETING": "hello"}, folder=Path("/base"))
    list(StatementReader(table).read_text(text, "job.sub"))
    return table


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$(SET) [$(nosuch)] $(sum)", "S [] 2 * 10 + 1"),
        ("$(set:d) $(unset:d) $(empty:d) $(unset:$(set)) $(unset:f(1):2)", "S d d S f(1):2"),
        ("$(pick_$(n)) $(set?) $(unset?)", "second 1 0"),
        ("$(DOLLAR)(set) $$(OpSys) $$([$(n) + 1])", "$(set) $$(OpSys) $$([2 + 1])"),
        ("$HOME $(date +%s) $((1+$(n))) $OTHER(x) $() $(set", "$HOME $(date +%s) $((1+2)) $OTHER(x) $() $(set"),
        ("$ENV(GREETING) $ENV(UNSET) $ENV(UNSET:fallback)", "hello UNDEFINED fallback"),
        ("$INT(sum) $INT(sum,%04d) $INT(sum,%x) $INT(7/2.0) $INT(min({$(n),5}))", "21 0021 15 3 2"),
        ("$REAL(n) $REAL(1/2.0) $REAL(n,%.2f)", "2 0.5 2.00"),
        ('$STRING(quoted) $STRING(set,[%3s]) $EVAL(strcat("a",1)) $EVAL(1<2)', "a b [  S] a1 true"),
        ("$CHOICE(n, names) $CHOICE(0, x, y)", "cy x"),
        ("$SUBSTR(s,2) $SUBSTR(s,1,2) $SUBSTR(s,-2) $SUBSTR(s,1,-1) [$SUBSTR(unset,1)]", "cdef bc ef bcde []"),
        ("$Fn(f) $Fx(f) $Fnx(f) $Fp(f) $Fpn(f)", "a.tar .gz a.tar.gz top/sub/ top/sub/a.tar"),
        ("$Fd(f) $Fdb(f) $Fddb(f) $Fxb(f) $Ffp(f)", "sub/ sub top/sub gz /base/top/sub/"),
        ("$F(quoted) $Fq(set) $Fqa(quoted) $Fwp(f)", "a b \"S\" 'a b' top\\sub\\"),
        ("$Fdx(f) $Fpx(f) $Fn(dir/.bashrc) $Fn(data.txt)", "sub/a.tar.gz top/sub/a.tar.gz .bashrc data"),
        ("$BASENAME(f) $BASENAME(f,.tar.gz) $DIRNAME(f)", "a.tar.gz a top/sub/"),
    ],
)
def test_expands(text, expanded):
    assert table_of(DEFINITIONS).expand(text) == expanded


def test_random_functions_reach_every_choice_and_no_other():
    table = table_of(DEFINITIONS)
    assert {table.expand("$RANDOM_INTEGER(0,10,5)") for _ in range(200)} == {"0", "5", "10"}
    assert {table.expand("$RANDOM_CHOICE(a, b)") for _ in range(200)} == {"a", "b"}


def test_macros_bind_late_but_a_self_reference_takes_the_earlier_value():
    table = table_of("a = 1\nb = $(a)\nb = $(B) $(other:$(b))\nc = $(c:first) more\na = 2")
    assert (table.value("b"), table.value("c"), table.value("d")) == ("2 2", "first more", None)


def test_an_overlay_and_a_copy_leave_the_table_alone():
    table = table_of("out = $(item).$(Process)\nbase = data")
    before = table.copy()
    assert table.overlay({"process": "7", "Item": "$(base)"}).value("out") == "data.7"
    assert table.value("out") == "."
    table.define("base", "other")
    assert before.value("base") == "data"


def test_a_trace_names_what_was_used_and_where_an_undefined_macro_stands():
    trace = Trace()
    table_of("a = $(b) $(c:ok)\nb = $(NoSuch)\nunused = 1").value("A", trace)
    assert trace == Trace({"a", "b"}, {"NoSuch": Place("job.sub", 2)})


def doubling(seed):
    return f"m0 = {seed}\n" + "".join(f"m{n + 1} = $(m{n})$(m{n})\n" for n in range(40)) + "x = $(m40)"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = $(y)\ny = $INT(v)\nv = abc", r"job.sub:2: `\$INT\(v\)`: `abc` does not evaluate to an integer"),
        ("x = $INT(1,%s)", "not a format"),
        ("x = $INT(1,%999999999d)", "not a format"),
        ("x = $CHOICE(2,a,b)", "numbered 0 to 1"),
        ("x = $SUBSTR(x1)", "the form is"),
        ("x = $RANDOM_INTEGER(5,1)", "min must not be above max"),
        ("x = $(y)\ny = $(x)", "circle: y -> x -> y"),
        (doubling("a" * 1000), "grows past the limit"),
        (doubling(""), "macro references"),
        ("x = a\n" + "x = $(x)$(x)\n" * 40, "grows past the limit"),
        ("x = $(m0)\n" + "".join(f"m{n} = $(m{n + 1})\n" for n in range(100)), "more than 64 deep"),
        ("x = " + "$(a:" * 1000 + ")" * 1000, "nested more than"),
    ],
    ids=lambda value: value[:24],
)
def test_refuses(text, message):
    with pytest.raises(UserError, match=message):
        table_of(text).value("x")


PIECES = ["$", "$(", "$INT(", "$REAL(", "$Fdnb(", "$CHOICE(", "$SUBSTR(", "$EVAL(", ")", "(", ":", ",", "?", "%d"]
PIECES += ["x", "1", " ", "=", "x = ", "@=", "\\", "\n", "if ", "endif", "else", "!", "defined "]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_expands_or_is_refused_with_its_line(text):
    try:
        assert isinstance(table_of(f"x = {text}").value("x"), str)
    except UserError as refusal:
        assert refusal.line is not None
