import random

import pytest

from idlepool.manager import reasons
from idlepool.manager.events import AgentLeft
from idlepool.manager.survey import Survey
from idlepool.protocol import channel
from idlepool.protocol.fairness import Clause, SetFactor, Verdict
from rigs.manager_bench import FINISHED, advert
from rigs.startd_bench import StartdBench

IN_USE = 'Available = false; Start = false; Reason = "its owner is using it"'


def prospects(bench, job):
    queue = bench.core.queue
    return reasons.prospects(bench.core, queue.clusters[job.cluster], queue.find(job), bench.now).sentence


def test_an_explanation_puts_the_job_to_each_machine_once(bench):
    for name in "desk", "lab":
        bench.connect(name, advert(IN_USE))
    job = bench.core.queue.find(*bench.submit())
    survey = Survey(bench.core, job, bench.now, reasons.long_look())
    assert reasons.explain(bench.core, job, bench.now, survey).verdicts[0].passing
    assert survey.look.trials == 2


def test_each_clause_is_counted_and_the_nearest_miss_says_what_must_change(bench):
    bench.connect("far", advert('Lab = "bio"', memory=100))
    bench.connect("small", advert('Lab = "physics"', memory=2000))
    bench.connect("near", advert('Lab = "physics"', memory=7000))
    (job,) = bench.submit('Requirements = TARGET.Lab == "physics" && TARGET.Memory >= 8000')
    told = bench.explain(job)
    assert set(map(repr, told.clauses)) == {
        repr(Clause("TARGET.Memory >= 8000", 3)),
        repr(Clause('TARGET.Lab == "physics"', 1)),
    }
    assert told.nearest_miss == "near: the requirement TARGET.Memory >= 8000 would have to go (it has Memory = 7000)"
    assert prospects(bench, job).startswith("It can run on none of the pool's 3 machines: TARGET.Memory >= 8000 rules")


@pytest.mark.parametrize(
    ("machine", "job", "change"),
    [
        ("", "RequestMemory = 1500", "request_memory would have to fall from 1500 to 1000 MiB"),
        ("", "RequestGpus = 1", "request_gpus would have to fall from 1 to 0"),
        ("", "Requirements = HasMatlab", "the requirement HasMatlab would have to go (it has no HasMatlab)"),
        ("", "Requirements = false", "the requirement false would have to go"),
        ("", "WantJobNetworking = true", "its owner would have to allow more (does not grant the network)"),
        ("AcceptsOthersJobs = false", "", "it would need a better sandbox, or a lower MinimumSandbox"),
        (
            "Start = false; StartWhenOwnerAway = false",
            "",
            "its owner's START would have to accept the job (it is false)",
        ),
    ],
)
def test_every_kind_of_miss_names_its_change(bench, machine, job, change):
    bench.connect("desk", advert(machine))
    assert bench.explain(*bench.submit(job)).nearest_miss == f"desk: {change}"


@pytest.mark.parametrize("idle", [0, 3600])
@pytest.mark.parametrize(
    ("owners", "groups", "whose", "change"),
    [
        ("", {"RefusedUsers": "alice"}, "group", "the administrator would have to let its group"),
        ("", {"AllowedUsers": "bob", "StartIdleTime": "2h"}, "group", "the administrator would have to let its group"),
        ("", {"WorkingHours": "daily"}, "group", "its group's working hours would have to be over"),
        ("RefusedUsers = alice", {"RefusedUsers": "bob", "StartIdleTime": "2h"}, "owner", "its owner's START"),
        ("WorkingHours = daily", {"MaxJobCpus": "1"}, "owner", "its owner's START"),
    ],
)
def test_a_groups_refusal_is_told_from_the_owners(bench, idle, owners, groups, whose, change):
    desk = StartdBench(owners, idle=idle)
    desk.tell(channel.GroupPolicy("lab", groups))
    bench.connect("desk", desk.adverts[-1])
    told = bench.explain(*bench.submit())
    assert told.summary == f"is waiting: 1 machine: ruled out by its {whose}'s policy"
    assert told.nearest_miss.startswith(f"desk: {change}")


def test_machines_in_use_or_offline_are_named_with_who_is_ahead_in_line(bench):
    bench.connect("desk", advert(IN_USE))
    bench.connect("laptop")
    bench.tell(AgentLeft("laptop"))
    bench.adjust(SetFactor("alice", 3000))
    bench.submit("Requirements = false", owner="carol")
    bench.submit(procs=[""] * 2, owner="bob")
    jobs = bench.submit(procs=["", "", "JobPrio = 1"])
    told = bench.explain(jobs[1])
    assert told.verdicts == [Verdict("its owner is using it", ["desk"], True), Verdict("offline", ["laptop"], True)]
    assert told.line == [
        "bob: 2 jobs waiting, 0 cores in use, a share of 75%",
        "alice: 3 jobs waiting, 0 cores in use, a share of 25%; this job is number 3 of these",
    ]
    assert prospects(bench, jobs[1]) == "It can run on 2 of the pool's 2 machines (none available now)."


def test_a_job_that_is_not_waiting_is_explained_too(bench):
    job, attempt = bench.start()
    assert bench.explain(job).summary == "is running on desk"
    bench.say("desk", advert(IN_USE))
    bench.report("desk", attempt, channel.Suspended(1))
    assert bench.explain(job).summary == "is suspended on desk: its owner is using it"
    bench.report("desk", attempt, FINISHED)
    assert bench.explain(job).summary.startswith("finished with exit code 0 on desk; its results wait")
    (held,) = bench.submit("JobStatus = 5")
    assert bench.explain(held).summary.startswith("is held: submitted on hold")


@pytest.mark.parametrize("seed", range(40))
def test_an_idle_job_always_has_a_reason_and_runs_on_exactly_the_machines_that_it_is_said_to_fit(bench, seed):
    pick = random.Random(seed).choice
    adverts = {}
    for name in ("a", "b", "c", "d"):
        start = pick(["true", "true", "TARGET.RequestCpus < 2", 'TARGET.Owner == "bob"'])
        own = f"Floor = {pick([1, 2])}; StartWhenOwnerAway = {start}"
        size = {"cpus": pick([1, 2]), "memory": pick([500, 2000])}
        adverts[name] = advert(f"{own}; Start = {start}", **size)
        bench.connect(name, advert(f"{own}; {IN_USE}", **size))
        if pick([True, False]):
            bench.tell(AgentLeft(name))
    wants = f"RequestCpus = {pick([1, 2])}; RequestMemory = {pick([100, 1000])}"
    jobs = bench.submit(f"{wants}; Requirements = {pick(['true', 'Floor == 2'])}", [""] * 10, owner=pick(["al", "bob"]))
    told = bench.explain(jobs[-1])
    assert sorted(name for verdict in told.verdicts for name in verdict.machines) == list(adverts)
    said_to_fit = {name for verdict in told.verdicts if verdict.passing for name in verdict.machines}
    assert told.nearest_miss or said_to_fit == set(adverts)
    for name, owner_away in adverts.items():
        bench.connect(name, owner_away)
        assert bench.why(jobs[-1]) and "has room" not in bench.why(jobs[-1])
    assert set(bench.core.queue.placed) == said_to_fit
