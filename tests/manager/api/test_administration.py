"""Groups, devices, forgetting and recovering, at a real manager."""

import secrets
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from idlepool.manager.backup.keeping import keeping_files
from idlepool.manager.own_admin import recover_admin
from idlepool.protocol import channel
from idlepool.protocol.access import AuditQuery, audit_entries, members
from idlepool.protocol.administration import Forgetting, GroupChange, change_group, forget, groups, invitation
from idlepool.protocol.api import Action, DeliveryRequest, InviteRequest, Role, Selection
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import JobPattern
from idlepool.protocol.storage import SetQuota, set_quota
from rigs.api_callers import download, played_agent, refusal, submit, upload
from rigs.own_manager import DAY
from rigs.waiting import wait_until


def listed(own, name):
    return [each for each in members(own.admin.client) if each.name == name]


def deeds(own, action):
    return [each.detail for each in audit_entries(own.admin.client, AuditQuery(1000)) if each.action == action]


def is_stored(own, entry):
    return (own.manager.home.manager_folder / "files" / entry.sha256).exists()


def tables_that_name(own, name):
    with closing(sqlite3.connect(own.manager.home.manager_folder / "queue.sqlite")) as database:
        tables = [row[0] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()]
        return {table for table in tables if name in str(database.execute(f"SELECT * FROM {table}").fetchall())}


def test_a_groups_policy_reaches_its_connected_machines_and_no_others(own):
    admin, desk, other = own.admin.client, own.member(Role.MACHINE), own.member(Role.MACHINE)
    with played_agent(desk) as agent, played_agent(other) as others:
        change_group(admin, GroupChange("lab", add=[desk.name]))
        assert agent.hear(channel.GroupPolicy) == channel.GroupPolicy("lab")
        change_group(admin, GroupChange("lab", policy="# Quiet\nmaxjobcpus = 2"))
        assert agent.hear(channel.GroupPolicy) == channel.GroupPolicy("lab", {"MaxJobCpus": "2"})
        change_group(admin, GroupChange("office", add=[listed(own, desk.name)[0].id, other.name]))
        assert agent.hear(channel.GroupPolicy) == others.hear(channel.GroupPolicy) == channel.GroupPolicy("office")
        assert {each.name: each.machines for each in groups(admin)}.items() >= {"lab": 0, "office": 2}.items()
        change_group(admin, GroupChange("office", remove=[other.name]))
        change_group(admin, GroupChange("office", delete=True))
        assert agent.hear(channel.GroupPolicy) == others.hear(channel.GroupPolicy) == channel.GroupPolicy()
    told = ["lab: create", f"lab: add 1: {desk.name}", "lab: policy MaxJobCpus = 2", "office: delete"]
    assert set(told) <= set(deeds(own, "group"))


def test_a_change_with_any_mistake_changes_nothing(own):
    admin, desk = own.admin.client, own.member(Role.MACHINE)
    before = groups(admin)
    for change, word in (
        (GroupChange("new", add=[desk.name], policy="\nAllowNetwork = True"), "line 2: a group cannot set"),
        (GroupChange("new", add=[desk.name, "nobody"]), "no machine in this pool"),
        (GroupChange("new", add=[own.member(Role.USER).name]), "no machine in this pool"),
        (GroupChange("new", remove=[desk.name]), "not in the group"),
        (GroupChange("new", delete=True), "no group"),
        (GroupChange("<b>"), "cannot be a name"),
    ):
        assert word in refusal(change_group, admin, change).cause
    assert "only machines" in refusal(invitation, admin, InviteRequest(Role.USER, "ann", 1, 60, group="new")).cause
    assert groups(admin) == before


def test_a_mistyped_group_is_refused_or_pointed_out(own):
    admin, desk = own.admin.client, own.member(Role.MACHINE)
    change_group(admin, GroupChange("physics", add=[desk.name]))
    assert refusal(change_group, admin, GroupChange("Physics", add=[desk.name])).fix == "Did you mean physics?"
    assert "no group" in refusal(invitation, admin, InviteRequest(Role.MACHINE, "", 1, 60, group="PHYSICS")).cause
    assert "no group 'fysics'" in own.manager.refused("members", "--group", "fysics")
    notes = own.manager.attempt("group", "fysics", "--add", desk.name).stderr
    assert "The group fysics is new" in notes and "1 machine left the group physics" in notes


def test_a_script_that_forgets_an_old_device_does_not_remove_its_user(own):
    admin, old = own.admin.client, own.member(Role.USER)
    admin.revoke(device := listed(own, old.name)[0].id)
    submit((new := own.member(Role.USER, old.name)).client)
    assert f"one device of {old.name}" in own.manager.refused("forget", device, "--yes")
    assert len(new.client.jobs(Selection())) == 1
    assert forget(admin, Forgetting(old.name, confirmed=True)).finished


def test_a_machine_is_last_seen_on_a_day_until_it_is_forgotten(own):
    admin, desk = own.admin.client, own.member(Role.MACHINE)
    assert listed(own, desk.name)[0].last_seen == ""
    with played_agent(desk):
        assert listed(own, desk.name)[0].connected
    wait_until(lambda: not listed(own, desk.name)[0].connected, "it to be offline")
    days = {f"{datetime.fromtimestamp(time.time() + own.ahead - ago, UTC):%Y-%m-%d}" for ago in (0, 600)}
    assert listed(own, desk.name)[0].last_seen in days
    assert not forget(admin, Forgetting(desk.name)).finished and listed(own, desk.name)
    assert forget(admin, Forgetting(desk.name, confirmed=True)).finished
    assert not listed(own, desk.name) and desk.name not in str(admin.known_machines())
    assert "revoked" in refusal(desk.client.machines).cause
    assert tables_that_name(own, desk.name) == {"audit_deeds"}


def test_namesakes_are_told_apart_by_id_and_an_administrator_is_not_forgotten(own):
    admin, user = own.admin.client, own.member(Role.USER)
    own.member(Role.MACHINE, user.name)
    admin.revoke(machine := listed(own, user.name)[0].id)
    assert f"{machine} (revoked machine)" in refusal(forget, admin, Forgetting(user.name, confirmed=True)).fix
    forget(admin, Forgetting(listed(own, user.name)[0].id, confirmed=True))
    assert [(each.role, each.standing) for each in listed(own, user.name)] == [("user", "member")]
    chief = next(each for each in members(admin) if each.role is Role.ADMIN)
    own.member(Role.USER, chief.name)
    for each in listed(own, chief.name):
        assert "neither a machine nor" in refusal(forget, admin, Forgetting(each.id, confirmed=True)).cause


def test_a_second_device_has_the_users_jobs_and_share_and_can_be_revoked_alone(own):
    admin, first = own.admin.client, own.member(Role.USER, days=30)
    notes = " ".join(invitation(admin, InviteRequest(Role.USER, first.name, 1, 60)).notes)
    assert "has their jobs and their share" in notes and "outlasts" in notes
    second = own.member(Role.USER, first.name)
    numbers = [submit(device.client, Arguments="private") for device in (first, second)]
    assert [ad["Arguments"] for ad in second.client.jobs(Selection())] == ["private"] * 2
    wait_until(lambda: first.name in str(admin.call("shares", None, object)), "an account")
    (share,) = (each for each in admin.call("shares", None, dict)["users"] if each["Name"] == first.name)
    assert share["IdleJobs"] == 2
    assert second.client.act(Action("hold", Selection([JobPattern(numbers[0])])))
    assert "They keep 1 other device" in admin.revoke(next(each.id for each in listed(own, first.name) if each.ends))
    assert "revoked" in refusal(first.client.machines).cause and second.client.jobs(Selection())


def test_a_user_goes_with_jobs_in_every_state_and_the_files_that_nobody_else_holds(own, tmp_path):
    admin, ann, bob, desk = own.admin.client, own.member(Role.USER), own.member(Role.USER), own.member(Role.MACHINE)
    hers, shared = (upload(ann.client, tmp_path, secrets.token_bytes(100)) for _ in range(2))
    his = submit(bob.client, files=(upload(bob.client, tmp_path, download(ann.client, shared)),))
    set_quota(admin, SetQuota(ann.name, 1 << 30))
    unused = own.invite(Role.USER, ann.name)
    gone = submit(ann.client, JobBatchName="old")
    ann.client.act(Action("remove", Selection([JobPattern(gone)])))
    ann.client.deliveries(DeliveryRequest(0, 0, [((gone, 0), 2)]))
    dag = submit(ann.client, JobUniverse=7, DAG_File="a.dag")
    for details in ({"files": (hers,)}, {"files": (shared,), "JobStatus": 5}, {"DAGManJobId": dag}):
        submit(ann.client, **details)
    with played_agent(desk) as agent:
        submit(ann.client, runs_on=desk.name, LeaveJobInQueue=True)
        done = agent.hear(channel.Offer).attempt
        result = upload(desk.client, tmp_path, b"result", done)
        agent.finish(done, Outputs(files=(result,)))
        submit(ann.client, runs_on=desk.name)
        running = agent.hear(channel.Offer).attempt
        asked = forget(admin, Forgetting(ann.name))
        assert (asked.devices, asked.jobs, asked.history, asked.files, asked.file_bytes) == (1, 6, 1, 2, 106)
        assert len(ann.client.jobs(Selection())) == 6
        assert forget(admin, Forgetting(asked.id, confirmed=True)).finished
        assert agent.hear(channel.Cancel).attempt == running
    assert [is_stored(own, each) for each in (hers, result, shared)] == [False, False, True]
    assert [ad["ClusterId"] for ad in bob.client.jobs(Selection())] == [his] and download(bob.client, shared)
    assert "revoked" in refusal(ann.client.machines).cause
    assert own.ask("", "POST enrol", {"secret": unused.secret, "home_key": "k", "host": "h"})[0] == 401
    assert any(ann.name in each and "6 jobs in the queue" in each for each in deeds(own, "forget"))
    assert tables_that_name(own, ann.name) <= {"audit_deeds", "audit_counts", "trend_users", "records"}
    assert ann.name not in str(admin.call("shares", None, object))
    namesake = own.member(Role.USER, ann.name).client
    assert namesake.history(Selection(), 10) == [] and namesake.missing_files([shared.sha256]) == [shared.sha256]


@pytest.mark.slow
def test_a_removal_waits_for_a_backup_and_outlasts_a_crash_as_does_what_was_seen(own, tmp_path):
    ann, desk = own.member(Role.USER), own.member(Role.MACHINE)
    submit(ann.client, files=(hers := upload(ann.client, tmp_path, secrets.token_bytes(9)),))
    with played_agent(desk):
        first_day = listed(own, desk.name)[0].last_seen
        own.set_clock(own.ahead + 40 * DAY)
        last_day = listed(own, desk.name)[0].last_seen
    with closing(sqlite3.connect(own.manager.home.manager_folder / "queue.sqlite")) as database:
        query = "SELECT 1 FROM enrolments WHERE name = ? AND seen_on = ?"
        wait_until(lambda: database.execute(query, (desk.name, last_day)).fetchall(), "the day to be saved")
    with keeping_files(own.manager.home.manager_folder):
        assert not forget(own.admin.client, Forgetting(ann.name, confirmed=True)).finished
        assert is_stored(own, hers) and "still being removed" in refusal(own.invite, Role.USER, ann.name).cause
        own.manager.kill()
    own.spawn()
    own.wait_until_up()
    wait_until(lambda: not listed(own, ann.name), "the removal to end")
    assert not is_stored(own, hers) and listed(own, desk.name)[0].last_seen == last_day > first_day


@pytest.mark.parametrize("left", [None, b"{"])
def test_a_lost_credential_is_replaced_under_a_running_manager_and_its_jobs_still_come_home(own, left):
    lost, file = own.admin, own.manager.home.credentials_file
    number = submit(lost.client)
    file.unlink() if left is None else file.write_bytes(left)
    assert len(recover_admin(own.manager.home)) == 1
    own.wait_until_up()
    assert "recover" in refusal(lost.client.machines).fix
    assert number in own.admin.client.open_clusters() and deeds(own, "recover")
