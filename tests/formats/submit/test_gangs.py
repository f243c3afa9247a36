import pytest

from idlepool.formats.submit.gangs import as_written

PARALLEL = "universe = parallel\n"


def test_each_node_is_a_job_that_asks_for_the_network(folder):
    folder.add({"in.0": "", "in.1": "", "in.2": ""})
    text = "machine_count = 3\narguments = $(Node) $(Process)\ninput = in.$(Node)\noutput = out.$INT(Node,%02d)\nqueue"
    jobs = folder.jobs(PARALLEL + text)
    assert [(job["ProcId"], job["Node"], job["Arguments"], job["In"], job["Out"]) for job in jobs] == [
        (node, node, f"{node} 0", f"in.{node}", f"out.0{node}") for node in range(3)
    ]
    assert {(job["JobUniverse"], job["GangSize"], job["WantJobNetworking"]) for job in jobs} == {(11, 3, True)}
    assert folder.warnings == folder.unsupported == []


def test_a_missing_input_of_any_node_is_found_at_submit(folder):
    folder.add({"in.0": ""})
    assert "in.1" in folder.mistake(PARALLEL + "machine_count = 2\ninput = in.$(Node)\nqueue").cause


def test_several_queue_statements_make_one_gang(folder):
    text = "arguments = $(Node) $(Process)\nmachine_count = 1\nrequest_cpus = 4\nqueue\n"
    (gang,) = folder.clusters(PARALLEL + text + "machine_count = 2\nrequest_cpus = 1\nqueue 2")
    assert [(job["Arguments"], job["RequestCpus"], job["GangSize"]) for job in gang.jobs()] == [
        ("0 0", 4, 5), ("1 1", 1, 5), ("2 1", 1, 5), ("3 2", 1, 5), ("4 2", 1, 5),
    ]  # fmt: skip
    written = [(job["ProcId"], job["MinHosts"], job["MaxHosts"], "Node" in job) for job in as_written(gang).jobs()]
    assert written == [(0, 1, 1, False), (1, 2, 2, False), (2, 2, 2, False)]


@pytest.mark.parametrize("name", ["out", "out.$(Process)"])
def test_nodes_that_share_an_output_file_are_warned_of(folder, name):
    folder.jobs(f"{PARALLEL}machine_count = 4\noutput = {name}\nqueue")
    (warning,) = folder.warnings
    assert "4 nodes write their output to" in warning
    assert "Put $(Node) in the name" in warning


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("checkpoint_exit_code = 85", "checkpoint_exit_code"),
        ("checkpoint_signal = SIGUSR1", "checkpoint_signal"),
        ("checkpoint_interval = 60", "checkpoint_interval"),
        ("transfer_checkpoint_files = state", "transfer_checkpoint_files"),
        ("when_to_transfer_output = ON_EXIT_OR_EVICT", "ON_EXIT_OR_EVICT"),
        ("want_job_networking = false", "want_job_networking"),
        ("+ParallelShutdownPolicy = WAIT_FOR_ALL", "ParallelShutdownPolicy"),
    ],
)
def test_what_cannot_go_with_a_parallel_job_is_refused_by_name(folder, line, named):
    folder.jobs(f"{PARALLEL}machine_count = 2\n{line}\nqueue")
    (refusal,) = folder.unsupported
    assert (named in refusal.cause, refusal.line) == (True, 4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("queue", "needs a machine_count"),
        ("machine_count = 0\nqueue", "at least one node"),
        ("machine_count = many\nqueue", "machine_count"),
        ("machine_count = 1000000000\nqueue", "at most 1,024"),
        ("machine_count = 2\nqueue\nuniverse = vanilla\nqueue", "cannot share its cluster"),
        ("machine_count = 2\nqueue universe in (vanilla, parallel)", "cannot share its cluster"),
    ],
)
def test_a_gang_that_cannot_be_made_is_a_mistake(folder, text, cause):
    assert cause in folder.mistake(PARALLEL + text).cause


def test_in_another_universe_there_is_one_job_and_no_node(folder):
    job = folder.job("machine_count = 4\narguments = a$(Node)b")
    assert (job["Arguments"], "GangSize" in job) == ("ab", False)
    assert "universe = parallel" in folder.warnings[0]
