from idlepool.manager.events import AgentLeft, DrainOrdered, MachineWithdrew
from idlepool.protocol import channel
from idlepool.protocol.ids import VacateCode
from rigs.manager_bench import FINISHED, advert


def test_a_drained_machine_finishes_its_job_and_gets_no_more_even_after_a_restart(bench):
    _, attempt = bench.start()
    (second,) = bench.submit()
    bench.tell(DrainOrdered("desk", "root", "gently"))
    bench.report("desk", attempt, FINISHED)
    bench.restart()
    bench.connect("desk")
    assert not bench.messages(channel.Vacate)
    assert bench.why(second) == "1 machine: drained by the administrator root"
    bench.tell(DrainOrdered("desk", "root", "cancel"))
    assert bench.where(second) == "desk"


def test_an_order_to_drain_at_once_reaches_a_machine_that_was_out_of_touch(bench):
    _, attempt = bench.start()
    bench.tell(AgentLeft("desk"))
    bench.tell(DrainOrdered("desk", "root", "now"))
    bench.restart()
    bench.sent.clear()
    bench.connect("desk", attempts=(attempt,))
    assert [(each.attempt, each.code) for each in bench.messages(channel.Vacate)] == [
        (attempt, VacateCode.STARTD_DRAINING)
    ]


def test_a_machine_that_leaves_the_pool_is_forgotten_and_its_job_is_told(bench):
    job, _ = bench.start()
    bench.tell(MachineWithdrew("desk", has_stopped_its_jobs=True))
    bench.restart()
    assert bench.ad_of(job)["VacateReason"] == "the workstation left the pool"
    assert bench.why(job) == "no workstation is connected to the pool"


def test_an_offline_machine_is_remembered_as_it_last_was_for_a_month(bench):
    bench.connect("desk", advert(memory=100))
    bench.say("desk", advert(memory=9000))
    bench.restart()
    (job,) = bench.submit("RequestMemory = 5000")
    assert bench.why(job) == "no workstation is connected to the pool; 1 machine: would fit, but offline"
    bench.wait(31 * 86400, asleep=True)
    assert bench.why(job) == "no workstation is connected to the pool"
