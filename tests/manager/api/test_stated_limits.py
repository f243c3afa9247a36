"""The manager's own limits, put to it by a caller that checks nothing."""

import asyncio
import secrets
from contextlib import ExitStack
from http.client import HTTPSConnection
from types import SimpleNamespace

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from idlepool.errors import UserError
from idlepool.formats.submit.limits import MAX_GANG_NODES, MAX_JOBS
from idlepool.manager.api import admission
from idlepool.manager.api.crowding import MOST_OPEN_CALLS, against_crowding
from idlepool.protocol import channel
from idlepool.protocol.ad_limits import LARGEST_AD, Bulk
from idlepool.protocol.api import MAX_BODY_BYTES, Action, ProcSubmission, Selection, WaitRequest
from idlepool.protocol.credentials import load_credentials
from idlepool.protocol.files import MAX_FILES_PER_JOB, FileEntry
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import PARALLEL_UNIVERSE, JobPattern
from idlepool.protocol.tls import client_context
from rigs.api_callers import played_agent, refusal, submission, submit
from rigs.manager_bench import advert
from rigs.waiting import wait_until


def with_jobs(client, count, differences=None, **attributes):
    prepared = submission(client, **attributes)
    prepared.clusters[0].procs = [ProcSubmission(differences or {}, 0)] * count
    return prepared


def expression_of(characters):
    return f'/Expr(size("{"x" * (characters - 16)}"))/'


@pytest.fixture
def connect(shared_pool):
    credentials = load_credentials(shared_pool.manager.home)
    context = client_context(credentials.authority)
    context.check_hostname = False
    with ExitStack() as stack:

        def connected():
            connection = HTTPSConnection(credentials.addresses[0], context=context, timeout=60)
            stack.callback(connection.close)
            return connection

        yield connected


def test_too_many_jobs_in_one_submit_are_refused(alice):
    assert f"at most {MAX_JOBS:,}" in str(refusal(alice.submit, with_jobs(alice, MAX_JOBS + 1)))
    assert not alice.jobs(Selection())


def test_a_user_may_fill_the_queue_to_the_limit_whatever_others_have():
    def cluster(owner, size):
        return SimpleNamespace(record=SimpleNamespace(owner=owner), jobs=range(size), procs=range(size))

    most = admission.MAX_JOBS_OF_A_USER
    queue = SimpleNamespace(clusters={1: cluster("alice", most - MAX_JOBS), 2: cluster("bob", most - 1)})
    admission.check_counts(queue, "alice", [cluster("alice", MAX_JOBS)])
    with pytest.raises(UserError, match=f"at most {most:,}"):
        admission.check_counts(queue, "bob", [cluster("bob", 2)])


def test_a_parallel_job_may_have_only_so_many_nodes(alice):
    alice.submit(with_jobs(alice, MAX_GANG_NODES, JobUniverse=PARALLEL_UNIVERSE))
    too_many = with_jobs(alice, MAX_GANG_NODES + 1, JobUniverse=PARALLEL_UNIVERSE)
    assert f"at most {MAX_GANG_NODES:,} nodes" in str(refusal(alice.submit, too_many))


def test_a_job_may_have_only_so_many_files_with_names_only_so_long(alice):
    files = tuple(FileEntry(str(number)) for number in range(MAX_FILES_PER_JOB + 1))
    submit(alice, files=files[1:])
    assert f"length <= {MAX_FILES_PER_JOB}" in str(refusal(submit, alice, files=files))
    long_names = tuple(FileEntry(f"{number:04000}") for number in range(2100))
    assert "8 MiB" in str(refusal(submit, alice, files=long_names))


@pytest.mark.parametrize(
    ("at", "past"),
    [
        (Bulk(size=LARGEST_AD.size - 2), {"a": 1}),
        (Bulk(attributes=LARGEST_AD.attributes), {"a": 1}),
        (Bulk(expression_characters=LARGEST_AD.expression_characters), {"a": [1]}),
    ],
)
def test_an_ad_may_reach_each_limit_but_not_pass_it(at, past):
    at.plus({}).check("it")
    with pytest.raises(UserError, match="the limit is"):
        at.plus(past).check("it")


def test_an_ad_counts_with_its_clusters_in_a_submit_and_in_an_edit(alice):
    half = expression_of(LARGEST_AD.expression_characters // 2)
    assert "characters of expressions" in str(refusal(alice.submit, with_jobs(alice, 1, {"b": half}, a=half)))
    its = Selection([JobPattern(submit(alice, a=half))])
    assert alice.act(Action("edit", its, changes={"A": half}))
    assert "with this edit" in str(refusal(alice.act, Action("edit", its, changes={"b": half})))


def test_an_edit_that_would_be_copied_too_often_is_refused(alice):
    alice.submit(with_jobs(alice, 300))
    edit = Action("edit", Selection(), changes={"Note": "x" * 999_000})
    assert "Edit fewer jobs" in str(refusal(alice.act, edit))
    assert not alice.jobs(Selection(constraint="isString(Note)"))


def test_a_priority_cannot_be_an_expression(alice):
    assert "whole number" in str(refusal(submit, alice, jobprio="/Expr(1 + 1)/"))


def test_a_query_reads_a_jobs_own_expressions_through_its_clusters(alice):
    own = {"b": "/Expr(c + 1)/", "c": "/Expr(1 + 1)/", "d": "/Expr(2 + 2)/"}
    alice.submit(with_jobs(alice, 1, own, a="/Expr(b + 1)/"))
    for constraint in ("a == 4", 'eval(strcat("d", "")) == 4'):
        (job,) = alice.jobs(Selection(constraint=constraint, attributes=["a"]))
        assert job.keys() == {"ClusterId", "ProcId", "a", "b", "c"}


def test_q_gives_reasons_only_while_they_are_cheap(alice, desk):
    with played_agent(desk, "Available = false"):
        text = "x" * 800_000
        alice.submit(with_jobs(alice, 40, Text=text, Requirements="/Expr(size(Text) < ProcId)/"))
        reasons = [job["IdleReason"] for job in alice.jobs(Selection(attributes=["IdleReason"]))]
    assert "ruled out" in reasons[0]
    assert "`idlepool why JOB`" in reasons[-1]


def test_a_machine_whose_ad_is_too_large_stays_and_says_why(alice, desk):
    def reason():
        return next(ad.get("Reason", "") for ad in alice.machines() if ad["Name"] == desk.name)

    with played_agent(desk, f'Note = "{"x" * (255 << 10)}"') as agent:
        assert not reason()
        agent.say(advert(f'Note = "{"x" * (256 << 10)}"'))
        agent.say(channel.Heartbeat(0))
        agent.hear(channel.LeaseGranted)
        assert "the limit is 262,144" in reason()


def test_a_body_past_the_limit_is_refused_before_it_is_sent(alice, connect):
    connection = connect()
    connection.request(
        "POST", "/v1/jobs", None, {"Authorization": alice.enrolment, "Content-Length": MAX_BODY_BYTES + 1}
    )
    response = connection.getresponse()
    assert (response.status, f"{MAX_BODY_BYTES:,}" in response.read().decode()) == (413, True)


@pytest.mark.slow
def test_too_many_long_polls_are_refused_and_shut_out_no_other_call(alice, bob, connect):
    submit(alice)
    poll = msgspec.json.encode(WaitRequest(Selection(), 60))

    def open_polls(count):
        for _ in range(count):
            connect().request("POST", "/v1/jobs/wait", poll, {"Authorization": alice.enrolment})

    def is_refused():
        try:
            alice.wait(Selection(), 0)
        except Unreachable as obstacle:
            return f"{MOST_OPEN_CALLS} calls" in str(obstacle)
        open_polls(1)  # The last may have come while this call had its place.
        return False

    open_polls(MOST_OPEN_CALLS - 1)
    assert not is_refused()
    wait_until(is_refused, "a refusal")
    assert bob.wait(Selection(), 0).settled
    alice.reserve_cluster(secrets.token_hex(16))
    assert alice.open_clusters()
    alice.act(Action("remove", Selection()))


@pytest.mark.parametrize(
    "sent", [b"", b"POST / HTTP/1.1\r\nHost: x\r\n", b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nhalf"]
)
def test_a_caller_that_never_finishes_its_request_is_cut_off(sent):
    async def read(request):
        return web.Response(body=await request.read())

    async def story():
        application = web.Application(middlewares=[against_crowding(0.05)])
        application.router.add_post("/", read)
        server = TestServer(application)
        await server.start_server(keepalive_timeout=0.05)
        reader, writer = await asyncio.open_connection(server.host, server.port)
        writer.write(sent)
        try:
            return await asyncio.wait_for(reader.read(), 30)
        except ConnectionResetError:
            return b""
        finally:
            writer.close()
            await server.close()

    assert asyncio.run(story()) == b""
