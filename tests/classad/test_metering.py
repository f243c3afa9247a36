import pytest

from idlepool.classad import ERROR, ClassAd, parse
from idlepool.classad.metering import Meter
from rigs.costly import KINDS, doubling


def test_an_evaluation_may_take_exactly_the_limit_and_no_more():
    ad, counting = ClassAd.parse(f"[{doubling(8)}]"), Meter(0)
    assert counting.evaluate(ad["Costly"], ad) == 3
    assert Meter(0, counting.steps).evaluate(ad["Costly"], ad) == 3
    short = Meter(0, counting.steps - 1)
    assert short.evaluate(ad["Costly"], ad) is ERROR
    assert short.is_spent


@pytest.mark.parametrize("kind", KINDS)
def test_a_spent_meter_spends_no_more(kind):
    meter = Meter(0, 5000)
    ad = meter.watching(ClassAd.parse(f"[{KINDS[kind]}]"))
    assert ad.evaluate("Costly") is ERROR
    assert meter.is_spent
    spent = meter.steps
    assert ad.evaluate("Costly") is ERROR
    assert meter.steps == spent


def test_a_meter_pays_for_what_is_evaluated_against_its_ad_or_in_a_child():
    meter = Meter(0)
    job, machine = meter.watching(ClassAd({"n": 1})), ClassAd.parse("[Start = TARGET.n > 0]")
    for evaluate in (
        lambda: machine.evaluate("Start", job),
        lambda: parse("n > 0").evaluate(machine, job),
        lambda: parse("n > 0").evaluate(ClassAd(parent=job)),
    ):
        before = meter.steps
        assert evaluate() is True
        assert meter.steps > before
