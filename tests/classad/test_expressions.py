import pickle
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import idlepool.classad
from idlepool.classad import ERROR, UNDEFINED, ClassAd, ClassAdSyntaxError, Expr, parse
from idlepool.classad.analysis import FUNCTION_NAMES


def public(thing):
    return {name for name in vars(thing) if not name.startswith("_")}


def test_the_public_surface():
    assert set(idlepool.classad.__all__) == {"ClassAd", "ClassAdSyntaxError", "ERROR", "Expr", "UNDEFINED", "parse"}
    assert public(Expr) == {"evaluate"}
    assert public(ClassAd) == {"evaluate", "from_json", "get", "parse", "to_json"}
    assert issubclass(ClassAdSyntaxError, ValueError)


def test_reading_an_ad_loads_neither_the_compiler_nor_the_regex_package():
    script = "import sys, idlepool.classad as c; c.ClassAd.parse('[a = size(b)]').to_json(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "idlepool.classad.parser" in loaded
    assert not {"idlepool.classad.compiler", "idlepool.classad.functions", "regex"} & set(loaded)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('OpSys = "LINUX"', "write `==`"),
        ('(OpSys = "LINUX")', "write `==`"),
        ('OpSys == "LINUX', 'The quote that opens `"LINUX` is never closed'),
        ("OpSys == \u201cLINUX\u201d", "typographic quote"),
        ("Memory > 2GB", "`2GB` has a unit"),
        ("Version == 1.2.3", "put it in double quotes"),
        ("Memory => 2", "write `>=`"),
        ("a and b", "write `&&`"),
        ("not a", "write `!`"),
        ("a # why", "does not start a comment"),
        ("$(MINUTE) > 1", "`$(MINUTE)` is a macro"),
        ("(a && b", "`(` is never closed"),
        ("a && b)", "`)` has no `(`"),
        ("{a)", "closed with `)` instead of `}`"),
        ("a &&", "missing after the final `&&`"),
        ("a b", "operator is missing between `a` and `b`"),
        ("a ? b", "no `:`"),
        ("ClockMin > 0900", "starts with a zero"),
        ("a\u00a0> 1", r"`\xa0`"),
        (r'"a\0"', "NUL"),
        ("  ", "empty"),
    ],
)
def test_a_mistake_is_explained(text, says):
    with pytest.raises(ClassAdSyntaxError) as refusal:
        parse(text)
    assert says in str(refusal.value)


def test_expressions_are_equal_by_their_text():
    assert str(parse("(a+1)*f( 2,3.50 ) // note")) == "(a + 1) * f(2, 3.5)"
    assert {parse("a+1"), parse("a + 1")} == {parse(" a +1")}
    assert parse("a + 1") != parse("a + 1.0")
    assert pickle.loads(pickle.dumps(parse("a + 1"))) == parse("a + 1")


@pytest.mark.parametrize("text", ["time()", "CurrentTime", "MY.CurrentTime", "int(absTime())", "Later - 1"])
def test_now_stands_in_for_the_clock(text):
    ad = ClassAd.parse("[Later = time() + 1]")
    assert repr(parse(text).evaluate(ad, ClassAd({"CurrentTime": 5}), now=1000.9)) == "1000"
    before = int(time.time())
    assert before <= parse(text).evaluate(ad) <= time.time()


def test_times_are_python_times():
    assert parse("absTime(60, 0) + relTime(60)").evaluate() == datetime(1970, 1, 1, 0, 2, tzinfo=UTC)
    assert parse("-relTime(90)").evaluate() == timedelta(seconds=-90)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a", UNDEFINED),
        ("s", UNDEFINED),
        ("isUndefined(a)", True),
        ("a ?: 3", 3),
        ("ping", UNDEFINED),
        ("nested", [UNDEFINED]),
        ("own[0]", UNDEFINED),
        ("n.x", UNDEFINED),
        ("e", UNDEFINED),
    ],
)
def test_a_circular_reference_is_undefined(text, value):
    my = ClassAd.parse('[a=b; b=a; s=s+1; ping=TARGET.pong; nested={nested}; own={own[0]}; n=[x=n.x]; e=eval("e")]')
    assert parse(text).evaluate(my, ClassAd.parse("[pong=TARGET.ping]")) == value


def test_random_stays_in_its_range():
    assert {parse("random(3)").evaluate() for _ in range(200)} == {0, 1, 2}
    assert parse("random(0)").evaluate() is ERROR


WORDS = (
    r"""a MY TARGET 'is' 1 -2 .5 1e999 "s" "\n\303" true undefined f( ( ) [ ] { } , ; . = ? : ?: - ! * + < is && ||"""
)


@settings(max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=7).map(" ".join) | st.text())
def test_any_text_is_refused_or_prints_as_itself(text):
    try:
        expr = parse(text)
    except ClassAdSyntaxError as refusal:
        assert str(refusal).endswith(".")
    else:
        assert parse(str(expr)) == expr
        assert repr(parse(str(expr)).evaluate()) == repr(expr.evaluate())


AWKWARD = r"""undefined error true 0 -1 9223372036854775807 -9223372036854775808 1e308 real("NaN") real("-INF") "" "("
"%9999999999c" "\377" "'" "<" "0x1p9999" {} {1,"a",{2}} [a=1] MY absTime(253402300799,0)
absTime("0001-01-01T00:00+23:00") relTime(86399999999999)""".split()  # noqa: SIM905
VALUE_TYPES = bool | int | float | str | list | ClassAd | datetime | timedelta | type(ERROR)


@pytest.mark.parametrize("function", sorted(FUNCTION_NAMES))
def test_no_arguments_make_a_function_raise(function):
    calls = ["", *AWKWARD, *(f"{a}, {b}" for a in AWKWARD for b in AWKWARD)]
    calls += [f"{a}, {a}, {b}{more}" for a in AWKWARD for b in ('"%"', "1") for more in ("", f", {a}")]
    for arguments in calls:
        assert isinstance(parse(f"{function}({arguments})").evaluate(), VALUE_TYPES)


@pytest.mark.parametrize("operator", ["+", "-", "*", "/", "%", "<", "==", "is", "&", "<<", ">>>", "&&", "+ -", "+ ~"])
def test_no_operands_make_an_operator_raise(operator):
    for a in AWKWARD:
        for b in AWKWARD:
            assert isinstance(parse(f"({a}) {operator} ({b})").evaluate(), VALUE_TYPES)
