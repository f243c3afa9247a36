import asyncio

from idlepool.manager.intake import BYTES_A_TURN, Intake


def _turns_of(sizes_by_agent, cancelled=()):
    """The agents that were heard in each turn of the loop."""
    intake, turns = Intake(), [[]]

    async def speak(agent, sizes):
        for size in sizes:
            await intake.make_way_for(size)
            turns[-1].append(agent)

    async def listen():
        tasks = {agent: asyncio.create_task(speak(agent, sizes)) for agent, sizes in sizes_by_agent.items()}
        while not all(task.done() for task in tasks.values()):
            await asyncio.sleep(0)
            turns.append([])
            for agent in cancelled:
                tasks[agent].cancel()

    asyncio.run(listen())
    return [turn for turn in turns if turn]


def test_a_few_messages_are_heard_at_once():
    assert _turns_of({"desk": [100] * 3, "lab": [100]}) == [["desk", "desk", "desk", "lab"]]


def test_a_burst_is_spread_over_turns_and_all_of_it_is_heard():
    turns = _turns_of({agent: [BYTES_A_TURN // 10 + 1] * 5 for agent in range(40)})
    assert max(map(len, turns)) == 10
    assert sorted(agent for turn in turns for agent in turn) == sorted([*range(40)] * 5)


def test_a_flood_from_one_agent_lets_the_others_through():
    turns = _turns_of({"flood": [2 * BYTES_A_TURN] * 50, "desk": [100]})
    assert turns.index(next(turn for turn in turns if "desk" in turn)) <= 2


def test_an_agent_that_is_cut_off_while_it_waits_holds_up_nobody():
    sizes = {agent: [BYTES_A_TURN] for agent in ("first", "second", "cut off", "last")}
    assert _turns_of(sizes, cancelled=["cut off"]) == [["first"], ["second"], ["last"]]
