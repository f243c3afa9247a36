"""A sweep's jobs are made only when they are needed, and nobody can tell."""

import pytest

from idlepool.manager.events import ShadowReported
from idlepool.protocol import channel
from idlepool.protocol.ids import JobStatus
from rigs.manager_bench import FINISHED, advert

_SWEEP = [f'Arguments = "{proc}"' for proc in range(30)]


def _made(bench):
    return sorted(proc for cluster in bench.core.queue.clusters.values() for proc in cluster.jobs.made)


def _deliver(bench, jobs):
    due = bench.store.deliveries("home-of-alice", 0, bench.core.queue)
    bench.tell(ShadowReported([(each.job, each.number) for each in due if each.job in jobs], []))


def test_waiting_jobs_are_logged_counted_and_loaded_without_being_made(bench):
    jobs = bench.submit("", _SWEEP)
    _deliver(bench, jobs[:20])
    bench.restart()
    assert _made(bench) == [0]
    assert [bench.story(job) for job in jobs] == [[]] * 20 + [["Submitted"]] * 10
    assert bench.core.batches.totals["idle"] == bench.core.queue.waiting.by_account["alice"] == 30
    assert [bench.core.queue.find(job).is_delivered for job in jobs] == [True] * 20 + [False] * 10


def test_each_runs_once_with_its_own_attributes_whenever_the_manager_restarts(bench):
    jobs = bench.submit("", _SWEEP)
    bench.act("remove", jobs[7])
    while bench.core.queue.clusters:
        bench.restart()
        bench.connect("desk", advert(cpus=4))
        for _, run in bench.core.queue.running_on("desk"):
            bench.say("desk", advert("Available = false", cpus=4))
            bench.report("desk", run.attempt, FINISHED)
        _deliver(bench, jobs)
    ran = [(offer.attempt.proc, offer.ad["Arguments"]) for offer in bench.messages(channel.Offer)]
    assert ran == [(proc, str(proc)) for proc in range(30) if proc != 7]
    for table in ("jobs", "sweeps", "events"):
        assert not bench.database.execute(f"SELECT * FROM {table}").fetchall()


def test_a_job_in_the_middle_is_changed_alone(bench):
    jobs = bench.submit("", _SWEEP)
    bench.act("hold", jobs[12])
    bench.restart()
    assert _made(bench) == [0, 12]
    assert [job.proc for job in jobs if bench.ad_of(job)["JobStatus"] == JobStatus.HELD] == [12]
    assert [job.proc for job in jobs if not bench.core.queue.waiting.group_of(job)] == [12]


def test_a_machine_that_reads_what_they_differ_in_tells_them_apart(bench):
    jobs = bench.submit("", _SWEEP)
    bench.connect("desk", advert('Start = TARGET.Arguments == "17"', cpus=4))
    assert [job.proc for job in jobs if bench.where(job)] == [17]


@pytest.mark.parametrize("own", ["", 'OWNER = "mallory"; size = 2; Note = Size + 1', 'Owner = "mallory"; SIZE = {1}'])
def test_an_offer_has_the_ad_that_the_queue_shows(bench, own):
    jobs = bench.submit('owner = "eve"; Size = 1; Rank = TARGET.Memory * 2', [own] * 30)
    shown = bench.ad_of(jobs[0]).to_json()
    bench.connect("desk")
    (offer,) = bench.messages(channel.Offer)
    assert offer.ad == shown
    assert [value for name, value in offer.ad.items() if name.lower() == "owner"] == ["alice"]
