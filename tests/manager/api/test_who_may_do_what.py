"""Every route and every agent message, put to a real manager by each kind of caller."""

import itertools
import time
from collections.abc import Callable
from contextlib import contextmanager
from types import SimpleNamespace
from typing import NamedTuple, get_args

import msgspec
import pytest
from websockets.exceptions import ConnectionClosed

from idlepool.formats.userlog import RunUsage
from idlepool.manager.server import ROUTES
from idlepool.protocol import channel
from idlepool.protocol.access import members
from idlepool.protocol.api import (
    Action,
    DeliveryRequest,
    Hashes,
    HistoryQuery,
    Reservation,
    Role,
    Selection,
    WaitRequest,
)
from idlepool.protocol.catching_up import CatchUp, Ending
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobId, JobPattern
from idlepool.protocol.remote_files import Answer, Question, Reply
from idlepool.protocol.tail import Tail, TailRequest
from rigs.api_callers import entry_for, played_agent, submission, submit, upload
from rigs.manager_bench import advert
from rigs.own_manager import DAY

SECRET = "kept-secret"
INPUT = entry_for("data", SECRET.encode())
HASH = "{sha256:[0-9a-f]{64}}"
ANYONE, MEMBERS, SUBMITTERS = None, {Role.MACHINE, Role.USER, Role.ADMIN}, {Role.USER, Role.ADMIN}
ADMIN, MACHINE = {Role.ADMIN}, {Role.MACHINE}


class Row(NamedTuple):
    open_to: set | None
    aimed: Callable | None = None
    """A body that is aimed at someone else's job. None for a route that can name no job and no file."""
    status: int = 200
    """What the other user, or the other workstation, is answered."""
    body: str | None = None


def theirs(job, **details):
    return Selection([JobPattern(job.cluster)], **details)


def own_report(scene):
    return channel.Report(scene.local_attempt, 1, time.time(), channel.Started())


TABLE = {
    "POST authority": Row(ANYONE),
    "POST enrol": Row(ANYONE),
    "POST dashboard/sign-in": Row(ANYONE),
    "POST dashboard/link": Row(SUBMITTERS),
    "POST dashboard/sign-out": Row(SUBMITTERS),
    "POST overview/me": Row(SUBMITTERS),
    "POST overview/machines": Row(SUBMITTERS, lambda s: {}),
    "POST overview/batches": Row(SUBMITTERS, lambda s: {"everyone": True}),
    "POST overview/batch": Row(SUBMITTERS, lambda s: {"batch": s.held.cluster}),
    "POST overview/job": Row(SUBMITTERS, lambda s: s.gone, 403),
    "POST invite": Row(ADMIN),
    "POST revoke": Row(ADMIN),
    "POST members": Row(ADMIN),
    "POST groups": Row(ADMIN),
    "POST groups/change": Row(ADMIN),
    "POST forget": Row(ADMIN),
    "POST access": Row(ADMIN),
    "POST audit": Row(ADMIN),
    "POST shares/adjust": Row(ADMIN),
    "POST machines/drain": Row(ADMIN),
    "POST overflow": Row(ADMIN),
    "POST overflow/set": Row(ADMIN),
    "POST overflow/off": Row(ADMIN),
    "POST storage/quota": Row(ADMIN),
    "POST scrapers": Row(ADMIN),
    "GET /health": Row(ANYONE),
    "GET /metrics": Row({Role.SCRAPER, Role.ADMIN}),
    "POST trends/pool": Row(SUBMITTERS, lambda s: {}),
    "POST trends/users": Row(SUBMITTERS, lambda s: {}),
    "POST usage": Row(SUBMITTERS, lambda s: {}),
    "POST usage/csv": Row(SUBMITTERS, lambda s: {}),
    "POST storage": Row(SUBMITTERS, lambda s: None),
    "POST leave": Row(MACHINE),
    "GET agent": Row(MACHINE),
    "POST machines": Row(MEMBERS, lambda s: None),
    "POST machines/known": Row(SUBMITTERS, lambda s: None),
    "POST shares": Row(SUBMITTERS, lambda s: None),
    "POST prospects": Row(SUBMITTERS, lambda s: {"ClusterId": s.running.cluster, "Owner": s.alice.name}),
    "POST jobs": Row(SUBMITTERS, lambda s: Selection(everyone=True)),
    "POST jobs/batches": Row(SUBMITTERS, lambda s: Selection(everyone=True)),
    "POST jobs/history": Row(SUBMITTERS, lambda s: HistoryQuery(Selection(everyone=True), 100)),
    "POST jobs/wait": Row(SUBMITTERS, lambda s: WaitRequest(theirs(s.held), 0)),
    "POST jobs/act": Row(SUBMITTERS, lambda s: Action("remove", theirs(s.running)), 403),
    "POST jobs/tail": Row(SUBMITTERS, lambda s: TailRequest(JobPattern(*s.running)), 403),
    "POST why": Row(SUBMITTERS, lambda s: JobPattern(*s.gone), 403),
    "POST clusters/reserve": Row(SUBMITTERS, lambda s: Reservation(s.key)),
    "POST clusters/give-back": Row(SUBMITTERS, lambda s: Reservation(s.key)),
    "POST clusters/submit": Row(SUBMITTERS, lambda s: s.unsent, 400),
    "POST deliveries": Row(SUBMITTERS, lambda s: DeliveryRequest(0, 0, [(s.running, 1)], [(s.idle, "no room")])),
    "POST deliveries/catch-up": Row(SUBMITTERS, lambda s: CatchUp([Ending(s.running, 1, 0, None)], [])),
    "POST local-jobs/report": Row(SUBMITTERS, lambda s: [own_report(s)]),
    "POST files/missing": Row(SUBMITTERS, lambda s: Hashes([INPUT.sha256]), body=f'["{INPUT.sha256}"]'),
    f"GET files/{HASH}": Row(MEMBERS, lambda s: None, 404),
    f"PUT files/{HASH}": Row(MEMBERS, lambda s: b"counterfeit", 400),
    f"POST files/{HASH}/received": Row(MEMBERS, lambda s: INPUT.size, body="0"),
    f"POST files/{HASH}/check": Row(MEMBERS, lambda s: None, 404),
    "POST remote-files/ask": Row(MACHINE, lambda s: s.question, 403),
    "POST remote-files/reply": Row(SUBMITTERS, lambda s: Reply(s.question, Answer())),
    "POST remote-files/questions": Row(SUBMITTERS),  # It is a long poll, so it has a test of its own.
}

NEWS = (
    channel.Started(),
    channel.Suspended(1),
    channel.Resumed(),
    channel.Progressed(RunUsage(peak_memory_kib=1 << 20)),
    channel.Transferring("output", True),
    channel.Checkpointed(Generation(1, Outputs(), 5), RunUsage()),
    channel.Declined("not here"),
    channel.Evicted("the owner is back", 1011, RunUsage()),
    channel.Faulted("it is broken", 6, 0, RunUsage()),
    channel.Finished(0, None, RunUsage(), Outputs()),
)
MESSAGES = {
    **{type(news): lambda s, news=news: channel.Report(s.attempt, 1000, time.time(), news) for news in NEWS},
    channel.Hello: lambda s: channel.Hello(s.desk.name, advert(), (s.attempt,), 0),
    channel.Advert: lambda s: advert(f'Name = "{s.desk.name}"'),
    channel.Heartbeat: lambda s: channel.Heartbeat(0),
    channel.Peeked: lambda s: channel.Peeked(0, 0, b"forged"),
}
_sources = (f"127.0.{number >> 8}.{number & 255}" for number in itertools.count(257))
"""So that no failed login is throttled for another's."""


@pytest.fixture(scope="module")
def outsiders(own):
    """For each caller that is no member, its token and a word of why it is refused."""
    found = {"no token": ("", "does not know"), "unknown": ("guéss", "does not know")}
    found["an invite's secret"] = (own.invite(Role.ADMIN, "unused").secret, "does not know")
    for role in Role:
        found[f"expired {role}"] = (own.member(role, days=1).token, "has expired")
        leaver = own.member(role)
        own.admin.client.revoke(next(each.id for each in members(own.admin.client) if each.name == leaver.name))
        found[f"revoked {role}"] = (leaver.token, "has been revoked")
    own.set_clock(own.ahead + 2 * DAY)
    return found


@pytest.fixture(scope="module")
def scene(own, tmp_path_factory):
    """Alice has a job in each state, with her secret all through them. Bob has one on another workstation."""
    s = SimpleNamespace(key="k" * 16)
    s.alice, s.bob, s.scraper = own.member(Role.USER), own.member(Role.USER), own.scraper()
    s.desk, s.other, s.spare = (own.member(Role.MACHINE) for _ in range(3))
    alice = s.alice.client
    upload(alice, tmp_path_factory.mktemp("input"), SECRET.encode())
    private = dict.fromkeys(("Environment", "Arguments", "Cmd", "Iwd", "Out", "Custom"), f"/{SECRET}")

    def job(**details):
        return JobId(submit(alice, files=(INPUT,), **private, **details), 0)

    s.running, s.held, s.gone, local = job(runs_on=s.desk.name), job(), job(), job(JobUniverse=12)
    s.idle = job(Requirements=f'/Expr(TARGET.OpSys == "{SECRET}")/')
    alice.act(Action("hold", theirs(s.held), SECRET))
    alice.act(Action("remove", theirs(s.gone), SECRET))
    waiting = alice.deliveries(DeliveryRequest(0, 0, [(s.gone, 2), (s.held, 2)])).local_jobs
    (s.local_attempt,) = (each.attempt for each in waiting if each.attempt.job == local)
    s.unsent = submission(alice, key=s.key)
    submit(s.bob.client, runs_on=s.other.name)
    with played_agent(s.desk) as s.agent, played_agent(s.other) as other:
        s.attempt, s.others_attempt = s.agent.hear(channel.Offer).attempt, other.hear(channel.Offer).attempt
        s.agent.say(channel.Report(s.attempt, 1, time.time(), channel.Started()))
        s.agent.hear(channel.Acknowledged)
        s.question = Question(s.attempt, "notes")
        yield s


@contextmanager
def nothing_of_hers_changes(scene):
    def state():
        alice = scene.alice.client
        jobs = [{name: ad[name] for name in ad if name != "IdleReason"} for ad in alice.jobs(Selection())]
        return jobs, alice.deliveries(DeliveryRequest(0, 0)), alice.reserve_cluster(scene.key)

    before = state()
    yield
    assert state() == before


def test_every_route_has_a_row():
    assert {f"{route.method} {route.path.removeprefix('/v1/')}" for route in ROUTES} == set(TABLE)


def test_every_message_of_an_agent_has_a_row():
    kinds = {*get_args(channel.FromAgent), *get_args(channel.News), channel.Peeked} - {channel.Report}
    assert kinds == set(MESSAGES)


@pytest.mark.parametrize("route", TABLE)
def test_a_route_admits_its_roles_and_nobody_else(own, scene, outsiders, route):
    open_to, route = TABLE[route].open_to, route.replace(HASH, INPUT.sha256)
    for who, (token, word) in outsiders.items():
        status, answer = own.ask(token, route, b"nonsense", source=next(_sources))
        assert (status == 401 and word in answer) if open_to else status in (200, 400), (who, status, answer)
    callers = {Role.ADMIN: own.admin, Role.USER: scene.bob, Role.MACHINE: scene.spare, Role.SCRAPER: scene.scraper}
    for role, caller in callers.items():
        status, answer = own.ask(caller.token, route, b"nonsense")
        assert (status == 403 and "not open to" in answer) == (role not in (open_to or set(Role))), (role, answer)
        assert status != 401 and status < 500


@pytest.mark.parametrize("route", [route for route, row in TABLE.items() if row.aimed])
def test_a_route_shows_and_changes_nothing_of_someone_elses_job(own, scene, route):
    row, route = TABLE[route], route.replace(HASH, INPUT.sha256)
    callers = {Role.USER: scene.bob, Role.MACHINE: scene.other}
    with nothing_of_hers_changes(scene):
        for role in row.open_to & callers.keys():
            status, answer = own.ask(callers[role].token, f"{route}?attempt={scene.others_attempt}", row.aimed(scene))
            assert status == row.status, answer
            assert SECRET not in answer and row.body in (None, answer)
        if INPUT.sha256 in route:
            assert own.ask(scene.other.token, f"{route}?attempt={scene.attempt}", row.aimed(scene))[0] == 403


@pytest.mark.parametrize(
    "route",
    ["jobs", "jobs/batches", "jobs/history", "jobs/wait", "why", "deliveries", "overview/batch", "overview/job"],
)
def test_the_same_question_does_show_the_secret_to_her(own, scene, route):
    body = DeliveryRequest(0, 0) if route == "deliveries" else TABLE[f"POST {route}"].aimed(scene)
    word = '"cursor"' if route == "deliveries" else SECRET
    assert word in own.ask(scene.alice.token, f"POST {route}", body)[1]
    assert word not in own.ask(own.member(Role.USER).token, f"POST {route}", body)[1]


@pytest.mark.parametrize("name", ["Environment", "HoldReason", "RemoveReason", "IdleReason", "MY.Custom"])
def test_neither_a_constraint_nor_a_column_reads_what_is_hidden(scene, name):
    def found(client):
        matching = Selection(everyone=True, constraint=f'regexp("{SECRET}", {name})')
        column = Selection(everyone=True, attributes=[name])
        shown = client.jobs(column) + client.history(column, 100)
        return bool(client.jobs(matching) + client.history(matching, 100)), SECRET in str(shown)

    assert found(scene.alice.client) == (True, True)
    assert found(scene.bob.client) == (False, False)


def test_a_question_about_her_folder_goes_to_her_alone_and_only_she_can_answer(own, scene):
    def questions(caller):
        return msgspec.json.decode(own.ask(caller.token, "POST remote-files/questions", [])[1], type=list[Question])

    bobs = Question(scene.others_attempt, "his")
    with (
        own.calling(scene.desk.token, "POST remote-files/ask", scene.question) as asking,
        own.calling(scene.other.token, "POST remote-files/ask", bobs),
    ):
        assert questions(scene.alice) == [scene.question]
        assert questions(scene.bob) == [bobs]
        own.ask(scene.bob.token, "POST remote-files/reply", Reply(scene.question, Answer(is_unreadable=True)))
        own.ask(scene.alice.token, "POST remote-files/reply", Reply(scene.question, Answer()))
        assert asking.getresponse().read() == b"{}"
        own.ask(scene.bob.token, "POST remote-files/reply", Reply(bobs, Answer((INPUT,))))
    assert own.ask(scene.other.token, f"GET files/{INPUT.sha256}?attempt={scene.others_attempt}")[0] == 404


def heard_out(agent):
    agent.say(channel.Heartbeat(7))
    while agent.hear(channel.LeaseGranted).asked_at != 7:
        pass


@pytest.mark.parametrize("kind", MESSAGES, ids=lambda kind: kind.__name__)
def test_a_message_changes_nothing_of_another_workstations_job(own, scene, kind):
    with nothing_of_hers_changes(scene), played_agent(own.member(Role.MACHINE)) as intruder:
        intruder.say(MESSAGES[kind](scene))
        heard_out(intruder)
        assert own.manager.machines()[scene.desk.name]["Label"] == scene.desk.name


@pytest.mark.parametrize("kind", MESSAGES, ids=lambda kind: kind.__name__)
def test_a_message_from_a_workstation_that_has_just_been_revoked_is_not_heard(own, kind):
    alice, desk = own.member(Role.USER), own.member(Role.MACHINE)
    submit(alice.client, runs_on=desk.name)
    with played_agent(desk) as agent:
        its_own = SimpleNamespace(alice=alice, desk=desk, key="k" * 16, attempt=agent.hear(channel.Offer).attempt)
        own.admin.client.revoke(desk.name)
        with nothing_of_hers_changes(its_own), pytest.raises(ConnectionClosed):
            agent.say(MESSAGES[kind](its_own))
            heard_out(agent)
    assert desk.name not in own.manager.machines()


def test_only_the_workstation_that_was_asked_can_answer_a_tail(own, scene):
    with own.calling(scene.alice.token, "POST jobs/tail", TailRequest(JobPattern(*scene.running))) as tailing:
        while (peek := msgspec.json.decode(scene.agent.socket.recv(20)))["type"] != "Peek":
            pass
        with played_agent(own.member(Role.MACHINE)) as intruder:
            intruder.say(channel.Peeked(peek["question"], 0, b"forged"))
            heard_out(intruder)
        scene.agent.say(channel.Peeked(peek["question"], 0, b"true"))
        assert msgspec.json.decode(tailing.getresponse().read(), type=Tail).data == b"true"


@pytest.mark.parametrize("named_in", ["checkpoint", "result"])
def test_a_workstation_cannot_get_at_another_file_of_its_jobs_user_by_naming_its_hash(own, tmp_path, named_in):
    alice, desk = own.member(Role.USER), own.member(Role.MACHINE)
    upload(alice.client, tmp_path, SECRET.encode())
    submit(alice.client, runs_on=desk.name)
    with played_agent(desk) as agent:
        attempt = agent.hear(channel.Offer).attempt
        file = f"files/{INPUT.sha256}"
        assert own.ask(desk.token, f"POST {file}/received?attempt={attempt}", INPUT.size) == (200, "0")
        assert own.ask(desk.token, f"PUT {file}?attempt={attempt}", b"counterfeit")[0] == 400
        agent.say(channel.Report(attempt, 1, time.time(), channel.Started()))
        if named_in == "result":
            agent.finish(attempt, Outputs(files=(INPUT,)))
        else:
            saved = channel.Checkpointed(Generation(1, Outputs(files=(INPUT,)), 5), RunUsage())
            agent.say(channel.Report(attempt, 2, time.time(), saved))
        heard_out(agent)
        assert own.ask(desk.token, f"GET {file}?attempt={attempt}")[0] in (403, 404)
        assert not any(each.outputs for each in alice.client.deliveries(DeliveryRequest(0, 0)).deliveries)
