import pytest

from idlepool.manager.events import AgentLeft
from idlepool.protocol import channel
from rigs.manager_bench import FINISHED, LEASE_SECONDS


def assert_requeued_after(pool, job, seconds):
    pool.wait(seconds - 1)
    assert pool.where(job) == "desk"
    pool.wait(1)
    assert pool.where(job) is None


def test_a_lost_connection_keeps_its_jobs_until_the_lease_ends(pool):
    job, _ = pool.start()
    pool.tell(AgentLeft("desk"))
    assert_requeued_after(pool, job, LEASE_SECONDS)
    assert pool.story(job)[-1] == "Evicted"


def test_a_heartbeat_renews_the_lease_from_when_the_agent_asked(pool):
    job, _ = pool.start()
    pool.wait(500)
    pool.say("desk", channel.Heartbeat(42.0))
    assert pool.messages(channel.LeaseGranted)[-1] == channel.LeaseGranted(42.0, LEASE_SECONDS)
    assert_requeued_after(pool, job, LEASE_SECONDS)


def test_a_machine_that_returns_after_its_lease_has_its_attempt_cancelled_and_its_result_refused(pool):
    job, attempt = pool.start()
    pool.wait(LEASE_SECONDS)
    assert pool.hung_up == ["desk"]
    pool.say("desk", channel.Heartbeat(42.0))
    assert pool.messages(channel.LeaseGranted)[-1].asked_at != 42.0
    pool.connect("desk", attempts=(attempt,))
    pool.report("desk", attempt, FINISHED)
    assert pool.messages(channel.Cancel) == [channel.Cancel(attempt)]
    assert "Terminated" not in pool.story(job)


def test_a_manager_that_slept_grants_fresh_leases(pool):
    job, _ = pool.start()
    pool.wait(8 * 3600, asleep=True)
    assert_requeued_after(pool, job, LEASE_SECONDS)


@pytest.mark.parametrize("new_lease", [LEASE_SECONDS, 60])
def test_a_restarted_manager_honours_a_whole_lease_of_the_old_length(pool, new_lease):
    job, _ = pool.start()
    pool.wait(500)
    pool.restart(new_lease)
    assert_requeued_after(pool, job, LEASE_SECONDS)


@pytest.mark.parametrize("step", [30 * 86400, -30 * 86400])
def test_setting_the_wall_clock_changes_no_lease(pool, step):
    job, _ = pool.start()
    pool.now = pool.now._replace(wall=pool.now.wall + step)
    assert_requeued_after(pool, job, LEASE_SECONDS)
