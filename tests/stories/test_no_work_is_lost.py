"""A job that saves its own state is moved about a real pool, kindly and not."""

import re

import pytest

from rigs.waiting import wait_until

# It counts for as long as it is left to, and ends once it is told to.
COUNTER = """n=$(cat state 2>/dev/null || echo 0)
trap 'asked=1' USR1
while [ ! -e go ]; do
    n=$((n + 1)); echo $n; echo $n >&2; echo $n >> appended
    [ "$asked" ] && echo $n > state && exit 85
    sleep 0.02
done"""
SAVES = "checkpoint_exit_code = 85\ncheckpoint_signal = SIGUSR1\ncheckpoint_interval = 1"


def count_on(workstation):
    try:
        return len((workstation.scratch_folders()[-1] / "stdout").read_text().split())
    except (IndexError, FileNotFoundError):
        return 0


@pytest.mark.slow
def test_a_counting_job_repeats_and_skips_nothing_through_evictions_and_kills(pool):
    researcher, first = pool.researcher(), pool.workstation("first")
    researcher.submit_script(COUNTER, SAVES)

    def wait_for_run(number, workstation):
        wait_until(lambda: researcher.events().count(1) == number, researcher.events)
        begun = count_on(workstation)
        wait_until(lambda: count_on(workstation) > begun + 3, workstation.log)
        return begun

    wait_for_run(1, first)
    wait_until(lambda: 3 in researcher.events(), researcher.events)
    reached = count_on(first)
    researcher.run("vacate", "--all")
    assert wait_for_run(2, first) >= reached
    assert re.search(r"\(1\) Job was checkpointed", researcher.read("job.log"))

    first.kill()  # What it has printed since its last checkpoint is rolled back.
    first.set_policy("START = False\n")
    second = pool.workstation("second")
    first.start()
    assert wait_for_run(3, second) >= reached
    second.tell_job()
    wait_until(lambda: 5 in researcher.events(), researcher.events)

    printed = researcher.read("out.0")
    assert printed == "".join(f"{n}\n" for n in range(1, printed.count("\n") + 1))
    assert printed == researcher.read("err.0") == researcher.read("appended")
    assert researcher.events().count(5) == 1


def test_a_job_that_checkpoints_in_a_tight_loop_is_slowed_and_seldom_uploaded(pool):
    researcher, workstation = pool.researcher(), pool.workstation("desk")
    researcher.submit_script(
        "date +%s.%N; echo >> state; [ $(wc -l < state) = 14 ] || exit 85", "checkpoint_exit_code = 85"
    )
    wait_until(lambda: 5 in researcher.events(), workstation.log)
    starts = [float(line) for line in researcher.read("out.0").split()]
    assert len(starts) == 14 and starts[-1] - starts[0] >= 3
    assert 0 < researcher.events().count(3) < 13 and researcher.events().count(1) == 1
