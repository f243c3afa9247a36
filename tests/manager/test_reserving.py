import pytest

from idlepool.protocol import channel
from rigs.gangs import connect, networked, submit_gang, tell
from rigs.manager_bench import FINISHED

AWAY = 'Available = false; Reason = "its owner is there"'


def running(bench):
    return sorted(job for jobs in bench.core.queue.placed.values() for job in jobs)


def pass_time(bench, minutes):
    for _ in range(minutes):
        bench.wait(60)
        for machine in bench.core.collector.machines:
            bench.say(machine, channel.Heartbeat(0.0))


@pytest.mark.parametrize("owner", ["alice", "bob"])
@pytest.mark.parametrize("is_gang", [True, False])
def test_a_stream_of_small_jobs_does_not_starve_a_large_one(bench, is_gang, owner):
    connect(bench, a=4, b=2)
    bench.submit(procs=[""] * 6, owner=owner)
    large = submit_gang(bench, 5) if is_gang else bench.submit("RequestCpus = 4")
    bench.submit(procs=[""] * 100, owner=owner)
    bench.work(25, lambda _, job: (1000 if job in large else 5 + job.proc % 7, FINISHED))
    assert all(map(bench.where, large))


def test_only_what_is_needed_is_kept_and_why_says_so(bench):
    connect(bench, a=2, b=2)
    small = bench.submit(procs=[""] * 9, owner="bob")
    gang = submit_gang(bench, 3)
    tell(bench, small[0], FINISHED)
    assert bench.why(gang[0]) == (
        "it needs 3 slots at once; 1 is free and being kept for it, and 2 more will be as other jobs end"
    )
    assert "1 machine: keeping room for a job that needs many cores" in bench.why(small[8])
    connect(bench, c=3)
    assert len(running(bench)) == 7


def test_why_tells_a_job_of_many_cores_what_is_kept_for_it(bench):
    connect(bench, a=4)
    bench.submit(procs=[""] * 3, owner="bob")
    (wide,) = bench.submit("RequestCpus = 4")
    assert bench.why(wide).endswith("so far has 1 of the 4 cores that it needs")


@pytest.mark.parametrize(("nodes", "why"), [(9, "the pool has only 4"), (3, "available now have 2")])
def test_a_gang_that_cannot_fit_or_waits_for_owners_keeps_nothing_idle(bench, nodes, why):
    connect(bench, a=2)
    bench.connect("b", networked(AWAY, cpus=2))
    gang = submit_gang(bench, nodes)
    assert bench.submit(procs=["", ""], owner="bob") == running(bench)
    assert why in bench.why(gang[0])


def test_room_that_is_kept_in_vain_is_let_go_and_later_kept_for_longer(bench):
    connect(bench, a=2)
    bench.submit(owner="bob")
    gang = submit_gang(bench, 2)
    first, second = bench.submit(procs=["", ""], owner="bob")
    pass_time(bench, 14)
    assert not bench.where(first)
    pass_time(bench, 2)
    assert bench.where(first)
    assert "will keep room again" in bench.why(gang[0])
    pass_time(bench, 15)
    tell(bench, first, FINISHED)
    pass_time(bench, 29)
    assert not bench.where(second)


def test_a_batch_that_runs_elsewhere_does_not_keep_a_machine_idle_for_ever(bench):
    connect(bench, a=4)
    (endless,) = bench.submit()
    connect(bench, b=4)
    wide = bench.submit("RequestCpus = 4", [""] * 50)
    (small,) = bench.submit()
    bench.work(1000, lambda _, job: (100 if job in wide else 5000, FINISHED), step=10)
    assert bench.where(small) == bench.where(endless) == "a"


def test_no_room_is_kept_out_of_turn(bench):
    connect(bench, a=2)
    bench.submit(owner="bob")
    submit_gang(bench, 2, "NiceUser = true")
    (later,) = bench.submit(owner="carol")
    assert bench.where(later) == "a"
