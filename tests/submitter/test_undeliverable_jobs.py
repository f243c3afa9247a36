"""One job that cannot be delivered blocks no other, and loses nothing."""

import os

import pytest

from idlepool.protocol import channel
from idlepool.protocol.api import Role
from idlepool.protocol.files import Outputs
from rigs.api_callers import entry_for, played_agent, upload
from rigs.waiting import wait_until


@pytest.mark.parametrize(
    ("obstacle", "said"),
    [
        ("folder", "the folder is gone"),
        ("in the way", "is in the way"),
        ("long name", "too long"),
        ("log", "the log is not a file"),
        ("store", "no such file"),
    ],
)
def test_the_next_job_is_delivered(submitter, obstacle, said):
    os.mkfifo(pipe := submitter.folder / "pipe")
    details = {
        "folder": {"folder": str(submitter.folder / "unmounted")},
        "in the way": {"outputs": ["pipe"]},
        "long name": {"outputs": ["x" * 300]},
        "log": {"log": str(pipe)},
        "store": {"outputs": ["lost"]},
    }
    deliveries = submitter.job(1, **details[obstacle]) + submitter.job(2)
    submitter.store.pop(entry_for("lost", b"lost").sha256, None)
    receipt = submitter.deliver(deliveries)
    assert said in receipt.failed[1, 0]
    assert receipt.delivered.get((1, 0), 0) < 2 == receipt.delivered[2, 0]
    assert [event for event in submitter.events() if event != (0, 1)] == [(0, 2), (12, 2)]
    assert submitter.files()["out.2"] == "stdout"


def test_a_removed_job_leaves_all_that_can_be_delivered(submitter):
    (submitter.folder / "blocked").mkdir()
    receipt = submitter.deliver(submitter.job(outputs=["blocked", "result"], abandoned=True))
    assert (receipt.delivered, receipt.failed) == ({(1, 0): 2}, {})
    assert submitter.files() == {"result": "result", "out.1": "stdout"}


def test_a_real_shadow_passes_over_a_job_and_comes_back_to_it(pool, tmp_path):
    researcher, desk = pool.researcher(), pool.workstation("desk", start=False)
    researcher.submit_script("true", 'requirements = OpSys =!= "" && Arch =!= ""', "queue 2")
    (researcher.folder / "out.0").mkdir()
    with played_agent(desk) as agent, desk.client(Role.MACHINE) as store:
        for _ in range(2):
            attempt = agent.hear(channel.Offer).attempt
            agent.finish(attempt, Outputs(upload(store, tmp_path, b"said", attempt)))
    wait_until(lambda: [("DeliveryProblem" in job) for job in researcher.jobs()] == [True], "one job to be left")
    assert researcher.read("out.1") == "said"
    (researcher.folder / "out.0").rmdir()
    wait_until(lambda: not researcher.jobs(), "the other job to be delivered")
    assert researcher.read("out.0") == "said"
    assert sorted(researcher.events()) == [0, 0, 1, 1, 5, 5]
