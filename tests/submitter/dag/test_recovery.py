"""A core that is rebuilt from its journal, at any step, ends as one that was never disturbed."""

import itertools
import random

import pytest

from idlepool.submitter.dag import events
from rigs.dag_world import World, dag_of


def made_up(seed):
    """A DAG with every kind of step, whose ending does not depend on the order of events."""
    chance, lines, results = random.Random(seed), ["MAXJOBS big 1", "FINAL last s", "SCRIPT POST last post"], {}
    for number in range(7):
        name = f"n{number}"
        lines += [f"JOB {name} s{' NOOP' * (chance.random() < 0.15)}", f"RETRY {name} {chance.randrange(3)}"]
        lines += [f"PARENT n{parent} CHILD {name}" for parent in range(number) if chance.random() < 0.25]
        settings = (f"SCRIPT DEFER 4 9 PRE {name} pre", f"SCRIPT POST {name} post", f"CATEGORY {name} big")
        lines += [setting for setting in settings if chance.random() < 0.4]
        results[name] = chance.choice([[0], [0], [[0, 0, 0]], [1, 0], [[0, 1, 0], 0], ["no file", 0], [2]])
        results[f"{name}.pre"] = chance.choice([[0], [4, 0]])
        results[f"{name}.post"] = chance.choice([[0], [0], [1, 0]])
    return "\n".join(lines), results


def ending(world):
    assert world.core.conclusion
    assert world.most_at_once["big"] <= 1 and world.most_at_once["nodes"] <= 3
    return world.states(), sorted(world.queued), world.core.exit_code, world.needs_rescue


@pytest.mark.parametrize("seed", range(8))
def test_a_crash_at_any_step_changes_nothing_and_submits_nothing_twice(tmp_path, seed):
    text, results = made_up(seed)
    dag = dag_of(tmp_path, text)
    expected = ending(World(dag, results, seed=seed, max_jobs=3).run())
    for crash in ("before", "after"):
        for steps in itertools.count():
            world = World(dag, results, seed=seed, max_jobs=3)
            if not all(world.step() for _ in range(steps)) or not world.step(crash):
                break
            assert ending(world.run()) == expected, (crash, steps)
        assert steps > 10


@pytest.mark.parametrize("seed", range(60))
def test_a_removal_or_an_abort_among_many_crashes_leaves_nothing_running(tmp_path, seed):
    text, results = made_up(seed)
    world = World(dag_of(tmp_path, f"{text}\nABORT-DAG-ON n3 1"), results, seed=seed, max_jobs=3)
    chance = random.Random(seed)
    removed_at = chance.randrange(60)
    for step in itertools.count():
        if step == removed_at:
            world.tell(events.Removed(world.now), dies=chance.random() < 0.5)
        if not world.step(chance.choice([None, None, None, "before", "after"])):
            break
    states, queued, *_ = ending(world)
    assert (states["last"], world.submitted()[-1]) == ("DONE", "last")
    assert set(states.values()) <= {"DONE", "FAILED", "FUTILE", "STOPPED", "WAITING"}
    assert len(set(queued)) == len(queued)


@pytest.mark.parametrize("seed", range(8))
def test_a_journal_written_under_other_limits_gives_the_same_ending(tmp_path, seed):
    text, results = made_up(seed)
    dag = dag_of(tmp_path, text)
    world = World(dag, results, seed=seed, max_jobs=3)
    for _ in range(15):
        world.step()
    world.max_jobs = 1
    world.restart()
    assert ending(world.run()) == ending(World(dag, results, max_jobs=3).run())
