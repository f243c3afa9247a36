import random

import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager.events import DrainOrdered
from idlepool.protocol import channel
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import HoldCode, JobStatus
from rigs.manager_bench import FINISHED

FAILED = channel.Finished(127, None, RunUsage(), Outputs())
CANNOT_START = channel.Faulted("no such file", HoldCode.FAILED_TO_CREATE_PROCESS, 2, RunUsage())


def pool_of_ten(bench, jobs):
    for number in range(10):
        bench.connect(f"pc{number}")
    return bench.submit(procs=[""] * jobs)


def benched(bench):
    return {name for name, each in bench.core.collector.machines.items() if "benched" in each.ad.get("Reason", "")}


def unsuccessful(bench, jobs):
    return [job for job in jobs if bench.ad_of(job).get("ExitCode") != 0]


@pytest.mark.parametrize(("failure", "bad"), [(FAILED, {"pc3"}), (CANNOT_START, {"pc3", "pc4"})])
def test_a_machine_that_fails_everything_is_benched_after_a_handful_and_comes_back_when_mended(bench, failure, bad):
    jobs, broken, failures = pool_of_ten(bench, 1000), set(bad), []

    def run_of(machine, job):
        if machine not in broken:
            return 30, FINISHED
        failures.append(job)
        return 5, failure

    bench.work(100, run_of, step=5)
    assert benched(bench) == bad
    assert len(failures) == 3 * len(bad)
    bench.work(700, run_of, step=10)
    assert benched(bench) == bad
    assert len(failures) == 4 * len(bad), "one probe each"
    assert "benched for 20 min" in bench.why(jobs[-1])
    broken.clear()
    bench.work(3200, run_of, step=10)
    assert not benched(bench)
    assert bad <= {bench.ad_of(job)["LastRemoteHost"] for job in jobs[-50:]}
    assert unsuccessful(bench, jobs) == sorted(failures[: 2 * len(bad)])


def test_a_black_hole_cannot_swallow_the_queue_before_any_job_has_had_time_to_succeed(bench):
    jobs = pool_of_ten(bench, 200)
    bench.work(1000, lambda machine, _: (0, FAILED) if machine == "pc0" else (5000, FINISHED), step=5)
    assert sum(bench.ad_of(job)["JobStatus"] == JobStatus.COMPLETED for job in jobs) == 2


@pytest.mark.parametrize(
    "bad", [{17}, set(range(40, 60)), set(random.Random(1).sample(range(200), 60))], ids=["one", "a run", "a third"]
)
def test_jobs_that_fail_everywhere_bench_nobody(bench, bad):
    jobs = pool_of_ten(bench, 200)
    for _ in range(100):
        bench.work(5, lambda _, job: (0, FAILED) if job.proc in bad else (15, FINISHED), step=5)
        assert not benched(bench)
    assert {job.proc for job in jobs if bench.ad_of(job)["ExitCode"]} == bad


def test_one_job_that_fails_again_and_again_benches_nobody(bench):
    pool_of_ten(bench, 1)
    jobs = bench.submit("OnExitRemove = ExitCode == 0", [""] * 50)
    bench.work(100, lambda _, job: (0, FAILED) if job == jobs[0] else (5, FINISHED))
    assert bench.ad_of(jobs[0])["NumJobStarts"] > 20
    assert not benched(bench)


def test_an_administrator_can_let_a_benched_machine_back(bench):
    pool_of_ten(bench, 100)
    bench.work(40, lambda machine, _: (1, FAILED) if machine == "pc0" else (10, FINISHED))
    assert benched(bench) == {"pc0"}
    bench.tell(DrainOrdered("pc0", "root", "cancel"))
    assert not benched(bench)
    assert "pc0" in bench.core.queue.placed
