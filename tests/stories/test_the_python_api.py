"""A researcher's program submits, asks, waits and follows."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import idlepool
from idlepool import JobId, JobStatus, events
from rigs.pool import ALWAYS
from rigs.python_programs import output_of, start_file

EXAMPLE = Path(__file__).parents[2] / "examples" / "python-api"


def test_the_example_runs(pool):
    pool.workstation("desk")
    researcher = pool.researcher()
    shutil.copytree(EXAMPLE, researcher.folder, dirs_exist_ok=True)
    *started, first, second = output_of(start_file(researcher, "sweep.py")).splitlines()
    assert sorted(started) == ["1.0 started on desk", "1.1 started on desk"]
    assert (first, second) == ("pendulum: 2.01 s", "child's swing: 3.17 s")


@pytest.mark.slow
def test_jobs_are_queried_held_released_and_cancelled(pool, monkeypatch):
    researcher = pool.researcher()
    monkeypatch.chdir(researcher.folder)
    with idlepool.Pool(researcher.home.state) as api:
        with pytest.raises(idlepool.SubmitError, match=r"^`request_memry` is not a command.*`request_memory`"):
            api.submit({"shell": "true", "request_memry": "1GB"})
        with pytest.raises(idlepool.SubmitError, match="pass neither count nor items"):
            api.submit("shell = true\nqueue\n", count=2)
        with pytest.warns(idlepool.SubmitWarning, match="colour"):
            three = api.submit("shell = true\ncolour = red\n", count=3)
        with ThreadPoolExecutor(4) as threads:
            others = list(threads.map(api.submit, [researcher.write("job.sub", "shell = true\nqueue\n")] * 4))
        assert len({each.cluster for each in others}) == 4
        assert [job.id for job in api.jobs(three, constraint="ProcId > 0")] == list(three.jobs[1:])
        assert api.jobs([]) == api.cancel([]) == api.machines() == []

        with pytest.raises(TimeoutError, match=r"did not finish within 0\.1 s: no workstation is connected"):
            api.wait(three, timeout=0.1)
        with pytest.raises(TimeoutError):
            list(api.events(three, timeout=0.1))
        assert api.hold(three, reason="lunch") == list(three.jobs)
        with pytest.raises(idlepool.JobError, match="is held: lunch") as held:
            api.wait(three)
        assert (held.value.job, held.value.reason) == (three.jobs[0], api.jobs(three)[0].reason)
        for mistaken in (99, JobId(three.cluster, 3)):
            with pytest.raises(idlepool.RefusedError, match=f"there is no job {mistaken}"):
                api.cancel([mistaken, three])
        for malformed in ("abc", JobId(three.cluster, -1)):
            with pytest.raises(ValueError, match="is not a job id"):
                api.events(malformed)
        with pytest.raises(TypeError, match="a constraint is text"):
            api.jobs(constraint=False)
        assert api.release(f"{three.cluster}.1") == [three.jobs[1]]
        assert len(api.cancel([three, *others], reason="enough")) == 7
        assert {(job.status, job.reason[:6]) for job in api.wait([three, *others])} == {(JobStatus.REMOVED, "enough")}
        assert api.cancel(three) == api.jobs() == []
        assert len(api.history(limit=5)) == 5
        story = [events.Submitted, events.Held, events.Released, events.Removed]
        assert list(map(type, api.events(three.jobs[1]))) == story

        for refused in (api.wait, api.cancel, api.events):
            with pytest.raises(idlepool.RefusedError, match="99"):
                refused(99)
        with pytest.raises(idlepool.RefusedError, match="not an expression"):
            api.jobs(constraint="1 +")
        pool.manager.stop()
        with pytest.raises(idlepool.UnreachableError):
            api.jobs()
    with pytest.raises(RuntimeError, match="closed"):
        api.jobs()
    with pytest.raises(idlepool.RefusedError):
        idlepool.Pool(researcher.folder)


@pytest.mark.slow
def test_wait_outlasts_only_a_hold_that_the_job_will_lift_and_a_freeze_is_told_of(pool, monkeypatch):
    desk, researcher = pool.workstation("desk"), pool.researcher()
    monkeypatch.chdir(researcher.folder)
    with idlepool.Pool(researcher.home.state) as api:
        release = "NumHolds < 2 && time() - EnteredCurrentStatus > 1"
        with pytest.raises(idlepool.JobError, match="is held") as held:
            api.wait(api.submit({"shell": "true", "on_exit_hold": True, "periodic_release": release}))
        assert api.jobs(held.value.job)[0].ad["NumHolds"] == 2

        story = map(type, api.events(api.submit({"shell": "until [ -e go ]; do sleep 0.05; done"}), timeout=120))
        assert [next(story), next(story)] == [events.Submitted, events.Started]
        desk.set_policy(ALWAYS.replace("SUSPEND = False", "SUSPEND = True\nCONTINUE = False"))
        assert next(story) is events.Suspended
        desk.set_policy(f"{ALWAYS}CONTINUE = True\n")
        assert next(story) is events.Resumed
        desk.tell_job()
        assert list(story) == [events.Finished]


@pytest.mark.slow
def test_events_go_on_across_a_restart_of_the_manager_and_the_shadow(pool, monkeypatch):
    desk, researcher = pool.workstation("desk"), pool.researcher()
    monkeypatch.chdir(researcher.folder)
    with idlepool.Pool(researcher.home.state) as api:
        assert [machine["Name"] for machine in api.machines(constraint="Cpus >= 1")] == ["desk"]
        assert api.machines(constraint='Name == "other"') == []
        submission = api.submit({"shell": "until [ -e go ]; do sleep 0.05; done; echo done; exit 3", "output": "out"})
        story = api.events(submission, timeout=120)
        assert isinstance(next(story), events.Submitted)
        assert next(story).machine == "desk"
        pool.manager.kill()
        researcher.dismiss_shadow()
        pool.manager.start()
        desk.tell_job()
        (ending,) = story
        assert (ending.job, ending.exit_code, researcher.read("out")) == (JobId(1, 0), 3, "done\n")
        assert [(job.exit_code, job.signal) for job in api.wait(submission)] == [(3, None)]
