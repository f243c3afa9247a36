"""What each release stored and sent, as kept in `tests/fixtures`, and callers of other releases."""

import json
import sys

import msgspec
import pytest

from idlepool.protocol import channel, versions
from idlepool.protocol.api import Role
from idlepool.protocol.credentials import load_credentials, save_credentials
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobStatus
from rigs import kept_files, kept_messages
from rigs.api_callers import played_agent, refusal
from rigs.kept_release import LATER, RELEASES
from rigs.pool import ALWAYS, Pool, Researcher, Workstation
from rigs.waiting import wait_until

TERMINATED = 5


def messages_of(release):
    return json.loads((release / "messages.json").read_text())


STILL_SPOKEN = [
    release
    for release in RELEASES
    if not versions.mismatch(versions.Span.parse(messages_of(release)["protocol"]), versions.SPOKEN)
]
each_spoken = pytest.mark.parametrize("release", STILL_SPOKEN, ids=lambda path: path.name)


@pytest.fixture(scope="module")
def shared_pool(tmp_path_factory):
    with Pool(tmp_path_factory.mktemp("pool")) as pool:
        pool.manager.start()
        yield pool


def test_the_last_release_is_still_spoken():
    assert RELEASES[-1] in STILL_SPOKEN


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_pool_that_a_release_left_in_mid_work_runs_to_the_end(release, tmp_path):
    with Pool(tmp_path) as pool:
        workstation, researcher = pool.account(Workstation, "workstation"), pool.account(Researcher, "researcher")
        kept_files.lay_out(release / "pool", tmp_path)
        pool.manager.start("--listen", "127.0.0.1:0")
        for home in (workstation.home, researcher.home):
            save_credentials(home, msgspec.structs.replace(load_credentials(home), addresses=(pool.manager.address,)))
        found = {job.get("Arguments", "").partition(" ")[0] or "DAG": job for job in researcher.jobs()}
        assert {name: JobStatus(job["JobStatus"]).name.lower() for name, job in found.items()} == {
            **dict.fromkeys(("idle", "sweep-0", "sweep-1", "second", "checkpointed"), "idle"),
            **dict.fromkeys(("running", "DAG"), "running"),
            "held": "held",
            "undelivered": "completed",
        }
        assert not (researcher.folder / "undelivered.out").exists()
        workstation.name = LATER
        workstation.set_policy(ALWAYS)
        workstation.start()
        researcher.run("release", found["held"]["ClusterId"])
        researcher.run("wait", *(job["ClusterId"] for job in found.values()))
        ended_on = dict.fromkeys(("history", "first", "undelivered"), "workstation")
        ended_on |= dict.fromkeys(("idle", "held", "running", "checkpointed", "second", "third"), LATER)
        ended_on |= dict.fromkeys(("sweep-0", "sweep-1"), LATER)
        for name, machine in ended_on.items():
            saved = "saved on workstation\n" if name == "checkpointed" else ""
            assert researcher.read(f"{name}.out") == f"{saved}{name} ended on {machine}\n"
            assert researcher.events(f"{name}.log").count(TERMINATED) == 1
        assert [job["ExitCode"] for job in researcher.json("history")] == [0] * (len(ended_on) + 1)


def is_within(earlier, now):
    if isinstance(earlier, dict):
        return all(name in now and is_within(value, now[name]) for name, value in earlier.items())
    if isinstance(earlier, list):
        return len(earlier) <= len(now) and all(map(is_within, earlier, now))
    return earlier == now


@each_spoken
def test_all_that_a_release_sends_is_read_and_all_that_it_reads_is_still_sent(release):
    kinds = kept_messages.structures()
    for name, samples in messages_of(release)["structures"].items():
        for sample in samples.values():
            sent_on = msgspec.json.encode(msgspec.json.decode(json.dumps(sample), type=kinds[name]))
            assert is_within(sample, json.loads(sent_on)), name


def test_a_field_that_a_later_release_adds_is_passed_over():
    kinds = kept_messages.structures()
    for name, samples in kept_messages.samples()["structures"].items():
        usual = samples["most"]
        later = usual | {"added_later": [1]} if isinstance(usual, dict) else [*usual, "added later"]
        assert len({repr(msgspec.json.decode(json.dumps(each), type=kinds[name])) for each in (usual, later)}) == 1


@each_spoken
def test_each_route_of_a_release_answers_its_bodies(release, shared_pool):
    messages = messages_of(release)
    del messages["routes"]["/v1/remote-files/questions"]  # It answers only at the end of a long poll.
    for number, (path, route) in enumerate(messages["routes"].items()):
        is_machine = route["role"] == Role.MACHINE
        account = (
            shared_pool.workstation(f"{release.name}-{number}", start=False) if is_machine else shared_pool.manager
        )
        with account.client(Role.MACHINE, Role.ADMIN) as client:
            client._headers[versions.HEADER] = messages["protocol"]
            try:
                client._request("POST", path.removeprefix("/v1/"), json.dumps(route["body"]).encode)
            except Refused as refused:  # The samples name jobs and members that this pool does not have.
                assert refused.status != 426, path
                assert not any(sign in refused.cause for sign in ("cannot read", "does not offer")), path


@each_spoken
def test_an_agent_of_a_release_is_answered_and_an_unknown_message_costs_it_nothing(release, shared_pool):
    samples = messages_of(release)["structures"]
    with played_agent(shared_pool.workstation(f"played-{release.name}", start=False)) as agent:
        for size in ("least", "most"):
            for name, answer in (("Hello", "LeaseGranted"), ("Heartbeat", "LeaseGranted"), ("Report", "Acknowledged")):
                agent.say({"type": "AddedLater", "about": 1})
                agent.say(samples[f"channel.{name}"][size])
                agent.hear(getattr(channel, answer))


def test_only_an_unknown_kind_of_message_is_passed_over():
    read = versions.MessageReader(channel.FromManager | channel.Peek)
    assert read(b'{"type": "AddedLater"}') is None
    assert read(b'{"type": "Demand", "waiting": true, "added_later": 1}') == channel.Demand(True)
    for malformed in (b'{"type": "Demand"}', b"{}", b"[]", b"{"):
        with pytest.raises(msgspec.DecodeError):
            read(malformed)


def test_a_route_that_a_later_release_adds_is_refused_in_words(shared_pool):
    with shared_pool.manager.client() as client:
        assert "Have the manager upgraded" in str(refusal(client.call, "added-later", None, object))


def speaking(oldest, newest):
    """Runs the real program, but for the protocols that it names."""
    program = f"from idlepool.protocol import versions as v; v.SPOKEN = v.Span({oldest}, {newest})"
    return sys.executable, "-c", f"{program}; import sys, idlepool.cli; del sys.argv[1]; idlepool.cli.main()"


def test_a_release_that_is_too_far_off_is_told_so_and_shown_until_it_is_upgraded(shared_pool):
    oldest, newest = versions.SPOKEN
    workstation = shared_pool.workstation("ancient", start=False)
    workstation.launcher = speaking(newest + 1, newest + 2)
    assert "idlepool here is too new for the manager" in workstation.refused("status")
    with played_agent(workstation):
        pass
    workstation.launcher = speaking(oldest - 1, oldest - 1)
    workstation.start(connected=False)
    wait_until(lambda: "Upgrade idlepool here" in str(workstation.status()), "its owner to be told")
    shown = shared_pool.manager.run("status", "ancient")
    assert "Incompatible" in shown
    assert "idlepool on ancient is too old for the manager" in " ".join(shown.split())
    assert shared_pool.manager.log().count("Turned away: idlepool on ancient is too old") == 1
    workstation.stop()
    workstation.launcher = speaking(newest, newest + 1)
    workstation.start()
    ad = shared_pool.manager.machines()["ancient"]
    assert (ad["Protocol"], ad["State"] == "Incompatible") == (newest + 1, False)
    workstation.stop()
