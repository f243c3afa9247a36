"""A job that has gone, and whose last checkpoint is on its way."""

import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.checkpoints import FORMAT, Generation
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.resources import Resources
from idlepool.workstation.pause import Pause
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from idlepool.workstation.startd.wishes import Pace
from rigs.startd_bench import StartdBench

USAGE = RunUsage(user_seconds=5)


def saving():
    bench = StartdBench("MaxSuspendTime = 4\nMachineMaxVacateTime = 20\n")
    attempt = bench.run()
    while Act.SOFT_KILL not in bench.take_acts():
        bench.wait(1, typing=True)
    bench.tell(events.Saving(attempt, USAGE))
    return bench, attempt


def test_the_upload_may_outlast_the_vacate_time_but_soon_yields_to_the_owner():
    bench, attempt = saving()
    assert bench.startd.wishes.pace == Pace()
    bench.wait(60, typing=True)
    assert bench.startd.wishes.pace.transfer and not bench.wiped and not bench.acts
    bench.tell(events.Noted(attempt, channel.Checkpointed(Generation(1, Outputs(), 5), USAGE)))
    bench.exit(attempt)
    assert [type(news) for news in bench.news[-2:]] == [channel.Checkpointed, channel.Evicted]


@pytest.mark.parametrize(
    "overrule",
    [
        lambda bench, attempt: bench.tell(events.PauseChanged(Pause(None))),
        lambda bench, attempt: bench.tell(events.StopRequested()),
        lambda bench, attempt: bench.tell(channel.Cancel(attempt)),
        lambda bench, attempt: bench.survey(metered=True),
        lambda bench, attempt: (bench.survey(going_down="sleep"), bench.wait(3)),
    ],
)
def test_the_upload_is_given_up_when_the_machine_must_be_clear(overrule):
    bench, attempt = saving()
    overrule(bench, attempt)
    assert isinstance(bench.news[-1], channel.Evicted) and bench.news[-1].usage == USAGE
    assert attempt in bench.wiped


def test_a_checkpoint_from_a_newer_release_is_declined_and_not_taken_for_damage():
    bench = StartdBench()
    newer = Generation(1, Outputs(), 60, FORMAT + 1)
    bench.tell(channel.Offer(AttemptId(1, 0, 7, 2), {"Owner": "alice"}, Inputs(), Resources(1, 100, 100), newer))
    (news,) = bench.news
    assert news == channel.Declined("a newer idlepool wrote the job's checkpoint: upgrade idlepool on this machine")
