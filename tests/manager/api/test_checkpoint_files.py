"""Checkpoints in a real manager's store, and what their user is shown."""

import itertools
import json
import time

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.api import Role
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.files import Outputs
from rigs.api_callers import download, entry_for, played_agent, refusal, submit, upload
from rigs.waiting import wait_until

EVICTED = channel.Evicted("the owner is back", 1011, RunUsage())
_numbers = itertools.count(1)


def report(agent, attempt, news):
    agent.say(channel.Report(attempt, next(_numbers), time.time(), news))
    if not isinstance(news, channel.Outcome):
        agent.hear(channel.Acknowledged)


def checkpointed(number, *entries):
    return channel.Checkpointed(Generation(number, Outputs(files=entries), 0), RunUsage())


def test_a_generation_is_kept_whole_read_by_its_job_alone_and_removed_with_it(pool, tmp_path):
    pool.manager.stop()
    pool.manager.start("--checkpoint-quota", "1")
    researcher, desk = pool.researcher(), pool.workstation("desk", start=False)
    store = pool.manager.home.manager_folder / "files"
    with researcher.client() as user, desk.client(Role.MACHINE) as own, played_agent(desk) as agent:
        given = upload(user, tmp_path, b"both an input and in a checkpoint")
        submit(user, runs_on="desk")
        submit(user, files=(given,))
        first = agent.hear(channel.Offer).attempt
        report(agent, first, channel.Started())
        state, huge = (upload(own, tmp_path, content, first) for content in (b"state", bytes(2 << 20)))
        upload(own, tmp_path, b"both an input and in a checkpoint", first)
        report(agent, first, whole := checkpointed(1, state, given))
        report(agent, first, checkpointed(2, state, entry_for("unsent", b"never sent")))
        report(agent, first, checkpointed(3, huge))
        report(agent, first, EVICTED)

        offer = agent.hear(channel.Offer)
        assert offer.resume == whole.generation
        assert download(own, state, offer.attempt) == b"state"
        assert refusal(download, own, state, first).status == 403
        assert refusal(download, own, huge, offer.attempt).status == 404

        for view in (["q"], ["q", "-nobatch"], ["why", "1"]):
            assert "past your quota of 1 MiB" in (shown := researcher.run(*view))
            assert ("KEPT" in shown) == ("-nobatch" in view)
        ((warning,),) = (entry["warnings"] for entry in json.loads(researcher.run("why", "1", "--json")))
        assert warning["job"] == [1, 0]
        assert f"Job 1.0: {warning['text']}" in shown
        researcher.run("rm", "1")
        report(agent, offer.attempt, EVICTED)
        wait_until(lambda: not (store / state.sha256).exists(), "the checkpoint to leave the store")
        wait_until(lambda: not (store / huge.sha256).exists(), "the one that was refused to leave it too")
        assert download(user, given) == b"both an input and in a checkpoint"
