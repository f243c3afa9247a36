from collections import Counter

from idlepool.manager import reasons
from idlepool.protocol import channel
from idlepool.protocol.fairness import SetLimit
from rigs.gangs import OWNER_BACK, connect, networked, submit_gang, tell
from rigs.manager_bench import FINISHED, advert


def places(bench, jobs):
    return [bench.where(job) for job in jobs]


def test_a_gang_takes_all_its_slots_or_none(bench):
    connect(bench, a=1, b=1)
    gang = submit_gang(bench, 3)
    assert bench.messages(channel.Offer) == []
    assert bench.why(gang[0]) == "it needs 3 slots at once; even with every owner away, the pool has only 2 for it"
    connect(bench, c=1)
    assert places(bench, gang) == ["a", "b", "c"]


def test_a_gang_goes_to_as_few_machines_as_will_hold_it(bench):
    connect(bench, a=1, b=2, c=4, d=1)
    assert Counter(places(bench, submit_gang(bench, 6))) == {"c": 4, "b": 2}


def test_the_node_that_is_hardest_to_place_chooses_first(bench):
    connect(bench, large=4, a=1, b=1)
    assert places(bench, submit_gang(bench, ["", "", "RequestCpus = 4"])) == ["a", "b", "large"]


def test_a_gang_needs_the_network(bench):
    bench.connect("a", advert(cpus=4))
    gang = submit_gang(bench, 2, "MaxHosts = 2")
    assert "no owner grants the network" in bench.why(gang[1])
    cluster = bench.core.queue.clusters[gang[0].cluster]
    assert "no owner grants the network" in reasons.prospects(bench.core, cluster, cluster.jobs[0], bench.now).sentence


def test_a_gang_keeps_to_one_system_and_processor(bench):
    connect(bench, a=2)
    connect(bench, 'Arch = "aarch64"', b=2)
    connect(bench, 'OpSys = "WINDOWS"', c=2)
    gang = submit_gang(bench, 3)
    assert bench.why(gang[0]).endswith("only 2 for it on one system and processor")
    connect(bench, 'Arch = "aarch64"', d=1)
    assert places(bench, gang) == ["b", "b", "d"]


def test_nodes_learn_of_each_other_and_each_round_has_its_own_secret_and_port(bench):
    connect(bench, a=2, b=1, c=1)
    gang = submit_gang(bench, 3)
    submit_gang(bench, 1)
    for node in gang:
        tell(bench, node, OWNER_BACK)
    told = [offer.gang for offer in bench.messages(channel.Offer)]
    assert [(each.node, each.addresses) for each in told[:3]] == [
        (node, ("a.example", "a.example", "b.example")) for node in range(3)
    ]
    for name in ("secret", "port"):
        assert list(Counter(getattr(each, name) for each in told).values()) == [3, 1, 3]


def test_two_gangs_never_hold_a_half_each(bench):
    connect(bench, a=1, b=1, c=1, d=1)
    small = bench.submit(procs=[""] * 4, owner="carol")
    gangs = submit_gang(bench, 3), submit_gang(bench, 3, owner="bob")
    for job in small[:3]:
        tell(bench, job, FINISHED)
    assert [sum(map(bool, places(bench, gang))) for gang in gangs] == [3, 0]


def test_a_concurrency_limit_counts_every_node(bench):
    bench.adjust(SetLimit("solver", 2))
    connect(bench, a=4)
    gang = submit_gang(bench, 3, 'ConcurrencyLimits = "solver"')
    assert bench.why(gang[0]) == "it needs 3 of the concurrency limit solver, and the pool allows only 2"
    bench.adjust(SetLimit("solver", 3))
    assert (places(bench, gang), bench.core.ledger.accountant.cores["alice"]) == (["a"] * 3, 3)


def test_an_owners_rank_displaces_a_lone_job_before_a_node(bench):
    bench.connect("a", networked('Rank = TARGET.Owner == "bob"', cpus=3))
    gang, (lone,) = submit_gang(bench, 2), bench.submit()
    bench.submit(owner="bob")
    bench.submit(owner="bob")
    assert [each.attempt.job for each in bench.messages(channel.Vacate)] == [lone, gang[0]]


def test_a_gang_displaces_nobody_but_gets_room_before_those_that_the_owner_likes_less(bench):
    bench.connect("a", networked('Rank = TARGET.Owner == "alice" ? 2 : TARGET.Owner == "bob"', cpus=2))
    small = bench.submit(procs=[""] * 9, owner="bob")
    bench.submit(procs=[""] * 9, owner="carol")
    gang = submit_gang(bench, 2)
    assert bench.messages(channel.Vacate) == []
    bench.work(60, lambda _, job: (1000 if job in gang else 5 + small.count(job) * job.proc, FINISHED))
    assert places(bench, gang) == ["a", "a"]
