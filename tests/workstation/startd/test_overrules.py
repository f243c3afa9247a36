"""What acts beneath the policy. Most of these use a policy that would never stop a job by itself."""

import pytest

from idlepool.protocol import channel
from idlepool.protocol.grants import Grants
from idlepool.protocol.ids import VacateCode
from idlepool.workstation.conditions.reading import Battery
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from rigs.startd_bench import DEDICATED, StartdBench


def surveyed(policy=DEDICATED, **conditions):
    bench = StartdBench(policy)
    bench.survey(**conditions)
    return bench


def cores_on_offer(bench):
    return bench.adverts[-1].total.cpus - bench.adverts[-1].resting_cpus


@pytest.mark.parametrize(
    ("conditions", "reason"),
    [
        ({"battery": Battery(100, plugged_in=False)}, "it is on battery"),
        ({"battery": Battery(20, plugged_in=True)}, "its battery is low"),
        ({"battery": Battery(90, plugged_in=True, draining=True)}, "its battery is draining"),
        ({"metered": True}, "it is on a metered network"),
        ({"available_memory_mib": 100}, "it is short of memory"),
        ({"celsius": 99}, "it is cooling down"),
        ({"going_down": "sleep"}, "it is going to sleep"),
    ],
)
def test_no_job_starts_on_a_machine_that_is_unfit(conditions, reason):
    bench = surveyed(**conditions)
    bench.offer()
    assert (bench.news, bench.ad["Available"]) == ([channel.Declined(reason)], False)


@pytest.mark.parametrize(("policy", "battery"), [("", Battery(80, True)), ("RunOnBattery = True", Battery(80, False))])
def test_a_battery_that_may_be_used_is_no_obstacle(policy, battery):
    surveyed(DEDICATED + policy, battery=battery).run()


def test_unplugging_freezes_and_then_evicts_whatever_retirement_was_promised():
    bench = surveyed(DEDICATED + "MaxJobRetirementTime = 9999")
    attempt = bench.run()
    bench.survey(battery=Battery(100, plugged_in=False))
    assert (bench.take_acts(), bench.status.reason) == (
        [Act.FREEZE],
        "Frozen: 1 job, because the machine is on battery.",
    )
    bench.wait(56)
    assert bench.take_acts() == []
    bench.wait(4)
    assert bench.take_acts() == [Act.SOFT_KILL]
    bench.exit(attempt)
    assert bench.news[-1].reason == "the workstation went on battery"


def test_a_cable_that_was_out_for_a_moment_costs_the_job_nothing():
    bench = surveyed()
    bench.sense(idle=0)
    bench.run()
    bench.survey(battery=Battery(100, plugged_in=False))
    bench.survey(battery=Battery(100, plugged_in=True))
    assert bench.take_acts() == [Act.FREEZE, Act.THAW]


def test_a_job_halted_while_its_owner_came_by_still_waits_for_continue():
    bench = surveyed("")
    bench.run()
    bench.survey(battery=Battery(100, plugged_in=False))
    bench.sense(idle=0)
    bench.survey(battery=Battery(100, plugged_in=True))
    bench.wait(100)
    assert bench.take_acts() == [Act.FREEZE]
    bench.wait(24)
    assert bench.take_acts() == [Act.THAW]


def test_heat_sheds_cores_step_by_step_and_gives_them_back_only_once_it_is_well_past():
    bench = surveyed(celsius=86)
    offered = [cores_on_offer(bench)]
    for celsius, seconds in ((86, 16), (80, 300), (70, 60), (70, 60), (96, 1)):
        bench.survey(celsius=celsius)
        bench.wait(seconds)
        offered.append(cores_on_offer(bench))
    assert offered == [8, 6, 6, 8, 10, 0]


def test_heat_freezes_the_youngest_job_first():
    bench = surveyed()
    older, younger = bench.run(cpus=5), bench.run(cpus=5)
    bench.survey(celsius=86)
    assert {job.job: job.activity for job in bench.status.jobs} == {
        str(older.job): "running",
        str(younger.job): "frozen",
    }


def test_with_no_heat_sensor_some_cores_are_kept_back():
    assert surveyed(celsius=None).ad["TotalCpus"] == 8
    assert surveyed(DEDICATED + "NoHeatSensorCpuPercent = 100", celsius=None).ad["TotalCpus"] == 10


def test_the_owners_caps_and_reserve_bound_what_is_offered():
    assert surveyed().ad["TotalMemory"] == 7200
    ad = surveyed(DEDICATED + "MaxJobCpus = 3\nMaxJobMemory = 1GB\nMaxJobDisk = 100MB").ad
    assert [ad[name] for name in ("TotalCpus", "TotalMemory", "TotalDisk")] == [3, 1024, 102400]


def test_lowering_a_cap_sends_away_only_what_no_longer_fits():
    bench = surveyed()
    bench.run(cpus=2), bench.run(cpus=2)
    bench.load(DEDICATED + "MaxJobCpus = 3")
    assert bench.take_acts() == [Act.FREEZE, Act.SOFT_KILL]
    assert [job.activity for job in bench.status.jobs] == ["running", "leaving"]


@pytest.mark.parametrize("frozen", [False, True])
def test_the_largest_jobs_go_until_the_owner_has_their_memory_back(frozen):
    bench = surveyed("")
    held = {bench.run(): 300, bench.run(): 1000, bench.run(): 200, bench.run(): 2}
    bench.sense(idle=0 if frozen else 3600)
    bench.survey(held, available_memory_mib=801)
    assert Act.KILL not in bench.take_acts()
    bench.survey(held, available_memory_mib=799)
    assert bench.take_acts() == [Act.KILL]
    assert [job.activity == "leaving" for job in bench.status.jobs] == [False, True, False, False]


def test_a_job_that_holds_next_to_nothing_is_not_killed_for_memory():
    bench = surveyed()
    bench.survey({bench.run(): 2}, available_memory_mib=0)
    assert bench.take_acts() == []


def test_thrashing_counts_as_a_shortage_even_above_the_reserve():
    bench = surveyed()
    bench.survey({bench.run(): 1000}, available_memory_mib=1500, memory_stalls=True)
    assert bench.take_acts() == [Act.KILL]


def test_a_job_is_declined_if_it_would_eat_into_the_reserve():
    bench = surveyed(available_memory_mib=1000)
    bench.offer(memory=201)
    bench.offer(memory=200)
    assert bench.news == [channel.Declined("its owner's programs leave too little memory"), channel.Started()]


@pytest.mark.parametrize(
    ("going_down", "code"), [("sleep", VacateCode.STARTD_HIBERNATE), ("shutdown", VacateCode.STARTD_SHUTDOWN)]
)
def test_sleep_and_shutdown_are_held_back_until_the_manager_knows_that_the_job_has_gone(going_down, code):
    bench = surveyed()
    attempt = bench.run()
    bench.manager_answers = False
    bench.survey(going_down=going_down)
    assert bench.take_acts() == [Act.SOFT_KILL]
    bench.wait(2)
    assert bench.take_acts() == [Act.KILL]
    bench.exit(attempt)
    assert (bench.news[-1].code, bench.startd.wishes.needs.has_jobs) == (code, True)
    bench.tell(channel.Acknowledged(attempt, channel.OUTCOME_NUMBER))
    assert not bench.startd.wishes.needs.has_jobs


def test_a_screensaver_behind_a_locked_screen_costs_only_its_cores():
    bench = surveyed("")
    bench.sense(owner_cores=4.1)
    assert not bench.ad["Available"]
    bench.sense(locked=True)
    assert (bench.ad["Available"], cores_on_offer(bench)) == (True, 6)
    bench.run(cpus=6)
    adverts = len(bench.adverts)
    for cores in (3.4, 4.5, 3.6, 4.4) * 10:
        bench.sense(owner_cores=cores)
        bench.wait(4)
    assert (bench.take_acts(), len(bench.adverts)) == ([], adverts)
    bench.sense(owner_cores=9.9)
    assert (bench.take_acts(), bench.ad["Reason"]) == ([Act.FREEZE], "busy with its owner's programs")


def test_locking_shortens_the_wait():
    bench = StartdBench(idle=130)
    assert not bench.ad["Available"]
    bench.sense(locked=True)
    assert bench.ad["Available"]


def test_an_agent_stands_by_while_another_lends_the_machine():
    bench = surveyed()
    bench.sense(other_agent=True)
    bench.offer()
    assert bench.news == [channel.Declined("another agent is lending it")]


def test_a_job_gets_only_the_grants_that_it_asks_for_and_goes_when_one_is_withdrawn():
    bench = surveyed(DEDICATED + "AllowNetwork = True\nReadableFolders = /data\nWritableFolders = /lab")
    bench.run()
    bench.run(WantJobNetworking=True, WantReadableFolders=["/lab/one/two"])
    assert [order.grants for order in bench.staged] == [Grants(), Grants(True, ("/lab",))]
    for folder in ("/data", "/lab/../etc", "/laboratory"):
        bench.offer(WantWritableFolders=[folder])
        assert bench.news[-1] == channel.Declined(f"its owner does not grant writing {folder}")
    bench.load(DEDICATED)
    assert [job.activity for job in bench.status.jobs] == ["running", "leaving"]


def test_the_ad_claims_only_the_grants_that_the_sandbox_can_enforce():
    bench = surveyed(DEDICATED + "AllowNetwork = True")
    assert bench.ad["HasJobNetworking"] is True
    bench.tell(events.Granted(Grants(), "No."))
    assert (bench.ad["HasJobNetworking"], bench.status.problems[0].sentence) == (False, "No.")


def test_the_manager_can_have_a_job_vacated_but_its_retirement_is_honoured():
    bench = surveyed(DEDICATED + "MaxJobRetirementTime = 20")
    attempt = bench.run()
    bench.tell(channel.Vacate(attempt, "outranked", VacateCode.PREEMPTED_BY_RANK))
    assert (bench.take_acts(), bench.ad["Activity"]) == ([], "Retiring")
    bench.wait(20)
    assert bench.take_acts() == [Act.SOFT_KILL]
    bench.exit(attempt)
    assert (bench.news[-1].reason, bench.news[-1].code) == ("outranked", VacateCode.PREEMPTED_BY_RANK)
    assert [(visit.user, visit.seconds_run, visit.outcome) for visit in bench.visits] == [("alice", 20, "sent away")]


def test_leaving_the_pool_leaves_no_job_and_no_result_behind():
    bench = surveyed()
    running, finished = bench.run(), bench.run()
    bench.exit(finished)
    bench.tell(events.Disconnected("Not in a pool.", joined=False))
    bench.exit(running)
    assert (set(bench.wiped), bench.status.reason, bench.status.joined) == (
        {running, finished},
        "Not in a pool.",
        False,
    )


def test_a_heat_sensor_that_misses_a_reading_costs_no_job():
    bench = surveyed(celsius=50)
    bench.run(cpus=10)
    bench.survey(celsius=None)
    assert bench.take_acts() == []


def test_urls_need_the_grant_of_the_network_to_the_last_but_the_job_does_not_get_it():
    bench = surveyed(DEDICATED + "AllowNetwork = True")
    bench.exit(bench.run(WantUrlTransfers=True))
    assert [(order.grants, order.may_move_urls) for order in bench.staged] == [(Grants(), True)]
    bench.load(DEDICATED)
    assert isinstance(bench.news[-1], channel.Evicted)
    bench.offer(WantUrlTransfers=True)
    assert bench.news[-1] == channel.Declined("its owner does not grant the network")
