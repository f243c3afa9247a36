"""Small outputs, which travel in a workstation's report and in the delivery to the shadow."""

import pytest
from websockets.exceptions import ConnectionClosed

from idlepool.protocol import channel
from idlepool.protocol.api import Deliveries, DeliveryRequest
from idlepool.protocol.files import Outputs
from rigs.api_callers import download, entry_for, played_agent, refusal, submit

CONTENT = b"forty-two"
RESULT = entry_for("result", CONTENT)
MANY = [b"%d" % number for number in range(channel.MAX_ENCLOSED_OUTPUTS + 1)]


def test_an_enclosed_output_outlasts_the_manager_and_comes_with_its_delivery(pool):
    desk = pool.workstation("desk", start=False)
    with pool.researcher("alice").client() as alice, pool.researcher("bob").client() as bob:
        with played_agent(desk) as agent:
            submit(alice, runs_on=desk.name)
            offer = agent.hear(channel.Offer)
            assert offer.may_enclose_bytes >= RESULT.size
            agent.finish(offer.attempt, Outputs(files=(RESULT,)), enclosed={RESULT.sha256: CONTENT})
        pool.manager.kill()
        pool.manager.start()
        assert alice.call("deliveries", DeliveryRequest(0, 0), Deliveries).enclosed == {RESULT.sha256: CONTENT}
        assert download(alice, RESULT) == CONTENT
        assert refusal(download, bob, RESULT).status == 404


@pytest.mark.parametrize(
    ("named", "enclosed"),
    [
        ([CONTENT], {RESULT.sha256: b"forty-one"}),
        ([b"another"], {RESULT.sha256: CONTENT}),
        ([bytes(8193)], {entry_for("large", bytes(8193)).sha256: bytes(8193)}),
        (MANY, {entry_for("one", each).sha256: each for each in MANY}),
    ],
    ids=["altered", "unnamed", "too large", "too many"],
)
def test_a_report_that_encloses_what_it_may_not_stores_nothing(alice, desk, named, enclosed):
    outputs = Outputs(files=tuple(entry_for(f"out{number}", each) for number, each in enumerate(named)))
    with played_agent(desk) as agent:
        submit(alice, runs_on=desk.name)
        attempt = agent.hear(channel.Offer).attempt
        with pytest.raises(ConnectionClosed):
            agent.finish(attempt, outputs, enclosed=enclosed)
    assert alice.missing_files(list(enclosed)) == list(enclosed)
