"""Address lists, failed logins and the audit log, on a real manager and through its commands."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import date, datetime, timedelta

import pytest

from idlepool.manager.throttle import FREE_FAILURES
from idlepool.protocol import fairness
from idlepool.protocol.access import AccessChange, AuditQuery, audit_entries, change_access
from idlepool.protocol.api import Action, EnrolRequest, Role, Selection
from idlepool.protocol.https import ManagerConnection, Refused, Unreachable
from idlepool.protocol.ids import JobPattern
from idlepool.protocol.invite import Invite
from idlepool.protocol.tail import TailRequest
from rigs.api_callers import played_agent, submit


def entries(own, **wanted):
    found = audit_entries(own.admin.client, AuditQuery(10_000))
    return [each for each in found if all(getattr(each, name) == value for name, value in wanted.items())]


def test_the_lists_hold_for_members_and_invites_alike_and_never_for_the_managers_own_machine(own):
    alice, invite = own.member(Role.USER), own.invite(Role.MACHINE)
    shown = own.manager.run("access", "--allow", "127.1.0.0/16", "--deny", "::ffff:127.1.2.0/120")
    assert "allow  127.1.0.0/16\ndeny   127.1.2.0/24\n\nOther addresses are refused." in shown
    sources = {"127.1.1.1": 200, "127.1.2.1": 403, "127.2.0.1": 403, "127.0.0.1": 200}
    assert {each: own.ask(alice.token, "POST machines", source=each)[0] for each in sources} == sources
    joining = EnrolRequest(invite.secret, "key", "desk")
    assert own.ask("", "POST enrol", joining, "127.2.0.1", {"X-Forwarded-For": "127.1.1.1"})[0] == 403
    assert own.ask("", "POST enrol", joining, "127.1.1.1")[0] == 200
    forgotten = own.manager.json("access", "--forget", "127.1.0.0/16", "--forget", "127.1.2.0/24")
    assert forgotten == {"allow": [], "deny": [], "cut_off": []}
    assert own.ask(alice.token, "POST machines", source="127.1.2.1")[0] == 200


def test_an_administrator_elsewhere_cannot_shut_themselves_out(own):
    for change in (AccessChange(deny=["127.3.0.0/16"]), AccessChange(allow=["192.0.2.0/24"])):
        status, answer = own.ask(own.admin.token, "POST access", change, "127.3.0.1")
        assert status == 400 and "shut you out too, at 127.3.0.1" in answer
    assert change_access(own.admin.client, AccessChange()).allow == []
    assert own.ask(own.admin.token, "POST access", AccessChange(), "127.3.0.1")[0] == 200


def test_failed_logins_are_throttled_while_good_ones_from_the_same_address_go_on(own):
    nat, alice, leaver = "127.4.0.1", own.member(Role.USER), own.member(Role.USER)
    own.admin.client.revoke(leaver.name)
    joining = EnrolRequest(own.invite(Role.MACHINE).secret, "key", "desk")
    first = [own.ask("stale", "POST machines", source=nat)[0] for _ in range(FREE_FAILURES)]
    assert first == [401] * FREE_FAILURES

    def fail(_):
        began = time.monotonic()
        return own.ask("", "POST enrol", EnrolRequest("stale", "key", "desk"), nat)[0], time.monotonic() - began

    with ThreadPoolExecutor(12) as threads:
        throttled = [seconds for status, seconds in threads.map(fail, range(12)) if status == 429]
    assert throttled and min(throttled) > 0.9
    assert own.ask(alice.token, "POST machines", source=nat)[0] == 200
    assert own.ask("", "POST enrol", joining, nat)[0] == 200
    assert "has been revoked" in own.ask(leaver.token, "POST machines", source=nat)[1]
    assert own.ask("stale", "POST machines", source="127.4.0.2")[0] == 401
    strangers = entries(own, address=nat, action="refused", who="")
    assert len(strangers) <= 3 and sum(each.times for each in strangers) == FREE_FAILURES + 12


def test_a_client_takes_a_passing_refusal_as_reason_to_try_again(own):
    credentials = own.credentials
    client = ManagerConnection(credentials.addresses, credentials.authority, "stale")
    with closing(client), pytest.raises(Unreachable, match="too many failed logins"):
        for _ in range(100):
            with suppress(Refused):
                client.call("machines", None, list)


def test_the_audit_log_tells_who_did_what_and_holds_no_secret(own):
    began, admin = time.time(), own.admin.client
    last_day = date.today() + timedelta(days=30)
    invite = Invite.parse(own.manager.run("invite", "--user", "visitor", "--until", last_day))
    token = json.loads(own.ask("", "POST enrol", EnrolRequest(invite.secret, "key", "laptop"), "127.5.0.1")[1])["token"]
    (visitor,) = (each for each in own.manager.json("members") if each["name"] == "visitor")
    assert datetime.fromtimestamp(visitor["ends"]).isoformat() == f"{last_day + timedelta(days=1)}T00:00:00"
    alice, desk = own.member(Role.USER, "alice"), own.member(Role.MACHINE, "drained")
    cluster = submit(alice.client)
    hers = Selection([JobPattern(cluster)])
    alice.client.act(Action("hold", hers))
    admin.act(Action("edit", hers, changes={"Environment": "KEY=hidden"}))
    own.ask(own.admin.token, "POST jobs/tail", TailRequest(JobPattern(cluster)))
    own.ask(token, "POST jobs/act", Action("remove", hers), "127.5.0.1")
    admin.act(Action("remove", hers, "too\x1b[2J\nbig"))
    with played_agent(desk):
        fairness.drain(admin, fairness.DrainRequest("drained"))
    fairness.adjust(admin, [fairness.SetFactor("alice", 5)])
    own.ask(desk.token, "POST leave", {})
    admin.revoke("visitor")

    log = [each for each in own.manager.json("audit", "--since", "1h") if each["at"] >= began]
    assert [each["action"] for each in log] == [
        *["invite", "join"] * 3,
        *("edit", "tail", "refused", "remove", "drain", "userprio", "leave", "revoke"),
    ]
    invited, joined = log[:2]
    assert (joined["who"], joined["member"], joined["address"]) == ("visitor", visitor["id"], "127.5.0.1")
    assert joined["detail"].split()[-1] == invited["detail"].split()[0]
    assert log[6]["detail"] == f"1 job of alice: {cluster}.0 (Environment)"
    assert (log[8]["who"], log[8]["address"]) == ("visitor", "127.5.0.1")
    shown = own.manager.run("audit", "--no-refusals")
    assert r"(too\x1b[2J\nbig)" in shown and "refused" not in shown
    assert not any(secret in shown + json.dumps(log) for secret in (invite.secret, token, "hidden"))


def test_changes_to_shares_are_audited_in_words(own):
    own.member(Role.USER, "carol")
    own.manager.run("userprio", "-setfactor", "carol", 500, "-resetusage", "carol", "-halflife", "12h")
    own.manager.run("userprio", "-setlimit", "solver", 0)
    own.manager.run("userprio", "-setlimit", "solver", "none")
    told = [each["detail"] for each in own.manager.json("audit") if each["action"] == "userprio"]
    assert set(told[-5:-1]) == {"carol: factor 500", "carol: usage reset", "half-life 43200 s", "limit solver: 0"}
    assert told[-1] == "limit solver: none"


def test_an_end_that_cannot_be_is_refused_in_words(own):
    assert "already be over" in own.manager.refused("invite", "--machine", "--until", "2001-01-01")
    assert "not a date or a duration" in own.manager.refused("invite", "--machine", "--until", "06/07/2031")
