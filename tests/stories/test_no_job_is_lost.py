"""Crashes of each real process in the middle of a job."""

import signal

from rigs.pool import Marker
from rigs.waiting import wait_until

UNTIL_TOLD = "while [ ! -e .go ]; do sleep 0.05; done; echo done; echo result > result.txt"
SUBMITTED, EXECUTING, EVICTED, TERMINATED = 0, 1, 4, 5


def running_job(pool):
    workstation, researcher, marker = pool.workstation("desk"), pool.researcher(), Marker()
    researcher.submit_script(UNTIL_TOLD, f"arguments = {marker}")
    researcher.wait_for_events(SUBMITTED, EXECUTING)
    return workstation, researcher, marker


def assert_result_arrives(researcher, *story):
    researcher.run("wait", "1", "--timeout", "60")
    assert (researcher.read("out.0"), researcher.read("result.txt")) == ("done\n", "result\n")
    assert researcher.events() == [SUBMITTED, *story, TERMINATED]


def has_saved_result(workstation):
    """The file is there a moment before its content is."""
    results = (folder / "result.json" for folder in workstation.scratch_folders())
    return any(result.exists() and result.read_bytes().endswith(b"}") for result in results)


def test_a_killed_manager_interrupts_no_running_job(pool):
    workstation, researcher, _ = running_job(pool)
    pool.manager.kill()
    wait_until(lambda: "Cannot reach the manager" in workstation.problem("manager"), "the agent to say what is wrong")
    pool.manager.start()
    workstation.wait_for(connected=True)
    workstation.tell_job(".go")
    assert_result_arrives(researcher, EXECUTING)
    assert [code for code in researcher.all_events() if code in (22, 23, 24)] == []


def test_a_queued_job_and_its_inputs_survive_a_killed_manager(pool):
    researcher = pool.researcher()
    researcher.write("data", "result\n")
    researcher.submit_script("echo done; cp data result.txt", "transfer_input_files = data")
    pool.manager.kill()
    researcher.write("data", "changed after submit\n")
    pool.manager.start()
    pool.workstation("desk")
    assert_result_arrives(researcher, EXECUTING)


def test_a_result_outlasts_both_manager_and_agent(pool):
    workstation, researcher, _ = running_job(pool)
    pool.manager.kill()
    workstation.tell_job(".go")
    wait_until(lambda: has_saved_result(workstation), "the job to finish")
    workstation.kill()
    workstation.start(connected=False)
    pool.manager.start()
    assert_result_arrives(researcher, EXECUTING)
    wait_until(lambda: not workstation.scratch_folders(), "scratch to be wiped once the result is acknowledged")


def test_a_saved_result_that_was_spoilt_is_not_delivered(pool):
    workstation, researcher, _ = running_job(pool)
    pool.manager.kill()
    workstation.tell_job(".go")
    wait_until(lambda: has_saved_result(workstation), "the job to finish")
    workstation.kill()
    (workstation.scratch_folders()[0] / "work" / "result.txt").write_text("")
    pool.manager.start()
    workstation.start()
    researcher.wait_for_events(SUBMITTED, EXECUTING, EVICTED, EXECUTING)
    wait_until(lambda: len(workstation.scratch_folders()) == 1, "the spoilt result to be wiped")
    workstation.tell_job(".go")
    assert_result_arrives(researcher, EXECUTING, EVICTED, EXECUTING)


def test_a_killed_agent_takes_its_job_along_and_runs_it_again(pool):
    workstation, researcher, marker = running_job(pool)
    (first_scratch,) = workstation.scratch_folders()
    workstation.kill()
    wait_until(lambda: not marker.processes(), "the job to die with its agent")
    workstation.start()
    researcher.wait_for_events(SUBMITTED, EXECUTING, EVICTED, EXECUTING)
    assert not first_scratch.exists()
    workstation.tell_job(".go")
    assert_result_arrives(researcher, EXECUTING, EVICTED, EXECUTING)


def test_the_job_of_an_agent_that_never_returns_moves_when_its_lease_ends(pool):
    pool.manager.stop()
    pool.manager.start("--lease", "8s")
    workstation, researcher, _ = running_job(pool)
    other = pool.workstation("other")
    workstation.kill()
    researcher.wait_for_events(SUBMITTED, EXECUTING, EVICTED, EXECUTING)
    assert "lease" in researcher.read("job.log")
    assert [code for code in researcher.all_events() if code in (22, 23, 24)] == [22, 24]
    other.tell_job(".go")
    assert_result_arrives(researcher, EXECUTING, EVICTED, EXECUTING)


def test_an_agent_that_is_cut_off_kills_its_job_before_the_lease_ends(pool):
    pool.manager.stop()
    pool.manager.start("--lease", "8s")
    workstation, researcher, marker = running_job(pool)
    pool.manager.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: not marker.processes() and not workstation.scratch_folders(), "the agent to give the job up")
    pool.manager.process.send_signal(signal.SIGCONT)
    researcher.wait_for_events(SUBMITTED, EXECUTING, EVICTED, EXECUTING)
    workstation.tell_job(".go")
    assert_result_arrives(researcher, EXECUTING, EVICTED, EXECUTING)


def test_an_agent_that_is_stopped_hands_its_job_on_at_once(pool):
    workstation, researcher, marker = running_job(pool)
    workstation.stop()
    assert workstation.process.returncode == 0
    assert not marker.processes() and not workstation.scratch_folders()
    assert "shut down" in researcher.wait_for_job(JobStatus=1)["VacateReason"]


def test_results_wait_for_a_shadow_that_was_killed(pool):
    workstation, researcher, _ = running_job(pool)
    researcher.shadow().kill()
    workstation.tell_job(".go")
    researcher.wait_for_job(JobStatus=4)
    assert not (researcher.folder / "result.txt").exists()
    assert_result_arrives(researcher, EXECUTING)
    wait_until(lambda: not researcher.shadow(), "the shadow to go once nothing is awaited")


def test_a_researcher_is_told_when_a_workstation_or_the_manager_is_out_of_touch(pool):
    desk, researcher = pool.workstation("desk"), pool.researcher()
    researcher.submit_script("exec sleep 600")
    researcher.wait_for_events(0, 1)
    desk.kill()
    wait_until(lambda: "was last seen on desk" in researcher.run("q"), "q to say so")
    pool.manager.kill()
    assert "Still waiting" in researcher.refused("wait", "1", "--timeout", "1")


def test_a_job_that_the_owner_kills_by_hand_runs_again(pool):
    pool.workstation("desk")
    researcher, marker = pool.researcher(), Marker()
    researcher.submit_script("while :; do sleep 1; done", f"arguments = {marker}")
    researcher.wait_for_events(0, 1)
    wait_until(marker.processes, "the job to show")[0].kill()
    researcher.wait_for_events(0, 1, 4, 1)
