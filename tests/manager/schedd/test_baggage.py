"""Jobs go where their software and large inputs are."""

import pytest
from msgspec.structs import replace

from idlepool.manager.server import _named_by_jobs
from idlepool.protocol import channel
from idlepool.protocol.files import FileEntry
from idlepool.protocol.holdings import LARGE_INPUT_BYTES, holding_key
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.software import Environment
from rigs.described_software import BROUGHT, FOR_LINUX, FOR_WINDOWS, holding
from rigs.manager_bench import FINISHED

HOUR = 3600
SMALL, LARGE, LARGER = (
    FileEntry(f"data{digit}", str(digit) * 64, size)
    for digit, size in enumerate((LARGE_INPUT_BYTES - 1, LARGE_INPUT_BYTES, 3 * LARGE_INPUT_BYTES))
)


@pytest.mark.parametrize(
    ("held", "user", "chosen"),
    [(FOR_LINUX.key, "alice", "warm"), (FOR_LINUX.key, "bob", "roomy"), (FOR_WINDOWS.key, "alice", "roomy")],
)
def test_a_job_prefers_the_machine_that_has_its_users_own_build(bench, held, user, chosen):
    bench.connect("roomy", holding(cpus=8))
    bench.connect("warm", holding(held, user=user))
    (job,) = bench.submit(inputs=BROUGHT)
    assert bench.where(job) == chosen


def test_the_most_bytes_saved_win_and_no_job_waits_for_them(bench):
    for name, entry in {"little": SMALL, "some": LARGE, "most": LARGER}.items():
        bench.connect(name, holding(entry.sha256))
    bench.connect("roomy", holding(cpus=2))
    jobs = bench.submit(procs=[""] * 5, inputs=[Inputs(files=(SMALL, LARGE, LARGER))])
    assert [bench.where(job) for job in jobs] == ["most", "some", "roomy", "roomy", "little"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_machine_that_is_building_counts_until_its_jobs_leave(bench, restarts):
    bench.connect("first", holding(cpus=2))
    (pioneer,) = bench.submit(inputs=BROUGHT)
    if restarts:
        bench.restart()
        bench.connect("first", holding(cpus=2), attempts=(bench.attempt_of(pioneer),))
    bench.connect("roomy", holding(cpus=8))
    (follower,) = bench.submit(inputs=BROUGHT)
    assert bench.where(follower) == "first"
    for job in (pioneer, follower):
        bench.report("first", bench.attempt_of(job), FINISHED)
    (late,) = bench.submit(inputs=BROUGHT)
    assert bench.where(late) == "roomy"


@pytest.mark.parametrize(
    ("job", "warm", "cold", "chosen"),
    [
        ("Rank = TARGET.Mips", "Mips = 1", "Mips = 2", "cold"),
        ("", "", 'Rank = TARGET.Owner == "alice"', "cold"),
        (f"ExpectedRunTime = {2 * HOUR}", 3 * HOUR, 8 * HOUR, "cold"),
        (f"ExpectedRunTime = {2 * HOUR}", 24 * HOUR, 8 * HOUR, "warm"),
        ("ExpectedRunTime = 60", "", 8 * HOUR, "warm"),
        ("", 2 * HOUR, 8 * HOUR, "warm"),
    ],
)
def test_only_ranks_and_a_long_jobs_safety_come_first(bench, job, warm, cold, chosen):
    warm, cold = (f"ExpectedFreeSeconds = {each}" if isinstance(each, int) else each for each in (warm, cold))
    bench.connect("cold", holding(attributes=cold))
    bench.connect("warm", holding(FOR_LINUX.key, attributes=warm))
    assert bench.where(*bench.submit(job, inputs=BROUGHT)) == chosen


def test_a_sweep_stores_and_hashes_its_software_once(bench, monkeypatch):
    hashed = []
    monkeypatch.setattr(Environment, "key", property(lambda software: hashed.append(software) or software.system))
    sets = [replace(BROUGHT[0], files=(FileEntry(f"in.{number}"),)) for number in range(20)]
    bench.connect("desk", holding(cpus=20))
    bench.submit(procs=[""] * 20, inputs=sets)
    assert [offer.inputs for offer in bench.messages(channel.Offer)] == [
        replace(each, software=(FOR_LINUX,)) for each in sets
    ]
    assert hashed == [FOR_LINUX, FOR_WINDOWS]
    ((record,),) = bench.database.execute("SELECT record FROM clusters")
    assert record.count(FOR_LINUX.parts[0].sha256.encode()) == 1


def test_what_a_machine_holds_is_neither_in_its_ad_nor_on_disk(bench):
    bench.connect("desk", holding(FOR_LINUX.key))
    saved = "".join(bench.database.iterdump()).lower()
    key = holding_key("alice", FOR_LINUX.key)
    assert b"HasSoftware".hex() in saved
    assert key.encode().hex() not in saved
    assert key not in str(bench.core.collector.machines["desk"].ad)


def test_every_platforms_parts_are_pinned_while_the_job_is_queued(bench):
    bench.submit(inputs=BROUGHT)
    bench.restart()
    assert _named_by_jobs(bench) == {each.parts[0].sha256 for each in (FOR_LINUX, FOR_WINDOWS)}
