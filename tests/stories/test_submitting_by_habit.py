"""A researcher submits as they did with condor_submit."""

import subprocess

from rigs.pool import ALWAYS, IDLEPOOL


def test_a_piped_file_with_overrides_is_retried_until_it_gives_up(pool):
    pool.workstation("desk")
    researcher = pool.researcher()
    researcher.write("job.sh", '#!/bin/sh\necho "$@"\nexit 3\n')
    text = "executable = job.sh\narguments = $(word) $(x) $$(Name)\nword = file\noutput = out.$(x)\nimage_size = 1\n"
    words = ["-terse", "word=typed", "-a", "max_retries = 1", "-batch-name", "two words", "-queue", "x", "in", "a", "b"]
    done = subprocess.run(
        [IDLEPOOL, "submit", *words],
        input=text,
        cwd=researcher.folder,
        env=researcher.env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert done.returncode == 0, done.stdout
    ids, warning = done.stdout.splitlines()
    assert (ids, "standard input:5: `image_size` has no effect" in warning) == ("1.0 - 1.1", True)
    researcher.attempt("wait", "1")
    [name] = pool.manager.machines()
    assert researcher.read("out.b") == f"typed b {name}\n"
    ended = [(job["JobBatchName"], job["NumJobStarts"], job["ExitCode"]) for job in researcher.json("history")]
    assert ended == [("two words", 2, 3)] * 2


def test_a_name_like_a_slip_is_taken_once_a_machine_advertises_it(pool):
    researcher = pool.researcher()
    command = ["submit", "shell=true", "requirements=Disks > 1", "hold=true", "-queue", "1"]
    assert "machines have no attribute `Disks`. Did you mean `Disk`?" in researcher.refused(*command)
    pool.workstation("desk", f"{ALWAYS}\nDisks = 2\nSTARTD_ATTRS = Disks\n")
    assert researcher.run(*command) == "1 job(s) submitted to cluster 1.\n"


def test_a_dry_run_never_writes_over_a_second_submit_file(pool):
    researcher = pool.researcher()
    for name in ("a.sub", "b.sub"):
        researcher.write(name, "shell = true\nqueue\n")
    assert "would write" in researcher.refused("submit", "-dry-run", "a.sub", "b.sub")
    assert researcher.read("a.sub") == "shell = true\nqueue\n"
    assert "RequestMemory = 128\n" in researcher.run("submit", "-dry-run", "-", "b.sub")
