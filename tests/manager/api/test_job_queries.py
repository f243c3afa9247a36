"""Constraints, projections, batches and actions, on a real manager."""

import pytest

from idlepool.protocol import channel
from idlepool.protocol.api import Action, DeliveryRequest, ProcSubmission, Selection
from idlepool.protocol.fairness import Explanation
from idlepool.protocol.ids import JobId, JobPattern
from rigs.api_callers import played_agent, refusal, submission, submit


def test_a_constraint_chooses_and_a_projection_brings_what_it_refers_to(alice):
    submit(alice, Size=1)
    big = submit(alice, Size=9, Twice="/Expr(2 * Size)/", Other=1)
    found = alice.jobs(Selection(constraint="twice > 10", attributes=["TWICE"]))
    assert found == [{"ClusterId": big, "ProcId": 0, "Size": 9, "Twice": "/Expr(2 * Size)/"}]


def test_a_constraint_learns_nothing_private_of_anothers_job(alice, bob):
    cluster = submit(alice, Arguments="secret")
    alice.act(Action("hold", Selection(), "secret"))
    for constraint in ('Arguments == "secret"', "HoldReason =!= undefined", 'eval("Argu" + "ments") == "secret"'):
        probe = Selection([JobPattern(cluster)], constraint=constraint)
        assert bob.jobs(probe) == bob.batches(probe) == bob.act(Action("remove", probe)) == []
    (batch,) = bob.batches(Selection(users=[alice.jobs(Selection())[0]["Owner"]]))
    assert (batch.held, batch.hold_reason) == (1, "")
    assert bob.jobs(Selection([JobPattern(cluster)], attributes=["Arguments"])) == [{"ClusterId": cluster, "ProcId": 0}]


def test_batches_add_up_and_history_takes_a_constraint(alice):
    gone, held, _ = (submit(alice, JobBatchName="sweep", N=n) for n in range(3))
    assert alice.act(Action("hold", Selection(constraint="N == 1"), "wrong input")) == [JobId(held, 0)]
    alice.act(Action("remove", Selection([JobPattern(gone)]), "typo"))
    (batch,) = alice.batches(Selection())
    assert (batch.name, batch.total, batch.done, batch.held, batch.idle) == ("sweep", 3, 1, 1, 1)
    assert batch.hold_reason.startswith("wrong input (by user alice")
    alice.deliveries(DeliveryRequest(0, 0, [(JobId(gone, 0), 2)]))
    assert alice.history(Selection(constraint="N == 1"), 5) == []
    assert alice.history(Selection(constraint="N == 0"), 5)[0]["RemoveReason"].startswith("typo")


@pytest.mark.parametrize(
    "changes", [{"owner": "bob"}, {"JobStatus": 4}, {"Cmd": "x"}, {"JobPrio": "a"}, {"RequestMemory": "2GB"}, {}]
)
def test_an_unfit_edit_changes_nothing(alice, changes):
    submit(alice)
    before = alice.jobs(Selection())
    assert refusal(alice.act, Action("edit", Selection(), changes=changes)).status == 400
    assert alice.jobs(Selection()) == before


def test_a_broken_or_costly_constraint_is_refused(alice):
    for _ in range(15):
        submit(alice)
    costly = "[" + "; ".join(f"a{n} = a{n + 1} + a{n + 1}" for n in range(40)) + "; a40 = 1].a0 > 0"
    assert "not an expression" in str(refusal(alice.jobs, Selection(constraint="1 +")))
    assert "too long" in str(refusal(alice.jobs, Selection(constraint=costly)))


@pytest.mark.parametrize(
    ("constraint", "procs"),
    [
        ("JobStatus == 5", [3]),
        ("JobStatus == 1", [0, 1, 2, 4, 5]),
        ("ProcId == 4", [4]),
        ("MY.Size == 50", [5]),
        ("Twice == 100", [5]),
        ('MY[strcat("Si", "ze")] == 40', [4]),
        ('eval(strcat("Si", "ze")) == 40', [4]),
    ],
)
def test_a_constraint_finds_its_jobs_among_those_of_a_sweep_that_have_only_waited(alice, constraint, procs):
    sweep = submission(alice, Twice="/Expr(2 * Size)/")
    sweep.clusters[0].procs = [ProcSubmission({"Size": 10 * proc}, 0) for proc in range(6)]
    alice.submit(sweep)
    alice.act(Action("hold", Selection([JobPattern(sweep.clusters[0].id, 3)])))
    assert [job["ProcId"] for job in alice.jobs(Selection(constraint=constraint))] == procs


def test_why_counts_a_sweep_whole_though_its_first_jobs_reason_looks_at_the_rest(alice, desk):
    with played_agent(desk) as agent:
        submit(alice, runs_on=desk.name)
        agent.hear(channel.Offer)
        sweep = submission(alice, runs_on=desk.name)
        sweep.clusters[0].procs *= 6
        alice.submit(sweep)
        number = sweep.clusters[0].id
        alice.act(Action("edit", Selection([JobPattern(number, 0)]), changes={"RequestMemory": 7}))
        assert [each.alike for each in alice.call("why", JobPattern(number), list[Explanation])] == [1, 5]
