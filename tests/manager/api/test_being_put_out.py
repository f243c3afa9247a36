"""Revocation, expiry and a denied address end whatever their member has under way."""

import http.client
import secrets
import socket
from contextlib import suppress
from types import SimpleNamespace

import pytest

from idlepool.protocol import channel
from idlepool.protocol.access import AccessChange, change_access, members
from idlepool.protocol.api import Action, DeliveryRequest, Role, Selection, WaitRequest
from idlepool.protocol.remote_files import Question
from rigs.api_callers import entry_for, played_agent, refusal, submit, upload
from rigs.own_manager import DAY
from rigs.waiting import wait_until

AWAY = "127.0.9.9"
LARGE = 24 << 20
"""More than the sockets between the two can hold."""
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
UPGRADE["Sec-WebSocket-Key"] = "A" * 22 + "=="


@pytest.fixture(params=["revoked", "expired", "denied"])
def putting_out(own, request):
    def put_out(member):
        own.manager.machines()  # The calls that were sent before this one have been taken up.
        if request.param == "revoked":
            own.admin.client.revoke(member.name)
        elif request.param == "expired":
            own.set_clock(own.ahead + 2 * DAY)
        else:
            assert change_access(own.admin.client, AccessChange(deny=[AWAY])).cut_off == [member.name]

    status, word = (403, f"no calls from {AWAY}") if request.param == "denied" else (401, request.param)
    yield SimpleNamespace(put_out=put_out, status=status, word=word.encode())
    if request.param == "denied":
        change_access(own.admin.client, AccessChange(forget=[AWAY]))


def assert_refused(connection, putting_out):
    response = connection.getresponse()
    assert response.status == putting_out.status and putting_out.word in response.read()


def test_long_polls_end_with_the_reason_and_another_members_go_on(own, putting_out):
    alice, bob = own.member(Role.USER, days=1), own.member(Role.USER)
    submit(alice.client), submit(bob.client)
    with (
        own.calling(alice.token, "POST deliveries", DeliveryRequest(1 << 50, 60), AWAY) as deliveries,
        own.calling(alice.token, "POST jobs/wait", WaitRequest(Selection(), 60), AWAY) as wait,
        own.calling(alice.token, "POST remote-files/questions", [], AWAY) as questions,
        own.calling(bob.token, "POST jobs/wait", WaitRequest(Selection(), 60)) as bobs,
    ):
        putting_out.put_out(alice)
        for poll in (deliveries, wait, questions):
            assert_refused(poll, putting_out)
        (job,) = bob.client.act(Action("remove", Selection()))
        bob.client.deliveries(DeliveryRequest(0, 0, [(job, 2)]))
        assert b'"settled":true' in bobs.getresponse().read()


def test_a_workstations_question_ends_too(own, putting_out):
    desk = own.member(Role.MACHINE, days=1)
    submit(own.member(Role.USER).client, runs_on=desk.name)
    with played_agent(desk) as agent:
        question = Question(agent.hear(channel.Offer).attempt, "notes")
        with own.calling(desk.token, "POST remote-files/ask", question, AWAY) as asking:
            putting_out.put_out(desk)
            assert_refused(asking, putting_out)


def test_a_channel_is_closed_without_waiting_for_the_agent_to_agree(own, putting_out):
    desk = own.member(Role.MACHINE, days=1)
    with own.calling(desk.token, "GET agent", source=AWAY, headers=UPGRADE) as connection:
        assert connection.sock.recv(4096).startswith(b"HTTP/1.1 101")
        putting_out.put_out(desk)
        connection.sock.settimeout(9)  # The manager would wait ten seconds for an agent's goodbye.
        with suppress(ConnectionResetError):
            while connection.sock.recv(4096):
                pass
    assert own.ask(desk.token, "GET agent", source=AWAY, headers=UPGRADE)[0] == putting_out.status


def test_a_download_stops_short(own, putting_out, tmp_path):
    alice = own.member(Role.USER, days=1)
    entry = upload(alice.client, tmp_path, bytes(LARGE))
    with own.calling(alice.token, f"GET files/{entry.sha256}", source=AWAY) as connection:
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 18)
        response = connection.getresponse()
        assert response.read(1000) == bytes(1000)
        with own.calling(alice.token, "POST remote-files/questions", [], AWAY) as bellwether:
            putting_out.put_out(alice)
            assert_refused(bellwether, putting_out)
        with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            response.read()


def test_an_upload_that_has_begun_is_not_stored(own, putting_out):
    alice, content = own.member(Role.USER, days=1), secrets.token_bytes(1000)
    sha256 = entry_for("data", content).sha256
    with own.calling(alice.token, f"PUT files/{sha256}", content[:500], AWAY, {"Content-Length": "1000"}) as upload:
        putting_out.put_out(alice)
        assert_refused(upload, putting_out)
    assert not (own.manager.home.manager_folder / "files" / sha256).exists()


def test_a_request_that_was_begun_in_time_cannot_be_finished_later(own, putting_out):
    alice = own.member(Role.USER, days=1)
    submit(alice.client)
    with own.calling(alice.token, "POST jobs/act", b'{"verb"', AWAY, {"Content-Length": "40"}) as request:
        putting_out.put_out(alice)
        assert_refused(request, putting_out)


def test_an_expired_machine_is_forgotten_and_an_expired_user_can_be_invited_back_to_their_jobs(own):
    desk, alice = own.member(Role.MACHINE, days=1), own.member(Role.USER, days=1)
    cluster = submit(alice.client)
    with played_agent(desk):
        own.set_clock(own.ahead + 2 * DAY)
        wait_until(lambda: f"machine {desk.name} has expired" in own.manager.log(), "the membership to end")
    assert desk.name not in [ad["Name"] for ad in own.admin.client.known_machines()]
    assert "has expired" in refusal(alice.client.jobs, Selection()).cause
    account = own.pool.account(type(own.manager), "returning")
    account.env["IDLEPOOL_HOME"] = str(alice.home.state)
    account.run("join", own.invite(Role.USER, alice.name))
    account.home = alice.home
    with account.client() as again:
        assert again.deliveries(DeliveryRequest(0, 0)).open_clusters == [cluster]


def test_a_machine_cannot_hide_from_revocation_behind_anothers_id(own):
    first = own.member(Role.MACHINE)
    (its_id,) = (each.id for each in members(own.admin.client) if each.name == first.name)
    second = own.member(Role.MACHINE, its_id)
    assert own.admin.client.revoke(its_id) == f"the machine {first.name}"
    assert second.client.machines() is not None


def test_revoking_a_user_cancels_their_invites_and_tells_of_their_jobs(own):
    def is_dead(invite):
        return "has been revoked" in own.ask("", "POST enrol", {"secret": invite.secret, "home_key": "", "host": ""})[1]

    never_joined = own.invite(Role.USER, "absentee")
    assert own.admin.client.revoke("absentee") == "the invites for absentee" and is_dead(never_joined)
    alice = own.member(Role.USER)
    submit(alice.client)
    spare = own.invite(Role.USER, alice.name)
    (her_id,) = (each.id for each in members(own.admin.client) if each.name == alice.name)
    assert f"still has 1 job in the queue. `idlepool rm {alice.name}`" in own.admin.client.revoke(her_id)
    assert is_dead(spare)
    namesakes = own.invite(Role.USER, own.member(Role.MACHINE, "namesake").name)
    own.admin.client.revoke("namesake")
    assert not is_dead(namesakes)
