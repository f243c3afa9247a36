"""Jobs that were written elsewhere, and machines that shut down under them."""

import os

import pytest

from rigs.pool import Marker
from rigs.waiting import wait_until


@pytest.mark.skipif(not os.path.exists("/usr/bin/python3"), reason="needs a Python among the system's programs")
@pytest.mark.slow
def test_scripts_written_on_windows_run_here_if_they_can_and_say_why_if_not(pool):
    pool.workstation("desk")
    researcher = pool.researcher()
    researcher.write("plain.py", "print('plain')\r\n")
    researcher.write("marked.py", "#!/usr/bin/env python\r\nprint('marked')\r\n")
    researcher.write("job.bat", "echo\r\n")
    researcher.write("job.sub", "executable = $(item)\noutput = $(item).out\nqueue in plain.py, marked.py, job.bat\n")
    researcher.run("submit", "job.sub")
    researcher.run("wait", "1.0", "1.1")
    assert (researcher.read("plain.py.out"), researcher.read("marked.py.out")) == ("plain\n", "marked\n")
    assert 'has OpSys LINUX, and the job needs OpSys == "WINDOWS"' in researcher.jobs()[0]["IdleReason"]


def test_a_job_that_a_shutdown_reaches_before_the_agent_is_evicted(pool):
    desk, researcher, marker = pool.workstation("desk"), pool.researcher(), Marker()
    researcher.submit_script("until [ -e go ]; do sleep 0.02; done; kill -HUP $$", f"arguments = {marker}")
    researcher.wait_for_events(0, 1)
    wait_until(marker.processes, "the job to run")
    desk.tell_job()
    wait_until(lambda: not marker.processes(), "the job to die")
    desk.stop()
    researcher.wait_for_events(0, 1, 4)
    (job,) = researcher.jobs()
    assert job["JobStatus"] == 1 and "NumOutsideKills" not in job
    assert desk.scratch_folders() == []
