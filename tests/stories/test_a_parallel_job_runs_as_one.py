"""A parallel job's nodes start together, leave together, and bring home the results of one run."""

import signal

import pytest

from rigs.pool import ALWAYS
from rigs.waiting import wait_until

NETWORKED = ALWAYS + "AllowNetwork = True\n"
NODE = 'until [ -e go ]; do sleep 0.05; done\necho "node $1 was told $(cat go)"'
COMMANDS = """universe = parallel
machine_count = 2
arguments = $(Node)
output = out.$(Node)
error = err.$(Node)
log = log.$(Node)
requirements = Name == strcat("desk", MY.Node)
+ParallelShutdownPolicy = "WAIT_FOR_ALL"
"""
SUBMITTED, EXECUTING, EVICTED, TERMINATED = 0, 1, 4, 5


def finish(desk, word):
    (folder,) = wait_until(lambda: len(found := desk.scratch_folders()) == 1 and found, lambda: "one job's folder")
    (folder / "work" / "word").write_text(word)
    (folder / "work" / "word").rename(folder / "work" / "go")
    wait_until(lambda: not desk.scratch_folders(), lambda: "the manager to have the node's result")


@pytest.mark.slow
def test_a_gang_outlives_an_owners_return_and_the_managers_death(pool):
    first, second = pool.workstation("desk0", ALWAYS), pool.workstation("desk1", ALWAYS)
    researcher = pool.researcher()

    def wait_for_logs(*codes):
        def logs():
            return [researcher.events(f"log.{node}") for node in (0, 1)]

        wait_until(lambda: logs() == [list(codes)] * 2, lambda: f"both logs to hold {codes}, not {logs()}")

    cluster = researcher.submit_script(NODE, COMMANDS)
    assert "needs 2 slots at once; no owner grants the network" in researcher.run("q")
    first.set_policy(NETWORKED)
    second.set_policy(NETWORKED)
    wait_for_logs(SUBMITTED, EXECUTING)

    finish(first, "once")
    second.run("pause")
    wait_for_logs(SUBMITTED, EXECUTING, EVICTED)
    assert "told" not in "".join(path.read_text() for path in researcher.folder.glob("out.*"))
    second.run("resume")
    wait_for_logs(SUBMITTED, EXECUTING, EVICTED, EXECUTING)

    finish(first, "again")
    pool.manager.stop(signal.SIGKILL)
    pool.manager.start()
    finish(second, "at last")
    researcher.run("wait", str(cluster))
    wait_for_logs(SUBMITTED, EXECUTING, EVICTED, EXECUTING, TERMINATED)
    assert [researcher.read(f"out.{node}") for node in (0, 1)] == [
        "node 0 was told again\n",
        "node 1 was told at last\n",
    ]


@pytest.mark.slow
def test_the_end_of_node_0_ends_the_rest(pool):
    pool.workstation("desk0", NETWORKED)
    pool.workstation("desk1", NETWORKED)
    researcher = pool.researcher()
    commands = "universe = parallel\nmachine_count = 2\narguments = $(Node)\noutput = out.$(Node)\nerror = err.$(Node)"
    cluster = researcher.submit_script('[ "$1" = 0 ] || sleep 600\necho done', commands)
    researcher.run("wait", str(cluster))
    assert researcher.read("out.0") == "done\n"
    assert researcher.events().count(TERMINATED) == 2
    assert "so it was stopped" in researcher.read("job.log")
