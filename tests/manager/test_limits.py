import pytest

from idlepool.protocol.fairness import SetLimit
from rigs.manager_bench import FINISHED, advert


def running(bench, jobs):
    return [bool(bench.where(job)) for job in jobs]


@pytest.mark.parametrize("machine", ["", "Rank = TARGET.ProcId"])
def test_a_limit_binds_all_users_together_and_holds_up_no_other_job(bench, machine):
    bench.adjust(SetLimit("Matlab", 3))
    bench.connect("desk", advert(machine, cpus=8))
    (first,) = bench.submit('ConcurrencyLimits = "MATLAB:2, unlimited"', owner="bob")
    jobs = bench.submit(procs=['ConcurrencyLimits = "matlab:2"', "", 'ConcurrencyLimits = "matlab"'])
    assert running(bench, [first, *jobs]) == [True, False, True, True]
    assert bench.why(jobs[0]) == "the concurrency limit matlab is reached: 3 of 3 in use, and it needs 2"
    bench.report("desk", bench.attempt_of(first), FINISHED)
    assert bench.where(jobs[0]) == "desk"


def test_a_limit_and_what_is_held_of_it_survive_a_restart_until_it_is_lifted(bench):
    bench.adjust(SetLimit("db", 1))
    bench.connect("desk")
    jobs = bench.submit('ConcurrencyLimits = "db"', ["", ""])
    bench.restart()
    bench.connect("other")
    assert running(bench, jobs) == [True, False]
    bench.adjust(SetLimit("db", None))
    assert running(bench, jobs) == [True, True]
