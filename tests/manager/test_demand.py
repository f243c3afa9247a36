import pytest

from idlepool.manager import demand
from idlepool.protocol import channel
from rigs.manager_bench import advert


def in_use(attributes="", wants_demand=True):
    return advert(f'Available = false; Start = false; Reason = "in use"; {attributes}', wants_demand=wants_demand)


def told(pool):
    pool.wait(1)
    return [message.waiting for message in pool.messages(channel.Demand)]


def test_a_machine_hears_only_when_work_for_it_comes_or_goes(pool):
    pool.connect("desk", in_use())
    pool.connect("indifferent", in_use(wants_demand=False))
    assert told(pool) == []
    jobs = pool.submit() + pool.submit()
    assert told(pool) == [True]
    pool.act("remove", jobs[1])
    pool.wait(300)
    assert told(pool) == [True]
    pool.act("hold", jobs[0])
    assert told(pool) == [True, False]


@pytest.mark.parametrize(
    "job", ["RequestCpus = 2", "Requirements = false", "WantJobNetworking = true", 'Project = "mining"']
)
def test_work_that_could_never_run_there_keeps_no_machine_awake(pool, job):
    pool.connect("desk", in_use('StartWhenOwnerAway = TARGET.Project =!= "mining"'))
    pool.submit(job)
    assert told(pool) == []


def test_a_changed_policy_changes_the_answer(pool):
    pool.submit()
    for attributes, expected in (("", [True]), ("StartWhenOwnerAway = false", [True, False])):
        (pool.say if attributes else pool.connect)("desk", in_use(attributes))
        assert told(pool) == expected


def test_each_new_connection_is_told_again(pool):
    pool.submit()
    for times in (1, 2):
        pool.connect("desk", in_use())
        assert told(pool) == [True] * times


def test_many_machines_are_told_in_turn_and_then_cost_no_more_trials(pool, monkeypatch):
    trials, suits = [], demand.suits_with_owner_away
    monkeypatch.setattr(demand, "suits_with_owner_away", lambda *given: trials.append(given) or suits(*given))
    for number in range(300):
        pool.connect(f"desk{number}", in_use())
    pool.submit()
    for _ in range(4):
        pool.submit("Requirements = false")
    assert 0 < len(told(pool)) < 300
    for _ in range(10):
        pool.wait(1)
    assert (told(pool), len(trials)) == ([True] * 300, 300 * 5)
