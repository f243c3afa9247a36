"""Jobs go from a real manager to a real HTCondor pool, and come back."""

import hashlib
import os
import re
import shlex

import pytest

from rigs.htcondor_pool import HTCondorPool
from rigs.pool import Pool
from rigs.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.needs("htcondor", "htcondor-pool")]

SUBMITTED, EXECUTING, EVICTED, TERMINATED, ABORTED, HELD, RELEASED = 0, 1, 4, 5, 9, 12, 13
OPTED_IN = "+WantOverflow = true"
# Every run there leaves a line, and lasts until the test lets it go.
COUNTED = "echo run >>/pool/work/runs; until [ -e /pool/work/go ]; do sleep 0.2; done; echo done"
MISHAP = """
import os, signal, sys

if sys.orig_argv[-1].endswith(".envoy"):
    import htcondor2

    moment, call, victim = os.environ["MISHAP"].split()
    real = getattr(htcondor2.Schedd, call)

    def with_mishap(*arguments, **options):
        result = real(*arguments, **options) if moment == "after" else None
        if victim != "envoy":
            os.kill(os.getppid(), signal.SIGKILL)
        if victim != "manager":
            os.kill(os.getpid(), signal.SIGKILL)
        return result if moment == "after" else real(*arguments, **options)

    setattr(htcondor2.Schedd, call, with_mishap)
"""


@pytest.fixture(scope="module")
def running_condor(tmp_path_factory):
    with HTCondorPool(tmp_path_factory.mktemp("htcondor"), cpus=4) as condor:
        yield condor


@pytest.fixture
def condor(running_condor):
    (running_condor.work / "runs").write_text("")
    (running_condor.work / "runs").chmod(0o666)
    (running_condor.work / "go").unlink(missing_ok=True)
    yield running_condor
    running_condor.mend()
    running_condor.attempt("condor_rm -all")
    wait_until_empty(running_condor)


@pytest.fixture
def pool(tmp_path, condor):
    with Pool(tmp_path) as pool:
        pool.manager.env |= condor.client_env
        pool.manager.start()
        assert "The link has been up" in turn_on(pool, condor)
        yield pool


def turn_on(pool, condor, *options):
    when = ("--when", "WantOverflow")
    return pool.manager.run("overflow", "set", condor.schedd, "--pool", condor.collector, *when, *options)


def runs_in(condor):
    return len((condor.work / "runs").read_text().split())


def let_go(condor):
    (condor.work / "go").touch()


def wait_until_empty(condor):
    wait_until(lambda: not condor.jobs(), lambda: condor.run("condor_q -allusers -nobatch"), interval=0.5)


def wait_for_why(user, job, words):
    wait_until(lambda: words in user.run("why", job), lambda: f"{words!r} in {user.run('why', job)}", interval=0.5)


def restart_with(pool, mishap):
    pool.manager.stop()
    (pool.folder / "sitecustomize.py").write_text(MISHAP)
    usual = dict(pool.manager.env)
    pool.manager.env |= {"PYTHONPATH": str(pool.folder), "MISHAP": mishap}
    pool.manager.start()
    pool.manager.env = usual


def test_a_job_takes_its_files_there_and_brings_its_results_home(pool, condor):
    alice = pool.researcher("alice")
    alice.write("data/deep/a, b.txt", "deep\n")
    alice.write("edited", "old\n")
    alice.write("in.txt", "from stdin\n")
    (alice.folder / "large").write_bytes(large := os.urandom(20 << 20))
    cluster = alice.submit_script(
        'hostname; cat - data/deep/*; printf "%s|" "$@" "$NOTE"; sha256sum <large >sum; echo new >>edited\n'
        'mkdir -p made/empty; cp large "made/a copy"; ln -s /etc/passwd link; echo oops >&2; exit 3',
        f"{OPTED_IN}\ninput = in.txt\ntransfer_input_files = data, edited, large\n"
        """arguments = "'$(DOLLAR)ENV(HOME)' 'it''s' ; `id`"\nenvironment = "NOTE='$(DOLLAR)(x) \\'"\n"""
        'transfer_output_remaps = "sum = sum.txt"\nrequirements = Memory > 1 && Name != "$(DOLLAR)ENV(HOME)"',
    )
    alice.wait_for_events(SUBMITTED, EXECUTING, TERMINATED)
    assert alice.read("out.0") == "htcondor.test\nfrom stdin\ndeep\n$ENV(HOME)|it's|;|`id`|$(x) \\|"
    assert (alice.read("err.0"), alice.read("edited")) == ("oops\n", "old\nnew\n")
    assert alice.read("sum.txt").split()[0] == hashlib.sha256(large).hexdigest()
    assert (alice.folder / "made/a copy").read_bytes() == large and (alice.folder / "made/empty").is_dir()
    assert not os.path.lexists(alice.folder / "link")
    log = alice.read("job.log")
    assert "return value 3" in log and "Forwarded to htcondor:htcondor.test as" in log and "link (a link)" in log
    assert re.search(r"\b2097\d{4}  -  Run Bytes Received By Job", log)
    assert "finished with exit code 3 on htcondor:htcondor.test" in alice.run("why", cluster)
    wait_until_empty(condor)
    assert '"$ENV(HOME)"' in condor.run("condor_history -limit 1 -af:r IdlepoolRequirements")
    assert "WantOverflow" in pool.manager.run("audit")


def test_endings_are_told_as_they_were(pool, condor):
    alice = pool.researcher("alice")
    alice.submit_script("kill -SEGV $$", OPTED_IN)
    alice.wait_for_events(SUBMITTED, EXECUTING, TERMINATED)
    assert "Abnormal termination (signal 11)" in alice.read("job.log")
    alice.submit_script("echo tried", f"{OPTED_IN}\ntransfer_output_files = absent")
    assert "the job left no such file" in alice.wait_for_job(JobStatus=5)["HoldReason"]
    alice.write("b.sub", f"executable = /usr/bin/absent\ntransfer_executable = false\n{OPTED_IN}\nqueue\n")
    alice.run("submit", "b.sub")
    wait_for_why(alice, 3, "could not start there: the machine has no /usr/bin/absent")


def test_only_so_many_go_at_once_and_users_take_turns(pool, condor):
    pool.manager.run("overflow", "off")
    alice, bob = pool.researcher("alice"), pool.researcher("bob")
    alice.submit_script(COUNTED, OPTED_IN, "queue 6")
    bob.submit_script(COUNTED, OPTED_IN, "queue 2")
    stays = bob.submit_script("true", "log = other.log")
    turn_on(pool, condor, "--max-jobs", "4")
    wait_until(lambda: runs_in(condor) == 4, "four jobs to start")
    there = {each["User"]: each["Waiting"] + each["Running"] for each in pool.manager.json("overflow")["Jobs"]}
    assert there == {"alice": 2, "bob": 2}
    wait_until(lambda: not any(each["Waiting"] for each in pool.manager.json("overflow")["Jobs"]), "news of the starts")
    assert "waits its turn to go to htcondor.test" in alice.run("q")
    wait_until(lambda: alice.run("why", 1).count("htcondor:") == 1, "like jobs to be told of together", interval=1)
    assert "only when WantOverflow" in bob.run("why", stays)
    let_go(condor)
    wait_until(lambda: alice.events().count(TERMINATED) + bob.events().count(TERMINATED) == 8, "all", timeout=200)
    assert runs_in(condor) == 8


def test_hold_release_and_rm_reach_it(pool, condor):
    alice = pool.researcher("alice")
    cluster = alice.submit_script(COUNTED, OPTED_IN)
    alice.wait_for_job(JobStatus=2, RemoteHost="htcondor:htcondor.test")
    assert "is running on htcondor:htcondor.test as" in alice.run("why", cluster)
    assert "is running on htcondor:htcondor.test" in alice.run("q")
    wait_until(lambda: runs_in(condor) == 1, "the job to start")
    alice.run("hold", cluster)
    wait_until_empty(condor)
    alice.run("release", cluster)
    alice.wait_for_events(SUBMITTED, EXECUTING, HELD, RELEASED, EXECUTING)
    alice.run("rm", cluster)
    wait_until(lambda: not alice.jobs(), "the job to leave")
    assert not condor.jobs() and alice.events()[-1] == ABORTED


def test_what_is_done_to_it_there_comes_back(pool, condor):
    alice = pool.researcher("alice")
    cluster = alice.submit_script(COUNTED, OPTED_IN)
    alice.wait_for_job(JobStatus=2)
    condor.run("condor_hold -all -reason 'over your allocation'")
    assert "Held at htcondor:htcondor.test: over your allocation" in alice.wait_for_job(JobStatus=5)["HoldReason"]
    assert not condor.jobs()
    alice.run("release", cluster)
    alice.wait_for_job(JobStatus=2)
    condor.run("condor_rm -all")
    assert "it was removed there" in alice.wait_for_job(JobStatus=5)["HoldReason"]


@pytest.mark.parametrize(
    "mishap",
    [
        *("before submit manager", "after submit both", "after edit manager", "before spool both"),
        *("before spool manager", "after spool manager", "after retrieve manager", "before act both"),
    ],
)
def test_a_job_runs_once_wherever_the_manager_is_killed(pool, condor, mishap):
    alice = pool.researcher("alice")
    let_go(condor)
    restart_with(pool, mishap)
    alice.submit_script(COUNTED, OPTED_IN)
    assert pool.manager.process.wait(90) == -9
    pool.manager.start()
    alice.wait_for_events(SUBMITTED, EXECUTING, TERMINATED)
    wait_until_empty(condor)
    assert (runs_in(condor), alice.read("out.0")) == (1, "done\n")


def test_an_answer_that_is_lost_with_the_bindings_leads_to_no_second_run(pool, condor):
    alice = pool.researcher("alice")
    restart_with(pool, "after spool envoy")
    alice.submit_script(COUNTED, OPTED_IN)
    alice.wait_for_job(JobStatus=2)
    assert "broke off" in pool.manager.run("overflow")
    let_go(condor)
    alice.wait_for_events(SUBMITTED, EXECUTING, TERMINATED)
    assert runs_in(condor) == 1


def test_while_it_is_out_of_reach_its_jobs_stay_there_and_the_rest_stay_here(pool, condor):
    alice = pool.researcher("alice")
    there = alice.submit_script(COUNTED, OPTED_IN)
    alice.wait_for_job(JobStatus=2)
    condor.cut()
    wait_for_why(alice, there, "cannot be reached; the job stays there")
    assert "so that it does not run twice" in alice.run("q")
    here = alice.submit_script("hostname", f"{OPTED_IN}\nlog = here.log\noutput = here.out")
    wait_for_why(alice, here, "it would go to htcondor.test, which cannot be reached")
    assert "The link has been down" in pool.manager.run("overflow")
    let_go(condor)
    pool.manager.kill()
    pool.manager.start()
    pool.workstation("desk")
    alice.run("wait", here)
    assert "on desk" in alice.run("why", here) and alice.events() == [SUBMITTED, EXECUTING]
    condor.mend()
    alice.wait_for_events(SUBMITTED, EXECUTING, TERMINATED)
    assert (runs_in(condor), alice.read("out.0")) == (1, "done\n")


def test_a_result_outlasts_a_power_cut_there(pool, condor):
    alice = pool.researcher("alice")
    alice.submit_script(COUNTED, OPTED_IN)
    alice.wait_for_job(JobStatus=2)
    condor.cut()
    let_go(condor)
    wait_until(lambda: condor.jobs("JobStatus == 4"), "the job to end", interval=0.5)
    condor.crash()
    condor.start()
    alice.wait_for_events(SUBMITTED, EXECUTING, TERMINATED)
    assert (runs_in(condor), alice.read("out.0")) == (1, "done\n")


def test_the_administrator_can_give_up_on_it(pool, condor):
    alice = pool.researcher("alice")
    alice.submit_script(COUNTED, OPTED_IN)
    alice.wait_for_job(JobStatus=2)
    condor.cut()
    assert "still has 1 job" in pool.manager.refused("overflow", "set", "other", "--pool", condor.collector)
    pool.manager.run("overflow", "off", "--abandon")
    alice.wait_for_events(SUBMITTED, EXECUTING, EVICTED)
    assert condor.jobs()
    condor.mend()
    wait_until_empty(condor)
    wait_until(lambda: pool.manager.run("overflow") == "Overflow is off.\n", "the link to close", interval=0.5)


def test_a_restored_manager_takes_up_its_copies_and_removes_later_ones(pool, condor):
    alice = pool.researcher("alice")
    alice.submit_script(COUNTED, OPTED_IN)
    alice.wait_for_job(JobStatus=2)
    pool.manager.run("backup", "pool.zip")
    later = alice.submit_script(COUNTED, f"{OPTED_IN}\nlog = later.log\noutput = later.out")
    wait_until(lambda: runs_in(condor) == 2, "both to start")
    pool.manager.kill()
    pool.manager.run("restore", "pool.zip", "--replace")
    pool.manager.start()
    wait_until(lambda: len(condor.jobs()) == 1, "the later copy to be removed", interval=0.5)
    let_go(condor)
    alice.wait_for_events(SUBMITTED, EXECUTING, TERMINATED)
    assert (runs_in(condor), alice.read("out.0")) == (2, "done\n")
    assert "lost when the pool was restored" in alice.run("history", later)


def test_an_edit_reaches_one_that_waits_there(pool, condor):
    alice = pool.researcher("alice")
    let_go(condor)
    cluster = alice.submit_script(COUNTED, f"{OPTED_IN}\nrequest_cpus = 64")
    wait_for_why(alice, cluster, "waits for a machine there")
    alice.run("qedit", cluster, "RequestCpus", 1)
    alice.run("wait", cluster)
    assert runs_in(condor) == 1 and "it was edited" in alice.read("job.log")


@pytest.mark.needs("landlock")
def test_a_schedd_cannot_choose_where_the_manager_writes(pool, condor):
    alice = pool.researcher("alice")
    cluster = alice.submit_script(COUNTED, OPTED_IN)
    alice.wait_for_job(JobStatus=2)
    (elsewhere := pool.folder / "elsewhere").mkdir()
    condor.run(f"""condor_qedit -constraint true SUBMIT_Iwd {shlex.quote(f'"{elsewhere}"')}""")
    let_go(condor)
    wait_for_why(alice, cluster, "could not be fetched yet")
    assert not list(elsewhere.iterdir())


def test_a_wrong_name_or_no_token_is_told_at_once(pool, condor, tmp_path):
    assert "knows no schedd named other" in pool.manager.run("overflow", "set", "other", "--pool", condor.collector)
    pool.manager.stop()
    pool.manager.env["_CONDOR_SEC_TOKEN_DIRECTORY"] = str(tmp_path / "none")
    pool.manager.start()
    assert "does not let this manager in" in turn_on(pool, condor)
    (tmp_path / "none").mkdir(mode=0o700)
    (tmp_path / "none" / "token").touch(mode=0o600)
    (tmp_path / "none" / "token").write_text(condor.run("condor_token_fetch -authz READ") + "\n")
    pool.manager.stop()
    pool.manager.start()
    assert "has no token with which to submit there" in turn_on(pool, condor)
