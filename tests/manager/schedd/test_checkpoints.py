import pytest

from idlepool.formats import userlog
from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.files import FileEntry, Outputs
from rigs.manager_bench import FINISHED, advert

MIB = 1 << 20


def begin(bench, job):
    bench.report("desk", bench.attempt_of(job), channel.Started())


def work(bench, seconds):
    bench.say("desk", channel.Heartbeat(0.0))
    bench.wait(seconds)


def save(bench, job, number, seconds_run=0, size=MIB):
    generation = Generation(number, Outputs(files=(FileEntry("state", f"{number:064}", size),)), seconds_run)
    bench.report("desk", bench.attempt_of(job), channel.Checkpointed(generation, RunUsage()))
    return generation


def evict(bench, job, failed=None):
    bench.report("desk", bench.attempt_of(job), channel.Evicted("the owner is back", 1011, RunUsage(), failed))


def offered(bench):
    return bench.messages(channel.Offer)[-1].resume


def kept(bench, job):
    return [each.generation.number for each in bench.core.queue.find(job).kept]


def logged(bench, kind):
    deliveries = bench.store.deliveries("home-of-alice", 0, bench.core.queue)
    return [each.event for each in deliveries if isinstance(each.event, kind)]


def kept_and_lost(bench, job):
    return bench.ad_of(job)["CommittedTime"], bench.ad_of(job)["LostTime"]


def test_the_newest_generation_is_offered_even_after_the_manager_restarts(bench):
    job, attempt = bench.start()
    assert offered(bench) is None
    newest = [save(bench, job, number) for number in (1, 2, 3)][-1]
    assert bench.core.queue.let_go == {("alice", f"{1:064}")}
    bench.restart()
    bench.connect("desk", attempts=(attempt,))
    evict(bench, job)
    assert (offered(bench), kept(bench, job), bench.ad_of(job)["NumCkpts"]) == (newest, [2, 3], 3)
    begin(bench, job)
    evict(bench, job)
    assert [event.checkpointed for event in logged(bench, userlog.Evicted)] == [True, False]


def test_a_generation_that_fails_to_restore_gives_way_to_the_one_before_and_then_to_a_fresh_start(bench):
    job, _ = bench.start()
    work(bench, 100)
    first = save(bench, job, 1, 100)
    work(bench, 70)
    save(bench, job, 2, 160)
    evict(bench, job)
    assert kept_and_lost(bench, job) == (160, 10)
    evict(bench, job, failed=2)
    assert (offered(bench), kept_and_lost(bench, job)) == (first, (100, 70))
    evict(bench, job, failed=1)
    assert (offered(bench), kept_and_lost(bench, job)) == (None, (0, 170))
    back, afresh = (remark.text for remark in logged(bench, userlog.Remark))
    assert ("back to checkpoint 1" in back, "starts afresh" in afresh) == (True, True)


def test_work_is_counted_once_when_the_job_completes(bench):
    job, attempt = bench.start()
    work(bench, 100)
    save(bench, job, 1, 90)
    bench.report("desk", attempt, FINISHED)
    assert (kept_and_lost(bench, job), kept(bench, job)) == ((100, 0), [])


def test_an_attempt_that_is_over_cannot_replace_a_generation(bench):
    job, stale = bench.start()
    save(bench, job, 1)
    evict(bench, job)
    bench.report("desk", stale, channel.Checkpointed(Generation(2, Outputs(), 0), RunUsage()))
    assert kept(bench, job) == [1]


def test_a_retry_starts_from_the_beginning(bench):
    bench.connect("desk")
    (job,) = bench.submit("OnExitRemove = ExitCode == 0")
    begin(bench, job)
    save(bench, job, 1)
    bench.report("desk", bench.attempt_of(job), channel.Finished(1, None, RunUsage(), Outputs()))
    assert (len(bench.messages(channel.Offer)), offered(bench)) == (2, None)


@pytest.mark.parametrize(("verb", "left"), [("hold", [1]), ("remove", [])])
def test_a_held_job_keeps_its_generations_and_a_removed_one_does_not(bench, verb, left):
    job, _ = bench.start()
    save(bench, job, 1)
    bench.act(verb, job)
    assert kept(bench, job) == left


def test_at_the_quota_spare_generations_go_first_and_then_the_user_is_told_once(bench):
    bench.store.remember("checkpoint_quota", 10 * MIB)
    bench.restart()
    bench.connect("desk", advert(cpus=3))
    one, other = bench.submit(procs=("", ""))
    (bobs,) = bench.submit(owner="bob")
    for job in (one, other, bobs):
        begin(bench, job)
    save(bench, bobs, 1, size=10 * MIB)
    save(bench, one, 1, size=4 * MIB)
    save(bench, one, 2, size=4 * MIB)
    save(bench, other, 3, size=5 * MIB)
    save(bench, other, 4, size=7 * MIB)
    save(bench, other, 5, size=7 * MIB)
    assert [kept(bench, job) for job in (one, other, bobs)] == [[2], [3], [1]]
    (remark,) = logged(bench, userlog.Remark)
    assert "7 MiB was not kept: it would take you past your quota of 10 MiB" in remark.text
    save(bench, other, 6, size=6 * MIB)
    assert (kept(bench, other), "CheckpointProblem" in bench.ad_of(other)) == ([6], False)


@pytest.mark.parametrize(
    ("attributes", "remedy"),
    [
        ("", "expected_run_time"),
        ("SuccessCheckpointExitCode = 85", "more often"),
        ('SuccessCheckpointExitCode = 85; CheckpointSig = "SIGUSR1"', "shorten checkpoint_interval"),
    ],
)
def test_a_job_that_keeps_losing_its_work_is_told_what_would_help(bench, attributes, remedy):
    bench.connect("desk")
    (job,) = bench.submit(attributes)
    for _ in range(3):
        assert "LostWorkAdvice" not in bench.ad_of(job)
        begin(bench, job)
        work(bench, 300)
        evict(bench, job)
    advice = bench.ad_of(job)["LostWorkAdvice"]
    assert ("3 times in a row, 15 min in all" in advice, remedy in advice) == (True, True)
    assert [remark.text for remark in logged(bench, userlog.Remark)] == [advice]
    begin(bench, job)
    save(bench, job, 1)
    assert "LostWorkAdvice" not in bench.ad_of(job)
