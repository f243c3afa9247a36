"""What a real manager makes of bad requests, and what a caller can reach."""

import http.client
import secrets
import time
from contextlib import closing

import msgspec
import pytest
from websockets.exceptions import ConnectionClosed

from idlepool.protocol import channel
from idlepool.protocol.api import Action, DeliveryRequest, Refusal, Role, Selection
from idlepool.protocol.credentials import load_credentials
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobId, JobPattern, JobStatus
from idlepool.protocol.tls import client_context
from rigs.api_callers import download, entry_for, played_agent, refusal, submission, submit, upload


@pytest.fixture(scope="module")
def ask(shared_pool):
    """Sends bytes as they are, which the product's own client would not."""
    admin = load_credentials(shared_pool.manager.home)
    tokens = {"admin": admin.token(Role.ADMIN)}
    context = client_context(admin.authority)
    context.check_hostname = False

    def ask(caller, route, body=b"null"):
        method, path = route.split()
        headers = {"Authorization": f"Bearer {tokens[caller]}"} if caller in tokens else {}
        with closing(http.client.HTTPSConnection(admin.addresses[0], context=context, timeout=20)) as connection:
            connection.request(method, f"/v1/{path}", body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    return ask


def only(cluster):
    return Selection([JobPattern(cluster)])


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("POST jobs", b"{"),
        ("POST revoke", b'{"name": "caf\xe9"}'),
        ("POST enrol", b'{"secret": "\xff", "home_key": "", "host": ""}'),
        ("POST jobs/history", b'{"selection": {"patterns": [[18446744073709551615, 0]]}, "limit": 1}'),
        ("POST clusters/submit", b'{"host": "", "clusters": [{"ad": {"a": ' + b"[" * 100_000),
    ],
    ids=["cut short", "not UTF-8", "not UTF-8 from a stranger", "huge number", "deep"],
)
def test_nonsense_is_refused_in_words(ask, route, body):
    status, answer = ask("admin", route, body)
    assert status == 400
    assert "cannot read this request" in msgspec.json.decode(answer, type=Refusal).cause


def test_a_stranger_cannot_send_a_long_request(ask):
    assert ask("nobody", "POST enrol", b" " * 5000)[0] == 413


def test_an_agent_that_sends_what_is_not_text_is_hung_up_on(shared_pool, desk):
    with played_agent(desk) as agent, pytest.raises(ConnectionClosed):
        agent.socket.send(b'{"type": "Hello", "name": "\xff"}')
        agent.hear(channel.Offer)
    assert "Hanging up on " + desk.name in shared_pool.manager.log()


def test_only_the_owner_and_the_administrator_see_into_a_job_or_act_on_it(shared_pool, alice, bob):
    cluster = submit(alice, Environment="KEY=private", Owner="someone-else")
    (seen,) = bob.jobs(only(cluster))
    assert seen["Owner"].startswith("alice") and "Environment" not in seen
    assert alice.jobs(only(cluster))[0]["Environment"] == "KEY=private"
    bobs = submit(bob)
    assert refusal(bob.act, Action("remove", Selection([JobPattern(bobs), JobPattern(cluster)]))).status == 403
    assert bob.jobs(only(bobs))[0]["JobStatus"] == JobStatus.IDLE
    with shared_pool.manager.client() as admin:
        assert admin.act(Action("hold", only(cluster))) == [JobId(cluster, 0)]


def test_a_home_can_neither_read_nor_acknowledge_anothers_events(alice, bob):
    job = JobId(submit(alice), 0)
    assert bob.deliveries(DeliveryRequest(0, 0, delivered=[(job, 1)])).deliveries == []
    assert [each.job for each in alice.deliveries(DeliveryRequest(0, 0)).deliveries] == [job]


def test_knowing_a_hash_gives_another_user_nothing(alice, bob, tmp_path):
    entry = upload(alice, tmp_path, b"unpublished")
    assert download(alice, entry) == b"unpublished"
    assert str(refusal(download, bob, entry)) == str(refusal(download, bob, entry_for("data", b"never stored")))
    assert bob.missing_files([entry.sha256]) == [entry.sha256]
    assert "not been uploaded" in refusal(submit, bob, files=(entry,)).cause
    (tmp_path / "forged").write_bytes(b"counterfeit")
    refusal(bob.upload, tmp_path / "forged", entry)
    assert refusal(download, bob, entry).status == 404
    assert download(alice, entry) == b"unpublished"


def test_a_workstation_reaches_only_the_inputs_of_the_attempt_that_it_holds(shared_pool, alice, desk, tmp_path):
    given, other = upload(alice, tmp_path, b"given"), upload(alice, tmp_path, b"other")
    submit(alice, files=(given,), runs_on=desk.name)
    bystander = shared_pool.workstation("bystander", start=False)
    with played_agent(desk) as agent, desk.client(Role.MACHINE) as own, bystander.client(Role.MACHINE) as others:
        attempt = agent.hear(channel.Offer).attempt
        assert download(own, given, attempt) == b"given"
        assert refusal(download, own, other, attempt).status == 404
        assert refusal(download, own, given).status == 403
        assert refusal(download, others, given, attempt).status == 403
        assert refusal(upload, others, tmp_path, b"result", attempt).status == 403
        result = upload(own, tmp_path, b"result", attempt)
        agent.finish(attempt, Outputs(files=(result,)))
        assert refusal(download, own, given, attempt).status == 403
    assert download(alice, result) == b"result"


def test_a_result_cannot_name_another_users_file(alice, bob, desk, tmp_path):
    entry = upload(alice, tmp_path, b"alice's alone")
    submit(bob, runs_on=desk.name)
    with played_agent(desk) as agent:
        agent.finish(agent.hear(channel.Offer).attempt, Outputs(files=(entry,)))
    assert not any(each.outputs for each in bob.deliveries(DeliveryRequest(0, 0)).deliveries)
    assert bob.jobs(Selection())[0]["JobStatus"] == JobStatus.IDLE
    assert refusal(download, bob, entry).status == 404


def test_a_repeated_submit_is_one_cluster_even_after_it_has_left_the_queue(alice, bob):
    key = secrets.token_hex(16)
    cluster = submit(alice, key=key)
    assert submit(alice, key=key) == cluster != bob.reserve_cluster(key)
    assert len(alice.jobs(Selection())) == len(alice.deliveries(DeliveryRequest(0, 0)).deliveries) == 1
    (job,) = alice.act(Action("remove", only(cluster)))
    alice.deliveries(DeliveryRequest(0, 0, delivered=[(job, 2)]))
    alice.give_back_cluster(key)
    assert submit(alice, key=key) == cluster
    assert alice.jobs(Selection()) == []


def test_a_cluster_number_serves_only_the_home_that_reserved_it(alice, bob):
    assert "not reserved" in refusal(bob.submit, submission(alice)).cause


def test_a_submission_with_one_bad_cluster_queues_nothing(alice):
    both = submission(alice)
    both.clusters += submission(alice, files=(entry_for("absent", b"absent"),)).clusters
    refusal(alice.submit, both)
    assert alice.jobs(Selection()) == []


def test_a_lone_event_does_not_wait_for_the_end_of_a_shadows_poll(alice):
    submit(alice)
    began = time.monotonic()
    assert len(alice.deliveries(DeliveryRequest(0, 60)).deliveries) == 1
    assert time.monotonic() - began < 50
