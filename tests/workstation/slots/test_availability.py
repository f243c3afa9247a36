import pytest

from idlepool.protocol import channel
from rigs.startd_bench import StartdBench


@pytest.mark.parametrize(
    ("idle", "cores_of_ten", "answer"),
    [
        (900, 2.99, channel.Started()),
        (899.9, 0, channel.Declined("its owner is using it")),
        (900, 3, channel.Declined("busy with its owner's programs")),
    ],
)
def test_the_shipped_policy_wants_fifteen_idle_minutes_and_under_thirty_percent_load(idle, cores_of_ten, answer):
    bench = StartdBench()
    bench.sense(idle=idle, owner_cores=cores_of_ten)
    bench.offer()
    assert bench.news == [answer]
    assert bench.ad["Available"] is (answer == channel.Started())


@pytest.mark.parametrize(
    ("policy", "idle", "left"),
    [
        ("", 0, "15 min"),
        ("", 601, "5 min"),
        ("", 888, "15 s"),
        ("", 899, "5 s"),
        ("START = ConsoleIdle >= 3 * $(HOUR)", 0, "3 h"),
    ],
)
def test_the_owner_sees_a_countdown(policy, idle, left):
    reason = StartdBench(policy, idle=idle).status.reason
    assert reason == f"You are using this machine. Jobs start in {left} if you stay away."


def test_the_owner_is_told_when_their_load_is_the_obstacle():
    bench = StartdBench()
    bench.sense(owner_cores=5)
    assert bench.status.reason == "Your own programs are using the processor, so no job starts."


@pytest.mark.parametrize(
    ("policy", "culprit"),
    [
        ("START = $(START) && TotalCpus > 64", "`TotalCpus > 64` is not true"),
        ("START = $(START) && 1 / (Cpus - Cpus) > 0", "`1 / (Cpus - Cpus) > 0` is not true"),
        ("IS_OWNER = True", "IS_OWNER is true"),
    ],
)
def test_a_policy_that_waiting_cannot_satisfy_has_its_clause_named_to_the_owner_alone(policy, culprit):
    bench = StartdBench(policy)
    assert bench.status.reason == f"Your policy allows no jobs just now: {culprit}."
    assert (bench.ad["State"], bench.ad["Reason"]) == ("Owner", "its owner's policy allows no jobs just now")


def test_a_start_that_depends_on_the_job_leaves_the_machine_available_and_is_checked_again():
    bench = StartdBench('START = $(START) && TARGET.Owner == "bob"')
    assert bench.ad["State"] == "Unclaimed"
    bench.offer(Owner="alice")
    bench.offer(Owner="bob")
    assert bench.news == [channel.Declined("its owner's policy refuses the job"), channel.Started()]


@pytest.mark.parametrize(
    ("policy", "sign", "reason"),
    [
        ("", "A video is playing.", "A video is playing. No job starts meanwhile."),
        ("START = NumLogins == 0", "", "No job starts until nobody is logged in."),
        ("START = ScreenLocked", "", "No job starts until the screen is locked."),
    ],
)
def test_the_owner_is_told_the_one_thing_still_in_the_way_and_the_pool_is_not(policy, sign, reason):
    bench = StartdBench(policy, idle=0)
    bench.sense(sign=sign)
    assert (bench.status.reason, bench.ad["Reason"]) == (reason, "its owner is using it")
    assert bench.ad["StartWhenOwnerAway"] is True


def test_short_spikes_of_load_stop_nothing_and_a_lasting_one_stops_the_job_once():
    bench = StartdBench("MaxSuspendTime = 9999")
    bench.run()
    for _ in range(120):
        bench.sense(owner_cores=10)
        bench.wait(2)
        bench.sense(owner_cores=0)
        bench.wait(28)
    assert bench.take_acts() == []
    bench.sense(owner_cores=10)
    bench.wait(600)
    assert len(bench.take_acts()) == 1


def test_working_hours_are_named_as_the_obstacle():
    bench = StartdBench("WorkingHours = Mon-Sun 07:00-09:00")  # The bench's clock reads 08:00.
    assert bench.status.reason == "These are your working hours, so no job runs."
