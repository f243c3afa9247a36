"""Freezing, killing and accounting reach every process of a job, at every level, with a cgroup and without."""

import os
import signal

import psutil
import pytest

from idlepool.workstation.sandbox import cgroups
from rigs.frozen import is_frozen

pytestmark = pytest.mark.parametrize("freezer", ["cgroup", "signals"])

DAEMON = "(setsid sh -c 'trap \"\" TERM HUP; echo daemon; exec sleep 600' &)\n"
# Each writer forks for every line, and gives up by itself in the end.
WRITERS = """
writer='i=0; while [ $((i += 1)) -lt 100000 ]; do /bin/echo $0; done'
(setsid sh -c "$writer" daemon &)
sh -c "$writer" child &
wait
"""
SELF_WAKING = r"""
#include <signal.h>
#include <stdio.h>
#include <time.h>
int main(void) {
    struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    for (int tick = 1; tick <= 1200; tick++) { /* One timer each, since SIGSTOP can silence a repeating one. */
        struct itimerspec when = {.it_value = {tick / 20, tick % 20 * 50000000}};
        timer_t timer;
        timer_create(CLOCK_MONOTONIC, &wake, &timer);
        timer_settime(timer, 0, &when, NULL);
    }
    puts("armed");
    fflush(stdout);
    while (clock() < 60 * CLOCKS_PER_SEC)
        for (volatile int i = 0; i < 100000; i++);
}
"""


def assert_stays_still(bench, attempt):
    """A write that was under way may still land: one line from each writer."""
    lines = attempt.stdout.count("\n")
    bench.let_run(0.25)
    assert attempt.stdout.count("\n") <= lines + 2


def test_freeze_stops_the_whole_tree_and_thaw_resumes_it(bench):
    attempt = bench.start(WRITERS)
    attempt.wait_for_output("daemon")
    attempt.wait_for_output("child")
    assert 3 <= attempt.job.freeze() <= 5
    assert_stays_still(bench, attempt)
    written = len(attempt.stdout)
    attempt.job.thaw()
    bench.wait_until(lambda: set(attempt.stdout[written:].split()[2:]) == {"daemon", "child"}, "both writers to go on")


def test_freeze_holds_while_the_job_is_still_starting(bench):
    attempt = bench.start(WRITERS)
    assert attempt.job.freeze() >= 1
    assert_stays_still(bench, attempt)


@pytest.mark.parametrize("after", ["", "daemon"], ids=["starting", "running"])
def test_a_frozen_tree_of_daemons_and_fork_loops_uses_no_processor_time(bench, after):
    attempt = bench.start(WRITERS)
    if after:
        attempt.wait_for_output(after)
    attempt.job.freeze()
    bench.let_run(0.15)
    before = attempt.job.usage()
    bench.let_run(0.25)
    later = attempt.job.usage()
    assert later.user_seconds + later.system_seconds - before.user_seconds - before.system_seconds < 0.025


@pytest.mark.needs("gcc")
def test_a_job_that_wakes_itself_is_held_or_killed(bench):
    attempt = bench.start('echo "$1" > wake.c; cc wake.c -o wake -lrt && exec ./wake', SELF_WAKING)
    attempt.wait_for_output("armed")
    attempt.job.freeze()
    if bench.freezer == "signals":
        assert attempt.wait().signal == signal.SIGKILL
    else:
        before = attempt.job.usage().user_seconds
        bench.let_run(0.25)
        assert attempt.job.usage().user_seconds - before < 0.02


def test_soft_kill_reaches_a_frozen_job(bench):
    attempt = bench.start("trap 'echo saved; exit 85' USR1; echo ready; sleep 600 & wait")
    attempt.wait_for_output("ready")
    attempt.job.freeze()
    attempt.job.soft_kill(signal.SIGUSR1)
    assert (attempt.wait().code, attempt.stdout) == (85, "ready\nsaved\n")


def test_kill_ends_a_frozen_job_and_its_daemon(bench):
    attempt = bench.start(DAEMON + "exec sleep 600")
    attempt.wait_for_output("daemon")
    attempt.job.freeze()
    attempt.job.kill()
    assert attempt.wait().signal == signal.SIGKILL
    assert attempt.pids() == []


def test_the_rest_end_with_the_first_process_and_then_every_call_is_harmless(bench):
    attempt = bench.start(DAEMON + "until [ -e go ]; do sleep 0.02; done; exit 7")
    attempt.wait_for_output("daemon")
    (attempt.scratch / "go").touch()
    ended = attempt.wait()
    assert (ended.code, attempt.pids()) == (7, [])
    assert cgroups_of(os.getpid()) == []
    assert attempt.job.freeze() == 0
    attempt.job.thaw()
    attempt.job.soft_kill(signal.SIGTERM)
    attempt.job.kill()
    assert (attempt.job.usage(), attempt.wait()) == (ended.usage, ended)


@pytest.mark.parametrize("frozen", [False, True], ids=["running", "frozen"])
def test_no_process_outlives_a_killed_agent(bench, frozen):
    attempt = bench.prepare(DAEMON + "exec sleep 600")
    agent = bench.start_in_another_agent(attempt)
    attempt.wait_for_output("daemon")
    if frozen:
        agent.stdin.write(b"freeze\n")
        assert agent.stdout.readline()
        bench.wait_until(lambda: all(is_frozen(psutil.Process(pid)) for pid in attempt.pids()), "both to freeze")
    bench.wait_until(lambda: len(attempt.pids()) >= 2, "the job and its daemon")
    cgroups.find_parent()
    assert len(cgroups_of(agent.pid)) == (bench.freezer == "cgroup"), "a living agent's cgroup is left alone"
    agent.kill()
    agent.wait()
    bench.wait_until(lambda: not attempt.pids(), "the job to die")
    bench.wait_until(lambda: [cgroups.find_parent()] and not cgroups_of(agent.pid), "a new start to remove the cgroup")


def test_usage_counts_children_and_daemons_that_have_come_and_gone(bench):
    # `times` prints the shell's own user and system time on its first line.
    burn = "sh -c 'i=0; while [ $((i += 1)) -lt 30000 ]; do :; done; times'"
    attempt = bench.start(f"{burn}; (setsid {burn} &) | cat; (setsid {burn} &) | cat; echo over; exec sleep 600")
    seen = []

    def total():
        usage = attempt.job.usage()
        seen.append(usage.user_seconds + usage.system_seconds)
        return seen[-1]

    bench.wait_until(lambda: [total()] and "over" in attempt.stdout, "the work")
    own_times = " ".join(attempt.stdout.splitlines()[0:6:2]).split()
    burnt = sum(float(time.removeprefix("0m").removesuffix("s")) for time in own_times)
    assert burnt > 0.05
    assert burnt - 0.02 <= total() <= burnt + 0.25
    assert seen == sorted(seen)
    attempt.job.kill()
    final = attempt.wait().usage
    assert final.user_seconds + final.system_seconds >= seen[-1]


def test_the_peak_memory_of_a_brief_job_is_known(bench):
    usage = bench.run("dd if=/dev/zero of=/dev/null bs=24M count=1").exit.usage
    assert 24 * 1024 <= usage.peak_memory_kib < 48 * 1024


def cgroups_of(agent):
    own = cgroups.own_cgroup()
    return list(own.glob(f"idlepool-job-*-{agent}-*-*")) if own else []
