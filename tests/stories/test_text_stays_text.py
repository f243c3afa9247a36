"""Awkward text, through the fields that a user or a workstation fills in, to each place where it is shown or kept."""

import json
import re
import sqlite3
import sys
import time
from contextlib import closing

import click
import pytest

from idlepool import cli
from idlepool.classad import ClassAd
from idlepool.classad.printer import quote
from idlepool.errors import UserError
from idlepool.formats.userlog import RunUsage
from idlepool.manager.api.relay import Asked, Dealings, Relay
from idlepool.protocol import channel
from idlepool.protocol.api import Action, DeliveryRequest, Enrolled, EnrolRequest, InviteRequest, Role, Selection
from idlepool.protocol.files import FileEntry, Outputs
from idlepool.protocol.ids import AttemptId, JobId, JobPattern
from idlepool.protocol.invite import Invite
from idlepool.protocol.remote_files import Question
from idlepool.submitter.destination import Destination
from idlepool.submitter.parcels import Parcel, send
from rigs.api_callers import played_agent, submission
from rigs.manager_bench import advert
from rigs.waiting import wait_until

STEERS = "\x1b[2J\x1b]0;title\x07\x9b31m\x08\x7f\u202egnp.exe\u2066"
FORGES = "\n...\n005 (001.000.000) FORGED\r006 (001.000.000) FORGED\u2028007 (001.000.000) FORGED\x85"
INJECTS = '\'); DROP TABLE jobs; -- %s {0} [red]"; Forged = true; x = "'
AWKWARD = {
    "for terminals, logs and SQL": f"MARK{STEERS}{FORGES}{INJECTS}",
    "like an expression": "/Expr(MARK + )/",
    "with a NUL": "MARK\0",
    "very long": "MARK" + "\x1b" * 300_000,
}
OF_A_JOB = (
    *("JobBatchName", "Arguments", "DAGNodeName", "Note", "AccountingGroup", "Owner", "RemoteHost"),
    *("IdleReason", "HoldReason", "DisconnectReason", "DAG_Absence", "LostWorkAdvice", "CheckpointProblem"),
)
OF_A_MACHINE = ("OpSys", "Arch", "State", "Activity", "Sandbox", "Reason", "Name", "TokenAlsoUsedAt")
FORMS = ("", "--json", "--long", "-af:jh JobBatchName HoldReason VacateReason Reason", "-af:r Note State")
VIEWS = (
    *(f"{command} {form}" for command in ("q", "history", "status") for form in FORMS),
    *("q --nobatch", "q --hold", "q --run", "q --idle", "status --server", "status --claimed"),
    *("why 1", "why 1 --json", "tail 1.0", "wait 1 --timeout 0", "userprio", "userprio --json"),
)


def assert_inert(text, where):
    """Nothing in it steers a terminal, and no line of it was begun by the awkward text."""
    assert not [each for each in text if not each.isprintable() and each not in "\n\t"], (where, text[:3000])
    assert not re.search(r"(?m)^\s*00\d \S+ FORGED", text), (where, text[:3000])


@pytest.fixture
def terminal(monkeypatch, capsys):
    """Runs a command in this process, with nothing stripped from its output, as on a terminal."""
    monkeypatch.setattr(click.utils, "should_strip_ansi", lambda *_: False)

    def run(account, *words):
        monkeypatch.setenv("IDLEPOOL_HOME", str(account.home.state))
        monkeypatch.chdir(account.folder)
        monkeypatch.setattr(sys, "argv", ["idlepool", *words])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        said = "".join(capsys.readouterr()) + (ending.value.code if isinstance(ending.value.code, str) else "")
        assert_inert(said, words)
        return said

    return run


def submit(user, text, **attributes):
    """By the route, since `idlepool submit` would refuse some of this, and a user need not use it."""
    ad = ClassAd(dict.fromkeys(OF_A_JOB, text) | {"Cmd": f"/bin/{text}", "Iwd": str(user.folder)} | attributes)
    with user.client() as client:
        (cluster,) = submission(client, runs_on="desk", **ad.to_json()).clusters
        destination = Destination(str(user.folder), log=str(user.folder / "job.log"))
        send(user.home, Parcel([cluster], {cluster.id: [destination]}, []), client.submit)


@pytest.mark.parametrize(
    "kind", [kind if not at else pytest.param(kind, marks=pytest.mark.slow) for at, kind in enumerate(AWKWARD)]
)
def test_awkward_text_stays_text(pool, terminal, kind):
    text, usage = AWKWARD[kind], RunUsage()
    in_ads = text.replace("\0", "")[:200]  # An ad that holds more is refused as it comes.
    alice, desk = pool.researcher("alice"), pool.workstation("desk", start=False)

    def look(*views_with_it, but=""):
        said = {view.strip(): terminal(alice, *view.split()) for view in VIEWS if view != but}
        assert not [(view, said[view]) for view in views_with_it if "MARK" not in said[view]]
        ads = [ad for view in ("q", "history", "status") for ad in json.loads(said[f"{view} --json"])]
        assert ads and not any("Forged" in ClassAd.from_json(ad) for ad in ads)

    def report(attempt, news, number=channel.OUTCOME_NUMBER):
        agent.say(channel.Report(attempt, number, time.time(), news))
        agent.hear(channel.Acknowledged)

    def started():
        report(attempt := agent.hear(channel.Offer).attempt, channel.Started(), 1)
        return attempt

    def act(verb, **details):
        with alice.client() as client:
            assert client.act(Action(verb, Selection([JobPattern(1)]), **details))

    machine = "; ".join(f"{name} = {quote(in_ads)}" for name in OF_A_MACHINE)
    with played_agent(desk, machine) as agent:
        submit(alice, in_ads)
        with alice.client() as client:
            client.deliveries(DeliveryRequest(0, 0, [], [(JobId(1, 0), text[:2000])]))
            assert "MARK" in client.jobs(Selection())[0]["DeliveryProblem"]
        report(agent.hear(channel.Offer).attempt, channel.Declined(text))
        look("q", "status", "q --long")
        report(started(), channel.Evicted(text, 0, usage))
        attempt = started()
        look("q --json", but="tail 1.0")
        report(attempt, channel.Faulted(text, 13, 0, usage))
        look("q --hold", "why 1", "tail 1.0", "wait 1 --timeout 0")
        agent.say(advert(f"{machine}; Start = false; Available = false"))
        act("edit", changes=ClassAd(dict.fromkeys(("JobBatchName", "Note"), in_ads)).to_json())
        act("release", reason=text[:200])
        act("hold", reason=text[:200])
        look("q --hold")
        act("release")
        agent.say(advert(f'{machine}; Label = "desk"'))
        names = (FileEntry(f".{in_ads.replace('/', '')}"),)
        report(started(), channel.Finished(0, None, usage, Outputs(files=names), left_behind=text))
        alice.run("wait", "1")
    look("history --long")

    with pool.manager.client(Role.ADMIN) as admin:
        with pytest.raises(UserError):
            admin.invite(InviteRequest(Role.USER, text, 1, 60))
        assert "MARK" in terminal(pool.manager, "revoke", in_ads)
        secret = Invite.parse(admin.invite(InviteRequest(Role.MACHINE, "", 1, 60))).secret
        admin.call("enrol", EnrolRequest(secret, "k" * 32, in_ads, None), Enrolled)
    for view in ("members", "audit"):
        assert "MARK" in terminal(pool.manager, view)

    (job,) = json.loads(terminal(alice, "history", "--json"))
    assert ClassAd.from_json(job).evaluate("Note") == in_ads
    assert alice.events() == [0, 1, 4, 1, 12, 33, 33, 13, 12, 13, 1, 5]
    log, shadow_log = alice.read("job.log"), (alice.home.shadow_folder / "shadow.log").read_text()
    assert log.splitlines().count("...") == len(alice.all_events())
    for where, written in {"user log": log, "manager": pool.manager.log(), "shadow": shadow_log}.items():
        assert "MARK" in written, where
        assert_inert(written, where)
    with closing(sqlite3.connect(pool.manager.home.manager_folder / "queue.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM jobs").fetchone()


def test_the_name_of_an_awaited_file_fits_an_ad():
    attempt, relay = AttemptId(1, 0, 1, 1), Relay()
    relay.dealings[attempt] = Dealings("desk", "home", {Question(attempt, "MARK\0"): Asked(0, 0)})
    assert "MARK" in str(ClassAd({"WaitingForFile": relay.awaited(attempt, 1000)}))


@pytest.mark.slow
def test_a_jobs_text_stays_text_on_its_workstation(pool, terminal):
    text, alice, desk = AWKWARD["for terminals, logs and SQL"], pool.researcher("alice"), pool.workstation("desk")
    submit(alice, text, Requirements=True, TransferExecutable=False, Arguments="")
    wait_until(lambda: "is held" in terminal(alice, "q", "--nobatch"), desk.log, interval=0.1)
    terminal(alice, "wait", "1")
    for view in ("here", "here --json", "status"):
        terminal(desk, *view.split())
    assert "Job 1.0 of alice" in desk.log() and "MARK" in alice.read("job.log")
    assert_inert(desk.log(), "agent")
    assert_inert(alice.read("job.log"), "user log")
