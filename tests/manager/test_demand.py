import pytest

from idlepool.manager import demand
from idlepool.protocol import channel
from rigs.manager_bench import advert


def in_use(attributes="", wants_demand=True):
    return advert(f'Available = false; Start = false; Reason = "in use"; {attributes}', wants_demand=wants_demand)


def told(bench):
    bench.wait(1)
    return [message.waiting for message in bench.messages(channel.Demand)]


def test_a_machine_hears_only_when_work_for_it_comes_or_goes(bench):
    bench.connect("desk", in_use())
    bench.connect("indifferent", in_use(wants_demand=False))
    assert told(bench) == []
    jobs = bench.submit() + bench.submit()
    assert told(bench) == [True]
    bench.act("remove", jobs[1])
    bench.wait(300)
    assert told(bench) == [True]
    bench.act("hold", jobs[0])
    assert told(bench) == [True, False]


@pytest.mark.parametrize(
    "job", ["RequestCpus = 2", "Requirements = false", "WantJobNetworking = true", 'Project = "mining"']
)
def test_work_that_could_never_run_there_keeps_no_machine_awake(bench, job):
    bench.connect("desk", in_use('StartWhenOwnerAway = TARGET.Project =!= "mining"'))
    bench.submit(job)
    assert told(bench) == []


def test_a_changed_policy_changes_the_answer(bench):
    bench.submit()
    for attributes, expected in (("", [True]), ("StartWhenOwnerAway = false", [True, False])):
        (bench.say if attributes else bench.connect)("desk", in_use(attributes))
        assert told(bench) == expected


def test_each_new_connection_is_told_again(bench):
    bench.submit()
    for times in (1, 2):
        bench.connect("desk", in_use())
        assert told(bench) == [True] * times


def test_many_machines_are_told_in_turn_and_then_cost_no_more_trials(bench, monkeypatch):
    trials, suits = [], demand.suits_with_owner_away
    monkeypatch.setattr(demand, "suits_with_owner_away", lambda *given: trials.append(given) or suits(*given))
    for number in range(300):
        bench.connect(f"desk{number}", in_use())
    bench.submit()
    for _ in range(4):
        bench.submit("Requirements = false")
    assert 0 < len(told(bench)) < 300
    for _ in range(10):
        bench.wait(1)
    assert (told(bench), len(trials)) == ([True] * 300, 300 * 5)
