import pytest

from idlepool.protocol import channel
from idlepool.workstation.pause import Pause
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from rigs.startd_bench import StartdBench


def installing(policy=""):
    bench = StartdBench(policy)
    bench.tell(events.Installing(attempt := bench.offer(staged=False)))
    return bench, attempt


def test_a_build_is_frozen_and_thawed_like_a_job_that_has_not_started():
    bench, attempt = installing()
    bench.sense(idle=0)
    assert bench.take_acts() == [Act.FREEZE] and bench.status.jobs[0].activity == "frozen"
    bench.sense(idle=3600)
    assert bench.take_acts() == [Act.THAW] and bench.news == []
    bench.tell(events.Staged(attempt))
    assert bench.take_acts() == [Act.LAUNCH] and bench.news == [channel.Started()]


@pytest.mark.parametrize(
    "happen",
    [
        lambda bench, attempt: bench.wait(1200, typing=True),
        lambda bench, attempt: bench.tell(events.PauseChanged(Pause.lasting(None, bench.now.wall))),
        lambda bench, attempt: bench.tell(channel.Vacate(attempt, "draining", 1014)),
        lambda bench, attempt: bench.survey({attempt: 2000}, available_memory_mib=10),
        lambda bench, attempt: bench.survey(metered=True),
        lambda bench, attempt: bench.survey(going_down="sleep"),
    ],
)
def test_a_build_goes_at_once_where_a_job_would_be_sent_away(happen):
    bench, attempt = installing("MaxJobRetirementTime = 9000\n")
    happen(bench, attempt)
    assert attempt in bench.wiped and list(map(type, bench.news)) == [channel.Declined] and not bench.visits


def test_the_advert_tells_what_is_kept_when_that_changes():
    bench = StartdBench()
    before = len(bench.adverts)
    for _ in range(2):
        bench.tell(events.Stocked(("a1",)))
    assert [advert.holds for advert in bench.adverts[before:]] == [("a1",)]


@pytest.mark.parametrize("level", Level)
def test_only_the_full_sandbox_offers_to_run_images(level):
    ad = StartdBench(sandbox=level).ad
    assert ad["HasSoftware"] and ad["HasContainer"] is ad["HasDocker"] is (level is Level.FULL)
