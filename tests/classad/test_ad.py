import copy
import json
import math
import pickle
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlepool.classad import ERROR, UNDEFINED, ClassAd, ClassAdSyntaxError, parse


def test_names_ignore_case_and_keep_their_first_spelling():
    ad = ClassAd({"RequestCpus": 1})
    ad["REQUESTCPUS"] = 2
    assert dict(ad) == {"RequestCpus": 2}
    assert "requestcpus" in ad
    del ad["requestCPUS"]
    assert not ad
    with pytest.raises(KeyError):
        ad["RequestCpus"]


def test_constants_read_as_python_values_and_the_rest_as_expressions():
    ad = ClassAd({"n": parse("-5"), "l": parse("{1, {2}}"), "text": "a + 1", "sum": parse("1 + 1"), "m": [parse("n")]})
    assert dict(ad) == {"n": -5, "l": [1, [2]], "text": "a + 1", "sum": parse("1 + 1"), "m": parse("{n}")}
    assert [ad.evaluate(name) for name in ("text", "sum", "m", "absent")] == ["a + 1", 2, [-5], UNDEFINED]


def test_times_can_be_stored():
    times = {"at": datetime(2020, 1, 2, tzinfo=UTC), "span": timedelta(minutes=2)}
    assert {name: ClassAd(times).evaluate(name) for name in times} == times


def test_ads_made_from_one_text_share_nothing_that_can_change():
    ClassAd.parse("[l = {1}; n = [a = 1]]")["l"].append(2)
    parse("[a = 1]").evaluate()["a"] = 2
    assert ClassAd.parse("[l = {1}; n = [a = 1]]")["l"] == [1]
    assert parse("[a = 1]").evaluate()["a"] == 1


def test_a_child_is_its_parent_plus_its_differences():
    cluster = ClassAd.parse('[Cmd = "sim"; ProcId = 0; Seed = ProcId * 10]')
    job = ClassAd({"procid": 3, "Extra": True}, parent=cluster)
    assert job.to_json() == {"Cmd": "sim", "ProcId": 3, "Seed": "/Expr(ProcId * 10)/", "Extra": True}
    assert len(job) == 4
    assert (job.evaluate("Seed"), cluster.evaluate("Seed")) == (30, 0)
    assert parse('Seed == 30 && TARGET.Cmd == "sim"').evaluate(ClassAd(), job) is True


def test_deleting_from_a_child_leaves_the_parent_alone():
    cluster = ClassAd({"Cmd": "sim", "Hold": True})
    job = ClassAd(parent=cluster)
    assert job.pop("hold") is True
    assert (dict(job), dict(cluster)) == ({"Cmd": "sim"}, {"Cmd": "sim", "Hold": True})
    assert parse("{Hold, MY.Hold, TARGET.Hold}").evaluate(job, job) == [UNDEFINED] * 3
    job["Hold"] = False
    assert dict(job) == {"Cmd": "sim", "Hold": False}


def test_equality_is_by_content():
    assert ClassAd({"a": 1, "b": parse("a+1")}) == ClassAd({"B": parse("a + 1")}, parent=ClassAd({"A": 1}))
    assert ClassAd({"a": math.nan}) == ClassAd({"a": math.nan})
    for other in ({"a": True}, {"a": 1.0}, {"a": [1]}, {"b": 1}, {"a": 1, "b": 1}, {}):
        assert ClassAd({"a": 1}) != ClassAd(other)


def test_json_writes_what_it_has_no_form_for_as_an_expression():
    ad = ClassAd({"u": UNDEFINED, "e": ERROR, "r": -math.inf, "s": "/Expr(1)/", "n": {"l": [1, UNDEFINED]}})
    assert ad.to_json() == {
        "u": "/Expr(undefined)/",
        "e": "/Expr(error)/",
        "r": '/Expr(real("-INF"))/',
        "s": '/Expr("/Expr(1)/")/',
        "n": {"l": [1, "/Expr(undefined)/"]},
    }
    assert ClassAd.from_json({"u": None})["u"] is UNDEFINED


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("data", "says"),
    [
        ({"Rank": "/Expr(a +)/"}, "In the attribute `Rank`: A value is missing"),
        ({"": 1}, "cannot be empty"),
        ({"a\nb": 1}, "cannot be printed"),
        ({"a" * 300: 1}, "longer than 256"),
        ({1: 1}, "must be text"),
        ({"a": 2**63}, "64 bits"),
        ({"a": b"x"}, "type bytes"),
        ({"a": "x\0"}, "NUL"),
        ({"a": "\ud800"}, "not valid Unicode"),
        ({"a": "x" * 1_000_001}, "longer than 1,000,000"),
        ({"a": "\udc80" * 300_000}, "longer than 1,000,000"),
        ({"a": [0] * 50_000}, "more than 50,000"),
        ({"a": nested(200)}, "nested more than 128"),
        ([], "must be an object"),
    ],
)
def test_bad_json_is_refused_with_the_cause(data, says):
    with pytest.raises(ClassAdSyntaxError, match=says):
        ClassAd.from_json(data)


def test_the_deepest_value_that_parses_survives_json():
    ad = ClassAd({"a": parse("{" * 128 + "}" * 128)})
    assert ClassAd.from_json(ad.to_json()) == ad


def test_parse_wants_an_ad():
    with pytest.raises(ClassAdSyntaxError, match="square brackets"):
        ClassAd.parse("1 + 1")


NAMES = st.text(min_size=1, max_size=5).filter(str.isprintable) | st.sampled_from(["is", "True", "my"])
TEXTS = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]))
VALUES = st.recursive(
    st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats()
    | TEXTS
    | TEXTS.map("/Expr({})/".format)
    | st.sampled_from([UNDEFINED, ERROR, "caf\udce9", parse("a + 1"), parse("(b)")]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@settings(deadline=None)
@given(st.dictionaries(NAMES, VALUES, max_size=4).map(ClassAd))
def test_an_ad_survives_json_text_and_copying(ad):
    wire = json.dumps(ad.to_json(), allow_nan=False, ensure_ascii=False).encode()
    assert ClassAd.from_json(json.loads(wire)) == ad
    assert ClassAd.parse(str(ad)) == ad
    assert copy.copy(ad) == pickle.loads(pickle.dumps(ad)) == ad
