import pytest

from idlepool.classad import ClassAd
from idlepool.classad.limits import MAX_POLICY_STEPS
from idlepool.protocol import channel
from idlepool.workstation.slots.states import Act
from rigs.costly import KINDS, doubling
from rigs.startd_bench import DEDICATED, StartdBench


def attributes(text):
    return ClassAd.parse(f"[{text}]").to_json()


@pytest.mark.parametrize("kind", KINDS)
def test_a_job_with_a_costly_expression_is_to_be_held_and_never_staged(kind):
    bench = StartdBench(DEDICATED)
    bench.offer(**attributes(KINDS[kind]))
    (news,) = bench.news
    assert isinstance(news, channel.Faulted)
    assert "takes too long to evaluate" in news.reason
    assert not bench.staged


def test_what_is_read_at_every_event_must_be_cheaper_still():
    bench = StartdBench(DEDICATED)
    bench.run(**attributes(f"{doubling(7)}; MaxJobRetirementTime = Costly"))
    bench.offer(**attributes(f"{doubling(8)}; MaxJobRetirementTime = Costly"))
    assert "MaxJobRetirementTime takes too long" in bench.news[-1].reason


def test_a_job_that_makes_the_owners_start_costly_is_declined():
    bench = StartdBench(f"{DEDICATED}START = size(TARGET.Text) > 0\n")
    bench.run(Text="x" * 8 * (MAX_POLICY_STEPS - 100))
    bench.offer(Text="x" * 8 * MAX_POLICY_STEPS)
    assert bench.news[-1] == channel.Declined("its owner's policy takes too long to evaluate for this job")


def test_a_job_that_becomes_costly_as_it_runs_is_killed_and_its_neighbour_stays():
    bench = StartdBench(DEDICATED)
    neighbour = bench.run()
    later = f'time() < {bench.now.wall + 5} || regexp("^(a|aa)+$", "{"a" * 60}b")'
    costly = bench.run(**attributes(f"MaxJobRetirementTime = {later} ? 1 : 0"))
    bench.wait(8)
    assert bench.take_acts() == [Act.KILL]
    bench.exit(costly)
    assert "takes too long" in bench.news[-1].reason
    assert list(bench.startd.slots) == [neighbour]
