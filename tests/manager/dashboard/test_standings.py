from idlepool.formats.userlog import RunUsage
from idlepool.manager.dashboard.standings import standings_of
from idlepool.manager.events import AgentLeft, DrainOrdered, MachineWithdrew
from idlepool.manager.trends.census import count_cores
from idlepool.protocol import channel
from idlepool.protocol.files import Outputs
from rigs.manager_bench import FINISHED, advert


def looked_at(bench):
    """Each machine's state and troubles. The cores must be those that the charts count."""
    standings, charted = standings_of(bench.core), count_cores(bench.core)
    assert (standings.cores(bench.core), standings.cores_free(bench.core)) == (sum(charted), charted.free)
    found = {}
    for word, machines in (*standings.by_state(bench.core).items(), *standings.troubled.items()):
        for machine in machines:
            found.setdefault(machine, []).append(word)
    return {machine: " ".join(words) for machine, words in found.items()}


def test_a_machine_is_in_one_state_through_all_that_befalls_it(bench):
    bench.connect("desk", advert(cpus=4, resting_cpus=1))
    assert looked_at(bench) == {"desk": "free"}
    attempt = bench.attempt_of(*bench.submit())
    for change, expected in (
        (lambda: bench.report("desk", attempt, channel.Started()), "working"),
        (lambda: bench.tell(AgentLeft("desk")), "offline"),
        (lambda: bench.connect("desk", advert('Sandbox = "none"'), attempts=(attempt,)), "working sandbox"),
        (lambda: bench.report("desk", attempt, channel.Suspended(1)), "suspended sandbox"),
        (lambda: bench.say("desk", advert(f'Available = false; Reason = "{channel.NO_POLICY}"')), "suspended policy"),
        (lambda: bench.report("desk", attempt, FINISHED), "owner policy"),
        (lambda: bench.say("desk", advert()), "free"),
        (lambda: bench.tell(DrainOrdered("desk", "root", "gently")), "drained"),
        (lambda: bench.tell(DrainOrdered("desk", "root", "cancel")), "free"),
        (bench.restart, "offline"),
        (lambda: bench.tell(MachineWithdrew("desk", True)), None),
    ):
        change()
        assert looked_at(bench).get("desk") == expected


def test_a_machine_is_shown_as_benched_for_as_long_as_it_is(bench):
    failed = channel.Finished(1, None, RunUsage(), Outputs())
    for machine in ("sound", "broken"):
        bench.connect(machine)
    assert looked_at(bench)["broken"] == "free"
    bench.submit(procs=[""] * 12)
    bench.work(200, lambda machine, _: (1, failed) if machine == "broken" else (10, FINISHED), step=2)
    assert looked_at(bench) == {"sound": "free", "broken": "benched benched"}
    bench.work(700, None, step=10)
    assert looked_at(bench) == {"sound": "free", "broken": "free"}
