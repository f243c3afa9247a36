"""What a DAG's core makes of each keyword."""

import sys

import pytest

from idlepool.protocol.ids import JobId
from idlepool.submitter.dag import core, events, instructions, summary
from rigs.dag_world import World, dag_of

DIAMOND = "JOB A s\nJOB B s\nJOB C s\nJOB D s\nPARENT A CHILD B C\nPARENT B C CHILD D\n"


@pytest.fixture
def world(tmp_path):
    return lambda text, results=None, **options: World(dag_of(tmp_path, text), results, **options)


def many(count, *settings):
    return "".join(f"JOB n{number} s\n" for number in range(count)) + "\n".join([*settings, ""])


def test_children_wait_for_all_their_parents(world):
    run = world(DIAMOND).run()
    assert (run.submitted(), run.core.exit_code, run.needs_rescue) == (list("ABCD"), 0, False)


def test_a_dag_with_no_nodes_succeeds(world):
    assert summary.state(world("").run().core) == "succeeded"


def test_a_failure_rules_out_only_what_is_below_it(world):
    run = world(DIAMOND + "JOB E s\nPARENT C CHILD E\n", {"B": [-9]}).run()
    assert run.states() == {"A": "DONE", "B": "FAILED", "C": "DONE", "D": "FUTILE", "E": "DONE"}
    assert (run.core.exit_code, run.needs_rescue, run.why("B")) == (1, True, "job 101.0 ended with signal 9")
    assert summary.attributes(run.core).items() >= {"DAG_NodesDone": 3, "DAG_NodesFutile": 1, "DAG_Status": 2}.items()


def test_done_nodes_are_skipped_and_shield_their_children(world):
    run = world("JOB A s\nJOB B s DONE\nJOB C s\nPARENT A CHILD B\nPARENT B CHILD C\n", {"A": [1]}).run()
    assert run.states() == {"A": "FAILED", "B": "DONE", "C": "DONE"}


def test_a_noop_node_runs_only_its_scripts(world):
    run = world("JOB A s NOOP\nSCRIPT PRE A pre\nSCRIPT POST A post $RETURN $PRE_SCRIPT_RETURN\n").run()
    assert (run.submitted(), run.commands, run.core.exit_code) == ([], [["pre"], ["post", "0", "0"]], 0)


def test_a_long_chain_of_noop_nodes_needs_no_deep_stack(world):
    text = "".join(f"JOB n{n} s NOOP\nPARENT n{n} CHILD n{n + 1}\n" for n in range(3000)) + "JOB n3000 s\n"
    assert world(text).run().submitted() == ["n3000"]


@pytest.mark.parametrize(
    ("statuses", "tries", "state"), [([1, 1, 0], 3, "DONE"), ([1], 3, "FAILED"), ([1, 42], 2, "FAILED")]
)
def test_a_node_is_retried_with_its_scripts_unless_it_exits_so(world, statuses, tries, state):
    run = world("JOB A s\nRETRY A 2 UNLESS-EXIT 42\nSCRIPT PRE A pre $RETRY\n", {"A": statuses}).run()
    assert (run.queued, run.states()) == ([("A", n) for n in range(tries)], {"A": state})
    assert run.commands == [["pre", str(n)] for n in range(tries)]


@pytest.mark.parametrize(("job", "post", "state"), [(3, 0, "DONE"), (0, 1, "FAILED"), ("no file", 0, "DONE")])
def test_a_post_script_has_the_last_word(world, job, post, state):
    run = world("JOB A s\nSCRIPT POST A post $RETURN\n", {"A": [job], "A.post": [post]}).run()
    assert (run.states(), run.commands) == ({"A": state}, [["post", "-1001" if job == "no file" else str(job)]])


def test_a_failed_pre_script_skips_the_job_and_by_default_the_post_script(world, tmp_path):
    text = "JOB A s\nSCRIPT PRE A pre\nSCRIPT POST A post $RETURN $PRE_SCRIPT_RETURN\n"
    run = world(text, {"A.pre": [5]}).run()
    assert (run.submitted(), run.commands, run.why("A")) == ([], [["pre"]], "its PRE script ended with exit code 5")
    (tmp_path / "config").write_text("DAGMAN_ALWAYS_RUN_POST = true\n")
    run = world(text + "CONFIG config\n", {"A.pre": [5]}).run()
    assert (run.submitted(), run.commands[1], run.states()) == ([], ["post", "-1004", "5"], {"A": "DONE"})


def test_pre_skip_is_a_success_with_no_job_and_no_post_script(world):
    run = world(DIAMOND + "SCRIPT PRE A pre\nSCRIPT POST A post\nPRE_SKIP A 9\n", {"A.pre": [9]}).run()
    assert (run.submitted(), run.commands, run.core.exit_code) == (list("BCD"), [["pre"]], 0)


def test_a_deferred_script_runs_again_when_its_time_has_come(world):
    run = world("JOB A s\nSCRIPT DEFER 4 60 PRE A pre\n", {"A.pre": [4, 4, 0]})
    run.step()
    run.tell(events.TimePassed(59))
    assert (len(run.commands), summary.blocker(run.core)) == (1, "node A: its PRE script has deferred")
    assert (run.run().now, len(run.commands), run.queued) == (120, 3, [("A", 0)])


def test_the_first_failed_job_of_a_node_removes_the_rest(world):
    run = world("JOB A s\nSCRIPT POST A post $RETURN $JOB_COUNT $JOB_ABORT_COUNT $EXIT_CODES\n", {"A": [[0, 2, 0, 0]]})
    assert run.run().commands == [["post", "2", "4", "2", "0,2"]]


@pytest.mark.parametrize("who", ["B", "B.pre", "B.post"])
def test_an_abort_comes_before_a_retry_and_removes_what_is_queued(world, who):
    script = "" if who == "B" else f"SCRIPT {who[2:].upper()} B script\n"
    run = world(f"{DIAMOND}{script}RETRY B 3\nABORT-DAG-ON B 10 RETURN 4\n", {who: [10], "C": [[0] * 9]}).run()
    assert run.states() == {"A": "DONE", "B": "FAILED", "C": "STOPPED", "D": "FUTILE"}
    assert (run.core.exit_code, run.needs_rescue, summary.state(run.core)) == (4, True, "aborted")
    assert run.submitted().count("B") <= 1


def test_a_jobs_status_does_not_abort_when_a_post_script_follows(world):
    assert world(DIAMOND + "SCRIPT POST A post\nABORT-DAG-ON A 10\n", {"A": [10]}).run().core.exit_code == 0


def test_an_abort_that_returns_0_is_a_success(world):
    run = world(DIAMOND + "ABORT-DAG-ON A 0\n").run()
    assert (run.submitted(), run.core.exit_code, run.needs_rescue) == (["A"], 0, False)


@pytest.mark.parametrize(("node", "final", "code", "rescue"), [(0, 0, 0, False), (1, 0, 0, True), (0, 1, 1, True)])
def test_the_final_node_runs_last_and_decides(world, node, final, code, rescue):
    text = DIAMOND + "FINAL F s\nSCRIPT PRE F pre $DAG_STATUS $FAILED_COUNT\n"
    run = world(text, {"B": [node], "F": [final]}).run()
    assert (run.submitted()[-1], run.commands) == ("F", [["pre", str(2 * node), str(node)]])
    assert (run.core.exit_code, run.needs_rescue) == (code, rescue)


@pytest.mark.parametrize("is_held", [False, True])
def test_a_removal_stops_scripts_and_jobs_retries_nothing_and_runs_the_final_node(world, is_held):
    run = world(DIAMOND + "RETRY B 5\nSCRIPT PRE C slow\nFINAL F s\nSCRIPT PRE F pre $DAG_STATUS\n")
    run.run(until=lambda: run.scripts)
    del run.in_the_shadow[0]
    run.run(until=lambda: "B" in run.submitted())
    if is_held:
        run.tell(events.Paused(0))
    run.tell(events.Removed(0))
    assert run.run().states() == {"A": "DONE", "B": "STOPPED", "C": "STOPPED", "D": "WAITING", "F": "DONE"}
    assert (run.submitted(), run.commands[-1], run.needs_rescue) == (list("ABF"), ["pre", "4"], True)
    assert summary.state(run.core) == "removed"


def test_a_node_that_succeeded_just_before_a_removal_counts_as_done(world):
    run = world(DIAMOND)
    run.run(until=lambda: run.queued)
    run.tell(events.Removed(0))
    run.in_the_shadow.clear()
    assert run.run().states() == {"A": "DONE", "B": "WAITING", "C": "WAITING", "D": "WAITING"}


def test_a_dag_that_has_left_the_queue_gives_up_its_final_node(world):
    run = world("FINAL F s\nSCRIPT PRE F hangs\n")
    run.tell(events.Removed(0))
    assert run.scripts
    run.tell(events.Removed(0, spares_final=False))
    assert (run.run().states(), run.needs_rescue) == ({"F": "STOPPED"}, True)


def test_a_held_dag_starts_nothing_but_notes_what_ends(world):
    run = world(DIAMOND)
    run.tell(events.Paused(0))
    assert run.run().states() == {"A": "DONE", "B": "READY", "C": "READY", "D": "WAITING"}
    run.tell(events.Resumed(0))
    assert run.run().core.exit_code == 0


def test_a_held_job_blocks_until_it_is_released(world):
    run = world(DIAMOND)
    run.run(until=lambda: run.queued)
    run.tell(events.JobStuck(0, JobId(100, 0), "is held: out of memory"))
    assert summary.blocker(run.core) == "node A: job 100.0 is held: out of memory"
    run.tell(events.JobFreed(0, JobId(100, 0)))
    assert summary.blocker(run.core) == ""


def test_a_cluster_that_leaves_the_queue_unheard_of_fails_its_node(world):
    run = world(DIAMOND)
    run.run(until=lambda: run.queued)
    run.live.clear()
    run.tell(events.ClusterLeft(0, 100))
    assert run.why("A") == "job 100.0 was removed"


def test_higher_priority_goes_first_and_then_the_files_order(world):
    run = world(many(4, "PRIORITY n2 5", "PRIORITY n0 -1"), max_jobs=1).run()
    assert (run.submitted(), run.most_at_once["nodes"]) == (["n2", "n1", "n3", "n0"], 1)


def test_a_full_category_holds_up_no_other(world):
    run = world(many(12, *(f"CATEGORY n{n} big" for n in range(8)), "MAXJOBS big 2"))
    run.run(until=lambda: not run.in_the_shadow)
    assert run.submitted() == ["n0", "n1", "n8", "n9", "n10", "n11"]
    assert summary.activity(run.core, 5) == "waits for room under MAXJOBS big 2"
    assert (run.run().most_at_once["big"], run.core.exit_code) == (2, 0)


def test_a_category_that_allows_no_jobs_fails_instead_of_waiting_for_ever(world):
    assert "MAXJOBS of its category big is 0" in world(many(1, "CATEGORY n0 big", "MAXJOBS big 0")).run().why("n0")


def test_the_command_lines_limit_comes_before_the_config_files(world, tmp_path):
    (tmp_path / "config").write_text("DAGMAN_MAX_JOBS_SUBMITTED = 3\n")
    assert world(many(9, "CONFIG config")).run().most_at_once["nodes"] == 3
    assert world(many(9, "CONFIG config"), max_jobs=5).run().most_at_once["nodes"] == 5


def test_scripts_subdags_and_queued_nodes_are_bounded_by_default(world, monkeypatch):
    assert world(many(50, "SCRIPT PRE ALL_NODES pre")).run().most_at_once["scripts"] == core.MOST_SCRIPTS
    assert world(many(60).replace("JOB", "SUBDAG EXTERNAL")).run().most_at_once["nodes"] == core.MOST_SUBDAGS
    monkeypatch.setattr(core, "MOST_NODES_QUEUED", 7)
    assert world(many(20)).run().most_at_once["nodes"] == 7


def lines_run_for_each_node(folder, size):
    """Half of the nodes wait behind a category, and all of them wait for all of a first layer."""
    top, below = (" ".join(f"n{n}" for n in range(start, size, 2)) for start in (0, 1))
    categories = (f"CATEGORY n{n} big" for n in range(size // 2))
    dag = dag_of(folder, many(size, *categories, "MAXJOBS big 2", f"PARENT {top} CHILD {below}"))
    run, lines = core.DagCore(dag, 1), 0

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    due, earlier = run.handle(events.Resumed(0)), sys.gettrace()
    sys.settrace(count)
    try:
        while isinstance(wanted := due.pop(), instructions.Prepare):
            run.handle(events.Prepared(0, wanted.node, 0, {wanted.node: 1}))
            due += run.handle(events.Sent(0, wanted.node, 0)) + run.handle(events.JobEnded(0, JobId(wanted.node, 0), 0))
            summary.attributes(run)
    finally:
        sys.settrace(earlier)
    assert run.exit_code == 0
    return lines / size


def test_the_work_for_a_node_does_not_grow_with_the_dag(tmp_path):
    assert lines_run_for_each_node(tmp_path, 2000) < 1.1 * lines_run_for_each_node(tmp_path, 100)


def test_a_deferred_script_does_not_wait_for_a_clock_that_was_set_back(world):
    run = world("JOB A s\nSCRIPT DEFER 4 600 PRE A pre\n", {"A.pre": [4, 0]})
    run.run(until=lambda: run.core.deferred)
    run.tell(events.TimePassed(run.now - 1))
    assert len(run.commands) == 1
    run.tell(events.TimePassed(run.now - 30 * 86400))
    assert len(run.commands) == 2
