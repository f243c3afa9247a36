import asyncio
import os

import pytest

from idlepool.protocol.grants import Grants
from idlepool.workstation.findings import Verdict
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.sandbox.examination import examine
from idlepool.workstation.sandbox.job import Job
from idlepool.workstation.sandbox.launcher import landlock
from idlepool.workstation.sandbox.scratch import ScratchRoot


@pytest.fixture
def findings(tmp_path):
    root = ScratchRoot(wished_for := tmp_path / "home" / "scratch")
    yield lambda grants: {each.topic: each for each in asyncio.run(examine(wished_for, grants))}
    assert os.listdir(root.path) == [], "a running agent's folder stays, with nothing added"
    wipe(root.path)


@pytest.mark.needs("bubblewrap")
def test_everything_holds_in_the_full_sandbox(findings):
    found = findings(Grants(readable=("/usr/share",)))
    assert "test job took" in found.pop("Priority").sentence  # Its verdict depends on how the tests were started.
    topics = ["Sandbox", "Limit on memory", "Limit on disk", "Limit on processes", "Freeze", "Confinement", "Grants"]
    assert {topic: each.verdict for topic, each in found.items()} == dict.fromkeys(topics, Verdict.HOLDS), found


def test_what_does_not_hold_is_named_with_a_fix(findings, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr(landlock, "version", lambda: 0)
    monkeypatch.setattr(Job, "freeze", lambda _: 0)
    found = findings(Grants(network=True))
    for topic in "Sandbox", "Freeze", "Confinement":
        assert (found[topic].verdict, bool(found[topic].fix)) == (Verdict.FAILS, True)
    assert found["Confinement"].sentence.count(",") == 3, "each of the four feats works without a sandbox"
    assert "needs the full sandbox" in found["Grants"].sentence
