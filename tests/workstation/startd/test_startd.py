import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import AttemptId, VacateCode
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.resources import Resources
from idlepool.workstation.control.messages import Mood
from idlepool.workstation.pause import Pause
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from rigs.startd_bench import DEDICATED, LEASE_SECONDS, StartdBench

FINISHED = channel.Finished(0, None, RunUsage(), Outputs())
MISTAKE = "policy.conf:3: START does not parse."


@pytest.mark.parametrize(
    ("event", "code"),
    [
        (events.PauseChanged(Pause(None)), VacateCode.STARTD_VACATE_COMMAND),
        (events.StopRequested(), VacateCode.STARTD_SHUTDOWN),
    ],
)
def test_pause_and_shutdown_take_the_machine_back_at_once_whatever_the_policy(event, code):
    bench = StartdBench(DEDICATED + "MaxJobRetirementTime = 9999")
    attempt = bench.run()
    bench.tell(event)
    bench.exit(attempt)
    assert (bench.news[-1].code, bench.ad["Available"]) == (code, False)
    bench.offer()
    assert bench.acts == [Act.KILL]


def test_a_pause_from_before_a_restart_lasts_until_resumed():
    bench = StartdBench(pause=Pause(None))
    bench.wait(60)
    assert (bench.status.mood, bench.status.reason) == (Mood.PAUSED, "Paused until you resume.")
    bench.tell(events.PauseChanged(None))
    assert bench.ad["Available"] is True


def test_a_timed_pause_counts_down_and_ends_by_itself():
    bench = StartdBench()
    bench.tell(events.PauseChanged(Pause.lasting(120, bench.now.wall)))
    assert bench.status.reason == "Paused for another 2 min."
    bench.wait(119)
    assert bench.ad["Reason"] == "paused by its owner"
    bench.wait(1)
    assert (bench.status.paused, bench.ad["Available"]) == (False, True)


def test_a_pause_does_not_throw_away_a_finished_jobs_result():
    bench = StartdBench()
    attempt = bench.run()
    bench.exit(attempt)
    bench.tell(events.PauseChanged(Pause(None)))
    bench.tell(events.Concluded(attempt, FINISHED))
    assert (bench.acts, bench.news[-1]) == ([Act.COLLECT], FINISHED)


def test_a_broken_policy_leaves_the_last_good_one_in_force():
    bench = StartdBench("StartIdleTime = 10", idle=10)
    bench.tell(events.PolicyBroken(MISTAKE))
    bench.run()
    (problem,) = bench.status.problems
    assert (problem.sentence, problem.blocking) == (f"{MISTAKE} The last good policy stays in force.", False)


def test_with_no_good_policy_nothing_runs_until_it_is_mended():
    bench = StartdBench(None)
    bench.tell(events.PolicyBroken(MISTAKE))
    bench.offer()
    assert bench.news == [channel.Declined("its policy file has a mistake")]
    assert [(each.sentence, each.blocking) for each in bench.status.problems] == [(MISTAKE, True)]
    bench.load("")
    bench.run()
    assert bench.status.problems == ()


def test_an_offer_of_more_than_is_free_is_declined():
    bench = StartdBench()
    bench.run(cpus=8)
    bench.offer(cpus=3)
    assert bench.news[-1] == channel.Declined("not enough free cores")


def test_an_offer_with_an_unreadable_ad_is_declined():
    bench = StartdBench()
    bench.offer(Requirements="/Expr(1 +)/")
    assert bench.news[-1].reason.startswith("it cannot read the job's ad")


def test_jobs_outlast_an_outage_but_are_killed_before_the_manager_may_requeue_them():
    bench = StartdBench(DEDICATED)
    bench.run()
    bench.manager_answers = False
    bench.wait(0.8 * LEASE_SECONDS - 1)
    assert bench.acts == []
    bench.wait(1)
    bench.offer()
    assert bench.acts == [Act.KILL]
    assert bench.news[-1] == channel.Declined("its lease has run out")


def test_a_machine_that_wakes_after_its_lease_kills_its_jobs_before_all_else():
    bench = StartdBench()
    bench.run()
    bench.now = bench.now._replace(steady=bench.now.steady + 8 * 3600)
    bench.sense()
    assert bench.acts == [Act.KILL]


def test_a_result_is_kept_and_repeated_until_it_is_acknowledged():
    bench = StartdBench()
    attempt = bench.run()
    bench.manager_answers = False
    bench.exit(attempt)
    bench.tell(events.Concluded(attempt, FINISHED))
    bench.tell(events.Disconnected(""))
    bench.tell(events.Connected())
    hello, repeated = bench.sent[-2:]
    assert (hello.attempts, repeated.news, bench.wiped) == ((attempt,), FINISHED, [])
    bench.tell(channel.Acknowledged(attempt, repeated.number))
    assert bench.wiped == [attempt]


def test_a_recovered_result_that_the_manager_no_longer_wants_is_wiped():
    bench = StartdBench()
    attempt = AttemptId(4, 0, 7, 1)
    bench.tell(events.Recovered(channel.Offer(attempt, {}, Inputs(), Resources(1))))
    assert bench.wiped == []
    bench.tell(channel.Cancel(attempt))
    assert attempt in bench.wiped
    assert bench.status.jobs == ()
