import asyncio
from types import SimpleNamespace

from idlepool.formats.arguments import join_arguments
from idlepool.protocol import channel
from idlepool.protocol.grants import Grants
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.resources import Resources
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.starter.starter import Starter
from idlepool.workstation.starter.transfers import Conduit
from idlepool.workstation.windows.sandbox import find_sandbox

NEXT = {events.Staged: Act.LAUNCH, events.Exited: Act.COLLECT}


async def outcome_of(ad, root, sent):
    sandbox, heard = await find_sandbox(root), asyncio.Queue()
    store = SimpleNamespace(upload=lambda path, entry, **_: sent.update({entry.name: path.read_text()}))
    offer = channel.Offer(AttemptId(1, 0, 1, 1), ad, Inputs(), Resources(1, 200, 10_000))
    starter = Starter(Stage(offer, Grants(), 100), sandbox, Conduit(lambda: store), heard.put_nowait)
    try:
        starter.stage()
        while not isinstance(event := await heard.get(), events.Concluded):
            if act := NEXT.get(type(event)):
                starter.direct(act)
        return event.outcome
    finally:
        await starter.wipe()
        sandbox.close()


def test_a_shell_line_runs_in_cmd_and_its_output_and_exit_code_come_back(tmp_path):
    line = 'echo "a b" %SEED%> made.txt& exit -1073741819'
    ad = {"Cmd": "/bin/sh", "IsShellCommand": True, "Arguments": join_arguments(["-c", line])}
    sent = {}
    outcome = asyncio.run(outcome_of(ad | {"Environment": "SEED=seven PATH=/usr/bin"}, tmp_path, sent))
    assert isinstance(outcome, channel.Finished), outcome
    assert (outcome.exit_code, sent) == (0xC0000005 - 2**32, {"made.txt": '"a b" seven\n'})
