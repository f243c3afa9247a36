import pytest

from idlepool.protocol import channel
from idlepool.workstation.conditions.reading import Battery
from idlepool.workstation.pause import Pause
from idlepool.workstation.startd import events
from idlepool.workstation.startd.wishes import Pace
from rigs.startd_bench import StartdBench


def stays_awake(bench):
    return bench.startd.wishes.needs.stay_awake


def test_the_machine_is_kept_awake_only_with_consent_and_only_for_work():
    unasked, bench = StartdBench(), StartdBench("KeepAwake = True")
    assert not stays_awake(bench)
    unasked.run(), bench.run()
    assert (stays_awake(unasked), stays_awake(bench)) == (False, True)


def test_waiting_work_keeps_a_machine_awake_until_its_owner_has_been_away_long_enough():
    bench = StartdBench("KeepAwake = True", idle=60)
    assert bench.adverts[-1].wants_demand
    bench.tell(channel.Demand(True))
    assert stays_awake(bench)


@pytest.mark.parametrize(
    "change",
    [
        lambda bench: bench.survey(battery=Battery(100, plugged_in=False)),
        lambda bench: bench.survey(metered=True),
        lambda bench: bench.sense(idle=0),
        lambda bench: bench.sense(fault="No screen."),
        lambda bench: bench.tell(events.PauseChanged(Pause(None))),
        lambda bench: bench.tell(events.Disconnected("")),
        lambda bench: bench.tell(channel.Demand(False)),
    ],
)
def test_it_may_sleep_as_soon_as_the_waiting_work_could_not_run(change):
    bench = StartdBench("KeepAwake = True\nRunOnBattery = True")
    bench.tell(channel.Demand(True))
    change(bench)
    assert not stays_awake(bench)


def test_transfers_and_hashing_slow_to_a_trickle_while_the_owner_is_there():
    bench = StartdBench()
    assert bench.startd.wishes.pace == Pace(None, None)
    bench.sense(idle=0)
    assert bench.startd.wishes.pace == Pace(256 << 10, 8 << 20)


def test_the_owners_cap_on_transfers_holds_whether_they_are_there_or_not():
    bench = StartdBench("MaxTransferRate = 100KB")
    away = bench.startd.wishes.pace.transfer
    bench.sense(idle=0)
    assert away == bench.startd.wishes.pace.transfer == 100 << 10


def test_the_owners_cap_on_disk_is_wished_for():
    assert StartdBench().startd.wishes.disk_cap_kib is None
    assert StartdBench("MaxJobDisk = 2GB").startd.wishes.disk_cap_kib == 2 << 20


def test_on_a_metered_network_a_job_runs_on_but_nothing_is_transferred():
    bench = StartdBench()
    bench.run()
    bench.offer(staged=False)
    bench.survey(metered=True)
    assert [job.activity for job in bench.status.jobs] == ["running"]
    assert bench.startd.wishes.pace.transfer == 0


def test_an_idle_agent_asks_for_few_readings_and_does_not_take_the_gaps_for_a_fault():
    bench = StartdBench()
    assert bench.startd.wishes.watching.report_seconds == 10
    bench.idle = None
    bench.wait(13)
    assert not bench.status.problems
    bench.wait(2)
    assert bench.status.problems[0].code == "sensor"
