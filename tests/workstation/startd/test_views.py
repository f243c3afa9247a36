import pytest

from idlepool.protocol import channel
from idlepool.protocol.resources import Resources
from idlepool.workstation.control.messages import GuestJob, Mood
from idlepool.workstation.startd import events
from rigs.startd_bench import StartdBench

POLICIES = [
    "",
    "use POLICY : Desktop",
    "START = KeyboardIdle > TARGET.Quiet && OwnerCpuPercent < TARGET.Share && LoadAvg < TARGET.Load",
    "CpuBusy = LoadAvg > 0.1\nSTART = CpuBusyTime < TARGET.Patience",
]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("idle", [0, 1200])
def test_the_advert_does_not_change_from_second_to_second(policy, idle):
    bench = StartdBench(policy, idle=idle)
    bench.wait(2)
    before = len(bench.adverts)
    for second in range(60):
        bench.owner_cores = second % 7 * 0.04
        bench.wait(1)
    assert len(bench.adverts) == before


@pytest.mark.parametrize("policy", POLICIES)
def test_the_advert_gives_away_no_exact_idle_time_or_load(policy):
    one, other = StartdBench(policy), StartdBench(policy)
    one.sense(idle=1234, owner_cores=0.04)
    other.sense(idle=1456, owner_cores=0.27)
    assert one.adverts[-1] == other.adverts[-1]
    assert one.ad["KeyboardIdle"] == 1200


def test_the_shipped_policy_advertises_no_load_at_all():
    assert [name for name in StartdBench().ad if "load" in name.lower() or "percent" in name.lower()] == []


def test_a_machine_in_use_advertises_the_start_that_would_apply_with_its_owner_away():
    bench = StartdBench('START = $(START) && TARGET.Owner == "bob"', idle=0)
    assert bench.evaluate("Start", Owner="bob") is False
    assert [bench.evaluate("StartWhenOwnerAway", Owner=owner) for owner in ("bob", "alice")] == [True, False]


def test_the_advert_has_the_owners_attributes_and_what_is_left_of_the_machine():
    bench = StartdBench('Lab = "physics"\nSTARTD_ATTRS = Lab')
    bench.run(cpus=3)
    assert [bench.ad[name] for name in ("Lab", "Cpus", "TotalCpus", "State")] == ["physics", 7, 10, "Claimed"]


def test_a_disk_that_fills_up_is_never_advertised_as_less_than_empty():
    bench = StartdBench()
    bench.run()
    bench.tell(events.Measured(Resources(10, 8000, 50)))
    assert bench.ad["Disk"] == 0


def test_the_owner_sees_whose_job_runs_as_plain_text_and_when_it_is_frozen():
    bench = StartdBench()
    bench.run(Owner="al\nice")
    assert (bench.status.mood, bench.status.jobs) == (Mood.WORKING, (GuestJob("1.1", "al\\nice", "running"),))
    bench.sense(idle=0)
    assert (bench.status.mood, bench.status.reason) == (Mood.SUSPENDED, "Frozen: 1 job. The machine is yours.")


def after_a_flurry_of_jobs():
    bench = StartdBench()
    bench.run()
    for _ in range(50):
        bench.tell(events.Concluded(bench.run(), channel.Declined("it is only a test")))
    return bench


def test_a_flurry_of_jobs_causes_few_adverts_and_the_last_word_is_true():
    bench = after_a_flurry_of_jobs()
    bench.run(cpus=3)
    assert len(bench.adverts) < 25
    bench.wait(2)
    assert (bench.ad["NumJobs"], bench.ad["Cpus"]) == (2, 6)


def test_in_a_flurry_the_pool_still_hears_at_once_of_the_owner_and_of_an_empty_machine():
    bench = after_a_flurry_of_jobs()
    bench.sense(idle=0)
    assert (bench.ad["Available"], bench.ad["Activity"]) == (False, "Suspended")
    bench = after_a_flurry_of_jobs()
    bench.tell(events.Concluded(*bench.startd.slots, channel.Declined("it is only a test")))
    assert (bench.ad["State"], bench.ad["NumJobs"]) == ("Unclaimed", 0)
