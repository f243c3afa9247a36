"""HTCondor's commands against a real pool. The first test runs them in this process, which spares their start-up."""

import json
import shlex

import pytest
from click.testing import CliRunner

from idlepool.cli.condor.__main__ import main
from idlepool.cli.snakemake import snakemake
from rigs.clients import give_shims, shell
from rigs.pool import ALWAYS
from rigs.waiting import wait_until

HELD = "executable = /bin/sleep\narguments = 600\nlog = held.log\nhold = true\nqueue 2\n"
JOB_SCRIPT = '#!/bin/sh\n# properties = {"rule": "fit"}\n/lab/env/bin/python -m snakemake\n'


@pytest.fixture
def researcher(pool, monkeypatch):
    researcher = pool.researcher("ada")
    monkeypatch.setenv("IDLEPOOL_HOME", researcher.env["IDLEPOOL_HOME"])
    monkeypatch.chdir(researcher.folder)
    return researcher


def test_scripts_submit_look_and_remove(pool, researcher, capsys):
    def run(line, code=0):
        name, *words = shlex.split(line)
        assert main(name, words) == code, capsys.readouterr()
        said = capsys.readouterr()
        return said.err if code else said.out

    def rows(line):
        return [row.split() for row in run(line).splitlines() if row]

    assert "Total for ada: 0 jobs" in run("condor_q")
    researcher.write("held.sub", HELD)
    assert run("condor_submit held.sub") == "Submitting job(s)..\n2 job(s) submitted to cluster 1.\n"
    assert run("condor_submit --terse -a hold=false -a log=idle.log -batch-name sweep held.sub") == "2.0 - 2.1\n"

    _, heading, held, idle, *totals = rows("condor_q")
    assert heading == ["OWNER", "BATCH_NAME", "SUBMITTED", "DONE", "RUN", "IDLE", "HOLD", "TOTAL", "JOB_IDS"]
    assert (held[:3], held[5:]) == (["ada", "ID:", "1"], ["_", "_", "_", "2", "2", "1.0-1"]) and idle[1] == "sweep"
    assert [" ".join(row[2:5]) for row in totals] == ["query: 4 jobs;", "ada: 4 jobs;", "all users: 4"]
    assert "\n ID " in run("condor_q -nob")
    assert [(row[0], row[5]) for row in rows("condor_q -nobatch 1.1 2.0")[2:4]] == [("1.1", "H"), ("2.0", "I")]
    assert run("condor_q 2.0 1.0 99.0 -af:jr JobStatus") == "1.0 5\n2.0 1\n"
    assert run("condor_q 99 -af JobStatus") == run("condor_q 99 -json") == run("condor_status") == ""
    assert run("condor_q -const 'ProcId == 1' -f '%d.' ClusterId -f '%d\\n' ProcId") == "1.1\n2.1\n"
    assert json.loads(run("condor_q 1.0 -json -attributes owner")) == [{"Owner": "ada"}]
    assert run("condor_q 1.0 -af Args") == run("condor_q 1.0 -format '%s\\n' Args") == "600\n"
    assert run("condor_q 99 -af:jh Owner") == "ID Owner\n"
    assert json.loads(run("condor_history -limit -1 -json")) == []
    assert "no workstation is connected" in run("condor_q -better-analyze 2")
    assert rows("condor_userprio")[-1][:3] == ["Number", "of", "users:"]

    researcher.write("idle.log", "".join(f"005 (002.00{proc}.000) Of an earlier pool\n...\n" for proc in (0, 1)))
    run("condor_wait -wait 1 idle.log", 1)

    for narrowed in ("-constraint ClusterId==2", "2", "ada -constraint JobStatus==1", "-all -constraint ClusterId>1"):
        assert run(f"condor_hold {narrowed} -constraint ProcId==1").startswith("All jobs matching constraint (")
        assert run("condor_q -hold 2 -af ProcId") == "1\n"
        run("condor_release -constraint ProcId==1 -constraint ClusterId==2")
        assert run("condor_q -af JobStatus") == "5\n5\n1\n1\n"

    assert run("condor_hold 1.0 2.0 99.0") == "Job 1.0 held\nJob 2.0 held\n"
    assert run("condor_hold 2.0", 1) == "Job 2.0 already held\n"
    assert run("condor_release 2") == "All jobs in cluster 2 have been released\n"
    assert run("condor_release 2.0", 1) == "Job 2.0 not held to be released\n"
    assert run("condor_rm -forcex 1.0", 1) == "Job 1.0 not in `X' state to be forcibly removed\n"
    assert run("condor_rm 99", 1) == "Couldn't find/remove all jobs in cluster 99\n"
    assert run("condor_rm 1.0 1.1") == "Job 1.0 marked for removal\nJob 1.1 marked for removal\n"
    assert run("condor_wait held.log") == "All jobs done.\n"
    wait_until(lambda: len(rows("condor_history")) == 3, "the jobs to leave the queue")
    assert run("condor_rm -forcex 1.0") == "Job 1.0 removed locally (remote state unknown)\n"
    assert run("condor_rm -all") == "All jobs have been marked for removal\n"

    researcher.write("a.dag", "JOB A held.sub NOOP\n")
    assert "\n1 job(s) submitted to cluster 3.\n" in run("condor_submit_dag -f a.dag")
    assert run("condor_wait a.dag.dagman.log") == "All jobs done.\n"
    assert "(return value 0)" in researcher.read("a.dag.dagman.log")

    def for_snakemake(*words):
        return CliRunner().invoke(snakemake, words, catch_exceptions=False)

    researcher.write("job.sh", JOB_SCRIPT)
    assert for_snakemake("submit", "readable_folders=/data", "job.sh").stdout == "4.0\n"
    assert run("condor_q 4 -af WantReadableFolders") == '{"/data", "/lab/env"}\n'
    assert for_snakemake("status", "4.0").stdout == "running\n"
    run("condor_rm -reason enough 4.0")
    wait_until(lambda: for_snakemake("status", "4.0").stdout == "failed\n", "the job to leave the queue")
    assert "was removed: enough" in for_snakemake("status", "4.0").stderr
    pool.manager.stop()
    assert for_snakemake("status", "4.0").stdout == "running\n"


@pytest.mark.slow
@pytest.mark.needs("gcc")
def test_machines_users_and_suspended_jobs_are_shown(pool, researcher):
    def rows(script):
        done = shell(researcher, script)
        assert done.returncode == 0, done.stderr
        return [row.split() for row in done.stdout.splitlines() if row]

    give_shims(researcher)
    desk = pool.workstation("desk", f"{ALWAYS}MaxJobCpus = 2\n")
    researcher.submit_script("sleep 600", queue='queue\n+SubmittingClient = "Parsl"\nqueue')
    wait_until(lambda: researcher.events().count(1) == 2, "both jobs to start")
    desk.set_policy(f"{ALWAYS}MaxJobCpus = 2\nSUSPEND = True\nCONTINUE = False\n")
    wait_until(lambda: [job["JobStatus"] for job in researcher.jobs()] == [7, 7], "both jobs to be suspended")
    assert rows("condor_q -af:jr JobStatus") == [["1.0", "7"], ["1.1", "2"]]

    heading, row, states, _, total = rows("condor_status")
    assert len(heading) == len(row) and (row[0], row[3]) == ("desk", "Claimed")
    assert dict(zip(states, total[1:], strict=True)).items() >= {"Total": "1", "Claimed": "1", "Owner": "0"}.items()
    assert rows("condor_status -total")[-1] == total and rows("condor_status -avail") == []
    assert rows("condor_status -claimed desk")[1][4] == "ada"
    assert [len(row) for row in rows("condor_status -server")[:2]] == [8, 8]

    as_admin = f"IDLEPOOL_HOME={pool.manager.env['IDLEPOOL_HOME']}"
    assert rows(f"{as_admin} condor_userprio -setfactor ada 20")[0][-1] == "20.000000"
    assert rows("condor_userprio -af Name PriorityFactor") == [["ada", "20.0"]]
    assert "administrator" in shell(researcher, "condor_userprio -resetusage ada").stderr

    researcher.write("hello.c", '#include <stdio.h>\nint main(void) { puts("hello"); }\n')
    assert rows("condor_compile gcc hello.c -o hello && ./hello") == [["hello"]]
