"""A real pool and sandbox. The environments are built by shell scripts, so no package tool is needed."""

import os
import time

import pytest
from msgspec.structs import replace

from idlepool.formats.systems import LINUX, this_processor
from idlepool.protocol.software import Environment
from idlepool.submitter import inputs, submitting
from rigs.pool import ALWAYS, Marker
from rigs.waiting import wait_until

# Each build has a serial number, which its "interpreter" prints.
INSTALL = """\
mkdir "$1/bin" "$1/lib"
echo data > "$1/lib/needed"
printf '#!/bin/sh\\ncat %s/lib/needed >/dev/null && echo %s && exec sh "$@"\\n' "$1" "$(date +%s%N)" > "$1/bin/python3"
chmod +x "$1/bin/python3"
"""
WAIT_FOR_GO = "while [ ! -e go ]; do sleep 0.05; done\n"
ACTIVATE = ("/bin/sh", "-c", 'export PATH="$AT/bin:$PATH" FLAVOUR=plain CONDA_PREFIX="$AT"; exec env')
FREEZES = ALWAYS.replace("SUSPEND = False", "SUSPEND = True")


@pytest.fixture
def submit(monkeypatch):
    usual = inputs.InputFinder.inputs_of

    def submit(researcher, script="", *, first="", word="unmarked", commands="", count=1):
        def with_software(finder, job):
            found = usual(finder, job)
            step = ("/bin/sh", "{parts}/install.sh", "{prefix}", str(word))
            software = Environment(LINUX, this_processor(), found.files, 8192, (step,), ACTIVATE, (("AT", "{prefix}"),))
            return replace(found, files=(), software=(software,))

        monkeypatch.setattr(inputs.InputFinder, "inputs_of", with_software)
        monkeypatch.chdir(researcher.folder)
        researcher.write("install.sh", first + INSTALL)
        researcher.write("job.py", f"#!/usr/bin/python3\n{script}\n")
        files = "executable = job.py\ntransfer_input_files = install.sh\noutput = out.$(Cluster).$(Process)"
        path = researcher.write(
            "job.sub", f"{files}\nlog = job.log\nrequirements = Interpreters =!= 0\n{commands}\nqueue {count}\n"
        )
        return submitting.submit(researcher.home, path, print)[0].id

    return submit


def output(researcher, cluster, proc=0):
    researcher.run("wait", f"{cluster}.{proc}")
    path = researcher.folder / f"out.{cluster}.{proc}"
    return wait_until(lambda: path.exists() and path.read_text().split(), "the job's output")


def kept(desk):
    return sorted(desk.scratch_root.glob("software/*"))


def activities(desk):
    return [job.activity for job in desk.status().jobs]


def let_build_finish(desk):
    wait_until(lambda: list(desk.scratch_root.glob("software/*.build/work")), "a build")[0].joinpath("go").touch()


@pytest.mark.slow
def test_it_is_built_once_for_each_user_outlasts_the_agent_and_is_built_again_when_damaged(pool, submit):
    desk, alice, bob = pool.workstation("desk"), pool.researcher("alice"), pool.researcher("bob")
    script = 'echo $FLAVOUR $OWN ${PYTHONHOME-none}; command -v python3; touch "$CONDA_PREFIX/x" || echo read-only'
    getenv = 'environment = "OWN=own PATH=/usr/bin PYTHONHOME=/elsewhere CONDA_PREFIX=/elsewhere"'
    cluster = submit(alice, script, commands=getenv, count=3)
    serial, *said = output(alice, cluster)
    assert said == ["plain", "own", "none", "/software/bin/python3", "read-only"]
    assert output(alice, cluster, 1)[0] == output(alice, cluster, 2)[0] == serial
    [alices] = kept(desk)
    assert output(bob, submit(bob)) != [serial]

    desk.stop()
    desk.start()
    assert output(alice, submit(alice)) == [serial]

    (alices / "files/bin/python3").unlink()
    [second] = output(alice, submit(alice))
    for file in desk.scratch_root.glob("software/*/files/lib/needed"):
        file.unlink()
    [third] = output(alice, submit(alice))
    assert len({serial, second, third}) == 3 and 12 not in alice.events()

    desk.run("leave")
    wait_until(lambda: not kept(desk), "the software to go")


def test_it_goes_when_the_machine_leaves_with_no_agent_running(pool, submit):
    desk, alice = pool.workstation("desk"), pool.researcher()
    output(alice, submit(alice))
    desk.stop()
    assert kept(desk)
    desk.run("leave")
    assert not kept(desk)


@pytest.mark.slow
def test_a_build_yields_like_a_job_and_leaves_nothing_half_made(pool, submit):
    desk, alice, marker = pool.workstation("desk"), pool.researcher(), Marker()
    submit(alice, first=f'touch "$1/half"\n{WAIT_FOR_GO}', word=marker)
    wait_until(marker.processes, "the build")
    assert activities(desk) == ["installing its software"] and "installing its software" in desk.run("here")
    assert "Job 1.0 is on desk, which is installing its software" in alice.run("q")
    assert "must first fetch and build its software" in alice.run("why", "1.0")
    assert os.sched_getscheduler(marker.processes()[0].pid) == os.SCHED_IDLE

    desk.set_policy(FREEZES)
    wait_until(marker.are_all_frozen, "the build to freeze")
    desk.set_policy(ALWAYS + "CONTINUE = True\n")
    wait_until(lambda: not marker.are_all_frozen(), "the build to thaw")

    half_made = kept(desk)
    desk.kill()
    wait_until(lambda: not marker.processes(), "the build to die with the agent")
    desk.start()
    wait_until(lambda: marker.processes() and not set(half_made) & set(kept(desk)), "a fresh build")

    desk.run("pause")
    wait_until(lambda: not marker.processes() and not kept(desk), "the build to go")
    [ad] = alice.jobs()
    assert ad["JobStatus"] == 1 and not ad.get("NumJobStarts") and not ad.get("TotalSuspensions")


def test_a_waiting_job_takes_over_the_build_and_is_not_charged_for_it(pool, submit):
    desk, alice, marker = pool.workstation("desk"), pool.researcher(), Marker()
    first = submit(alice, first=WAIT_FOR_GO, word=marker)
    wait_until(marker.processes, "the build")
    second, before = submit(alice, first=WAIT_FOR_GO, word=marker), kept(desk)
    wait_until(lambda: activities(desk) == ["installing its software"] * 2, "both jobs")
    assert kept(desk) == before

    alice.run("rm", first)
    wait_until(lambda: marker.processes() and not set(before) & set(kept(desk)), "the other job's build")
    built_at = int(time.time())
    let_build_finish(desk)
    assert output(alice, second)
    [ad] = alice.json("history", second)
    assert ad["NumJobStarts"] == 1 and ad["JobStartDate"] >= built_at


def test_a_failing_step_holds_the_job_with_its_last_words(pool, submit):
    desk, alice = pool.workstation("desk"), pool.researcher()
    submit(alice, first='touch "$1/half"; seq 100000; echo "no such \033[2Jpackage" >&2; exit 3\n')
    reason = alice.wait_for_job(JobStatus=5)["HoldReason"]
    assert "step 1 of 1 ended with" in reason and "100000 | no such \\x1b[2Jpackage" in reason and len(reason) < 400
    wait_until(lambda: not kept(desk), "the build to go")
