"""More memory for jobs that outgrow theirs, and a hold for a batch whose first jobs fail alike."""

import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager.events import UserActed
from idlepool.protocol import channel
from idlepool.protocol.ids import HoldCode, JobStatus
from rigs.manager_bench import advert

OUT_OF_MEMORY = channel.Faulted("too big", HoldCode.JOB_OUT_OF_RESOURCES, 102, RunUsage())
DEFAULT = "RequestMemory = 128; RequestMemoryIsDefault = true"


@pytest.mark.parametrize(
    ("attributes", "sizes"),
    [
        (DEFAULT, [128, 512, 2048, 3000]),
        ("RequestMemory = 128", [128]),
        ("RequestMemory = 128; RetryRequestMemory = {200, 900}", [128, 200, 900]),
    ],
)
def test_a_job_that_outgrows_its_memory_gets_what_more_there_is_and_is_then_held(bench, run, attributes, sizes):
    bench.connect("desk", advert(memory=3000))
    (job,) = bench.submit(attributes)
    for _ in sizes:
        run(job, OUT_OF_MEMORY)
    assert [offer.claim.memory_mib for offer in bench.messages(channel.Offer)] == sizes
    assert bench.ad_of(job)["HoldReasonCode"] == HoldCode.JOB_OUT_OF_RESOURCES


def test_the_batch_learns_what_a_job_needs_but_not_from_one_that_leaks(bench, run):
    bench.connect("desk", advert(memory=30_000))
    first, second, chosen = bench.submit(DEFAULT, ["", "", "RequestMemoryIsDefault = false"])
    run(first, OUT_OF_MEMORY)
    run(first, OUT_OF_MEMORY)
    assert [bench.ad_of(job)["RequestMemory"] for job in (first, second, chosen)] == [2048, 512, 128]
    run(first, 0)
    assert bench.messages(channel.Offer)[-1].claim.memory_mib == 2048


def work_through(bench, run, jobs, code_of, machines=None):
    while placed := [job for job in jobs if bench.where(job) and bench.where(job) in (machines or [bench.where(job)])]:
        run(placed[0], code_of(placed[0]))
    return [job for job in jobs if bench.ad_of(job)["JobStatus"] == JobStatus.HELD]


@pytest.mark.parametrize("machines", ["a", "ab"])
@pytest.mark.parametrize("restart", [False, True])
def test_a_batch_that_fails_alike_is_held_once(bench, run, machines, restart):
    for machine in machines:
        bench.connect(machine)
    jobs = bench.submit("", [""] * 30)
    held = work_through(bench, run, jobs, lambda job: 127)
    assert len(held) >= 23
    assert "exit code 127" in bench.ad_of(held[0])["HoldReason"]
    assert "`idlepool release 1`" in bench.ad_of(held[0])["HoldReason"]
    if restart:
        bench.restart()
        bench.connect("a")
    bench.tell(UserActed("release", held, "alice"))
    assert work_through(bench, run, jobs, lambda job: 127) == []


@pytest.mark.parametrize(
    ("attributes", "code_of"),
    [
        ("", lambda job: int(job.proc != 3)),
        ("", lambda job: 1 + job.proc % 2),
        ("JobSuccessExitCode = 3", lambda job: 3),
        ("OnExitRemove = NumJobCompletions > 1", lambda job: 1),
    ],
    ids=["one succeeds", "unlike", "its own success code", "its own retries"],
)
def test_other_batches_run_to_their_end(bench, run, attributes, code_of):
    bench.connect("desk")
    jobs = bench.submit(attributes, [""] * 30)
    work_through(bench, run, jobs, code_of)
    assert {bench.ad_of(job)["JobStatus"] for job in jobs} == {JobStatus.COMPLETED}


def test_a_bad_machine_does_not_get_a_batch_held(bench, run):
    bench.connect("bad")
    bench.connect("slow")
    jobs = bench.submit("", [""] * 40)
    for _ in range(30):
        assert work_through(bench, run, jobs, lambda job: 1, ["bad"]) == []
        bench.wait(10)
