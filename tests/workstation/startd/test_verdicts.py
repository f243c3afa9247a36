"""The steps of jobs reuse what the policy said a moment ago. That must never keep a job from stopping."""

from idlepool.clock import Instant
from idlepool.protocol import channel
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from idlepool.workstation.startd.instructions import Direct
from rigs.startd_bench import StartdBench


def pass_unannounced(bench, seconds):
    bench.now = Instant(bench.now.steady + seconds, bench.now.wall + seconds)


def test_the_owners_return_freezes_jobs_in_the_instant_of_their_start_and_turns_the_next_away():
    bench = StartdBench()
    bench.run(), bench.run()
    bench.sense(idle=0)
    assert bench.take_acts() == [Act.FREEZE, Act.FREEZE]
    bench.offer()
    assert isinstance(bench.news[-1], channel.Declined)


def test_a_job_that_is_being_launched_when_the_owner_returns_is_frozen_as_soon_as_it_runs():
    bench = StartdBench()
    attempt = bench.offer(staged=False)
    assert Direct(attempt, Act.LAUNCH) in bench.startd.handle(events.Staged(attempt), bench.now)
    bench.sense(idle=0)
    bench.tell(events.Launched(attempt))
    assert bench.take_acts() == [Act.FREEZE]


def test_a_stream_of_offers_does_not_keep_the_policy_from_being_asked_again():
    bench = StartdBench("START = True\nVACATE = False\nSUSPEND = time() > 1800000000")
    bench.run()
    for _ in range(15):
        pass_unannounced(bench, 0.1)
        bench.offer(cpus=1000)
    assert bench.take_acts() == [Act.FREEZE]


def test_each_job_is_put_to_the_policy_though_its_like_was_just_let_in():
    bench = StartdBench('START = TARGET.Owner == "alice"')
    first = bench.run(Owner="alice")
    bench.tell(events.Concluded(first, channel.Declined("no room")))
    bench.offer(Owner="bob")
    assert "refuses the job" in bench.news[-1].reason


def test_the_close_watch_for_the_owner_lasts_between_two_jobs_and_ends_at_the_next_tick():
    bench = StartdBench()
    bench.tell(events.Concluded(bench.run(), channel.Declined("no room")))
    assert bench.startd.wishes.watching.jobs_running
    bench.tell(events.Ticked())
    assert not bench.startd.wishes.watching.jobs_running
