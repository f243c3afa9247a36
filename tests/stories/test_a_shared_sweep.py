"""Two researchers, three workstations and a thousand jobs, while the owners come and go."""

import itertools
import re
import threading
from contextlib import ExitStack, contextmanager

import pytest

from rigs.desktop import Desktop
from rigs.pool import desk_policy

JOBS = {"ada": 600, "bo": 400}
FACTORS = {"ada": 1000, "bo": 3000}
# One owner's return sends a job away at once. The others' freezes it, and sends it away if they stay.
POLICIES = ({"WANT_SUSPEND": False}, {"MaxSuspendTime": 1}, {"MaxSuspendTime": 300})


@contextmanager
def owners_dropping_by(screens):
    over = threading.Event()

    def take_turns():
        for screen in itertools.cycle(screens):
            if over.wait(1.5):
                return
            screen.move_mouse()

    hands = threading.Thread(target=take_turns)
    hands.start()
    try:
        yield
    finally:
        over.set()
        hands.join()


@pytest.mark.needs("Xvfb", "xdotool", "bubblewrap")
@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_output_arrives_and_the_shares_follow_the_factors(pool, tmp_path):
    researchers = {name: pool.researcher(name) for name in JOBS}
    for name, researcher in researchers.items():
        pool.manager.run("userprio", "-setfactor", name, FACTORS[name])
        researcher.write("shared.txt", f"{name}\n")
        script = 'echo "$(cat shared.txt) $1" > result.$1; date +%s.%N'
        commands = "arguments = $(Process)\ntransfer_input_files = shared.txt"
        researcher.cluster = researcher.submit_script(script, commands, f"queue {JOBS[name]}")

    with ExitStack() as running:
        screens = [running.enter_context(Desktop(tmp_path / f"screen{number}")) for number in range(3)]
        for number, (screen, habits) in enumerate(zip(screens, POLICIES, strict=True)):
            policy = desk_policy(StartIdleTime=1, ContinueIdleTime=1, MinimumSandbox="full", MaxJobCpus=2, **habits)
            pool.workstation(f"desk{number}", policy, env=screen.env)
        with owners_dropping_by(screens):
            for researcher in researchers.values():
                while (waited := researcher.attempt("wait", researcher.cluster, "--timeout", 60)).returncode:
                    assert "did not finish" in waited.stderr, waited.stderr

    ran_at, logs = {}, ""
    for name, researcher in researchers.items():
        procs = range(JOBS[name])
        assert [researcher.read(f"result.{proc}") for proc in procs] == [f"{name} {proc}\n" for proc in procs]
        logs += (log := researcher.read("job.log"))
        assert sorted(map(int, re.findall(r"(?m)^005 \(\d+\.(\d+)", log))) == list(procs)
        ran_at[name] = [float(researcher.read(f"out.{proc}")) for proc in procs]
    assert re.search(r"(?m)^(004|010) ", logs), "no owner ever met a job"
    assert len(set(re.findall(r"executing on host: <(desk\d)", logs))) == 3

    # Within minutes real priorities stay at their floor, so while both have jobs waiting, shares go as 1 / factor.
    contested_until = min(map(max, ran_at.values()))
    ran = {name: sum(moment <= contested_until for moment in moments) for name, moments in ran_at.items()}
    assert ran["ada"] / sum(ran.values()) == pytest.approx(0.75, abs=0.07), ran
