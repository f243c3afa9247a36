import pytest

from idlepool.manager.events import AgentLeft
from idlepool.manager.schedd import leases
from idlepool.protocol import channel
from rigs.manager_bench import FINISHED, LEASE_SECONDS


def assert_requeued_after(bench, job, seconds):
    bench.wait(seconds - 1)
    assert bench.where(job) == "desk"
    bench.wait(1)
    assert bench.where(job) is None


def test_a_lost_connection_keeps_its_jobs_until_the_lease_ends(bench):
    job, _ = bench.start()
    bench.tell(AgentLeft("desk"))
    assert_requeued_after(bench, job, LEASE_SECONDS)
    assert bench.story(job)[-1] == "Evicted"


def test_a_heartbeat_renews_the_lease_from_when_the_agent_asked(bench):
    job, _ = bench.start()
    bench.wait(500)
    bench.say("desk", channel.Heartbeat(42.0))
    assert bench.messages(channel.LeaseGranted)[-1] == channel.LeaseGranted(42.0, LEASE_SECONDS)
    assert_requeued_after(bench, job, LEASE_SECONDS)


def test_a_machine_that_returns_after_its_lease_has_its_attempt_cancelled_and_its_result_refused(bench):
    job, attempt = bench.start()
    bench.wait(LEASE_SECONDS)
    assert bench.hung_up == ["desk"]
    bench.say("desk", channel.Heartbeat(42.0))
    assert bench.messages(channel.LeaseGranted)[-1].asked_at != 42.0
    bench.connect("desk", attempts=(attempt,))
    bench.report("desk", attempt, FINISHED)
    assert bench.messages(channel.Cancel) == [channel.Cancel(attempt)]
    assert "Terminated" not in bench.story(job)


def test_a_manager_that_slept_grants_fresh_leases(bench):
    job, _ = bench.start()
    bench.wait(8 * 3600, asleep=True)
    assert_requeued_after(bench, job, LEASE_SECONDS)


@pytest.mark.parametrize("new_lease", [LEASE_SECONDS, 60])
def test_a_restarted_manager_honours_a_whole_lease_of_the_old_length(bench, new_lease):
    job, _ = bench.start()
    bench.wait(500)
    bench.restart(new_lease)
    assert_requeued_after(bench, job, LEASE_SECONDS)


@pytest.mark.parametrize("step", [30 * 86400, -30 * 86400])
def test_setting_the_wall_clock_changes_no_lease(bench, step):
    job, _ = bench.start()
    bench.now = bench.now._replace(wall=bench.now.wall + step)
    assert_requeued_after(bench, job, LEASE_SECONDS)


def test_many_leases_that_end_together_are_taken_over_several_ticks(bench, monkeypatch):
    monkeypatch.setattr(leases, "MOST_EXPIRED_AT_ONCE", 2)
    for number in range(5):
        bench.start(f"desk{number}")
    bench.wait(LEASE_SECONDS - 1)
    still_placed = []
    for _ in range(3):
        bench.wait(1)
        still_placed.append(len(bench.core.queue.placed))
    assert still_placed == [3, 1, 0]
