"""htcondor_answers.jsonl holds values recorded from HTCondor's own library, classad2 25.14, in the UTC time zone."""

import json
import math
import time
from collections import defaultdict
from pathlib import Path

import pytest

from idlepool.classad import ERROR, UNDEFINED, ClassAd, ClassAdSyntaxError, parse

CASES = defaultdict(list)
for line in Path(__file__).with_name("htcondor_answers.jsonl").read_text(encoding="utf-8").splitlines():
    case = json.loads(line)
    CASES[case["group"]].append(case)


@pytest.fixture(autouse=True)
def utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def recorded_form(value):
    if value is UNDEFINED or value is ERROR:
        return {"$": str(value)}
    if isinstance(value, ClassAd):
        return {name: recorded_form(value.evaluate(name)) for name in value}
    if isinstance(value, list):
        return [recorded_form(member) for member in value]
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "INF" if value > 0 else "-INF"
    return value


def answer(case):
    ads = [ClassAd.parse(case[side]) if side in case else None for side in ("my", "target")]
    try:
        return recorded_form(parse(case["expr"]).evaluate(*ads))
    except ClassAdSyntaxError:
        return {"$": "syntax-error"}


@pytest.mark.parametrize("group", CASES)
def test_recorded_answers(group):
    # Compared as JSON, in which true, 1 and 1.0 differ.
    got = [(case["expr"], json.dumps(answer(case), sort_keys=True)) for case in CASES[group]]
    wanted = [
        (case["expr"], json.dumps({"$": case["type"]} if case["value"] is None else case["value"], sort_keys=True))
        for case in CASES[group]
    ]
    assert got == wanted


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-9223372036854775808", -(2**63)),
        ("(-9223372036854775807 - 1) / -1", 2**63 - 1),
        ("-1.0 / 0", -math.inf),
        ("1 << 65", 2),
        (r'"\303\251\101"', "éA"),
        ('strcat(substr("é", 0, 1), "x") == "\\303x"', True),
        ('strcat(substr("é", 0, 1), substr("é", 1)) =?= "é"', True),
        ("[a=1; n=[a=2; b=parent.a]].n.b", 1),
        ("{[a=1], 2}.a", [1, ERROR]),
        ("string({1 + 1})", "{ 1 + 1 }"),
        ("string([bb=1; c=2; A=0.0])", "[ A = 0.0; c = 2; bb = 1 ]"),
        ("string(absTime(0, 3600))", "1970-01-01T01:00:00+01:00"),
        ('string(absTime("20200102T030405-0600"))', "2020-01-02T03:04:05-06:00"),
        ("string(relTime(-90061))", "-1+01:01:01"),
        ("string(relTime(5) * 2)", "10"),
        ('real(relTime("1d 2h 3m 4s"))', 93784.0),
        ('real(relTime("1:30"))', 90.0),
        ("splitTime(1700000000).Hours", 22),
        ("splitTime(relTime(90061.5)).Seconds", 1.5),
        ("getDayOfWeek(absTime(0))", 4),
        ("formatTime(0)", "Thu Jan  1 00:00:00 1970"),
        ('formatTime(0.5, "%Y %Z %z %s %%")', "1970 UTC +0000 0 %"),
        ("interval(-67)", "-1:07"),
        ('split(",,a,,")', ["", "a", ""]),
        ('regexp("[[:digit:]]", "1")', True),
        ('regexps("b", "abcb", "X", "g")', "XX"),
        ('replaceAll("^a", "aaa", "-")', "-aa"),
        ("[e = a > 1; r = countMatches(e, {[a=1], [a=2]})].r", 1),
        ("""listToArgs({"a b", "c'd", ""})""", "a' 'b c''''d ''"),
        ("""argsToList("a 'b c' 'd''e'")""", ["a", "b c", "d'e"]),
        ("""mergeEnvironment("B=1 A='x y'", "C=2")""", "A=x' 'y B=1 C=2"),
    ],
)
def test_rarer_corners(text, value):
    assert repr(parse(text).evaluate()) == repr(value)


def test_versions_sort_in_the_documented_order():
    order = ["000", "00", "01", "010", "09", "0", "1", "9", "10"]
    for i, a in enumerate(order):
        for j, b in enumerate(order):
            assert parse(f'versioncmp("{a}", "{b}")').evaluate() == (i > j) - (i < j), (a, b)
