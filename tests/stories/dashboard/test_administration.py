"""What an administrator does from the page takes effect in the pool."""

import pytest
from playwright.sync_api import expect

from rigs.browser import signed_in
from rigs.pool import Researcher, Workstation

pytestmark = [pytest.mark.slow, pytest.mark.needs("chromium")]


@pytest.fixture
def admin(pool, browser):
    with signed_in(browser, pool.manager, permissions=["clipboard-read", "clipboard-write"]) as visitor:
        yield visitor


def copied_invite(admin):
    admin.answer("Create the invite")
    group = admin.dialog.get_by_role("group", name="The invite")
    group.get_by_role("button").click()
    expect(group.get_by_role("button")).to_have_text("Copied")
    admin.answer("Done")
    return admin.page.evaluate("navigator.clipboard.readText()")


def members(pool, role):
    return [each for each in pool.manager.json("members") if each["role"] == role]


def test_machines_are_invited_grouped_given_a_policy_and_forgotten(pool, admin):
    admin.go("admin/groups")
    admin.button("New group").click()
    admin.dialog.get_by_label("Name").fill("teaching")
    admin.dialog.get_by_label("Policy").fill(policy := "# <b>Quiet</b> in term\nMaxJobCpu = 1")
    admin.answer("Create")
    expect(admin.dialog.get_by_role("alert")).to_contain_text("Did you mean MaxJobCpus?")
    expect(admin.dialog.get_by_label("Policy")).to_have_value(policy)
    admin.dialog.get_by_label("Policy").fill(policy.replace("Cpu", "Cpus"))
    admin.answer("Create")
    expect(admin.row("teaching")).to_contain_text("# <b>Quiet</b> in term")

    admin.button("New group").click()
    admin.dialog.get_by_label("Name").fill("teaching")
    admin.answer("Create")
    expect(admin.dialog.get_by_role("alert")).to_contain_text("already")
    admin.answer("Cancel")

    admin.button("Invite machines").click()
    admin.dialog.get_by_label("Group").select_option("teaching")
    machine = pool.account(Workstation, "lab-03")
    machine.run("join", copied_invite(admin))
    machine.start()
    admin.go("admin")
    for shown in "Online", "teaching", members(pool, "machine")[0]["version"]:
        expect(admin.row("lab-03")).to_contain_text(shown)
    assert pool.manager.machines()["lab-03"]["TotalCpus"] == 1

    admin.button("Group: lab-03").click()
    admin.dialog.get_by_label("Group").select_option("")
    admin.answer("Move")
    expect(admin.row("lab-03")).not_to_contain_text("teaching")

    admin.button("Forget: lab-03").click()
    admin.answer("Forget")
    expect(admin.card("Machines")).to_contain_text("No machine has joined yet")
    assert members(pool, "machine") == []


def test_the_machines_that_a_search_finds_move_to_a_group_together(pool, admin):
    for name in "lab-01", "lab-02", "office-01":
        pool.workstation(name)
    admin.go("admin/groups")
    admin.button("New group").click()
    admin.dialog.get_by_label("Name").fill("teaching")
    admin.answer("Create")
    expect(admin.row("teaching")).to_contain_text("0 machines")
    admin.go("admin?find=lab-")
    admin.button("Move these 2 to a group").click()
    admin.answer("Move")
    expect(admin.notice).to_have_text("Moved 2 machines to teaching.")
    groups = {each["name"]: each["group"] for each in members(pool, "machine")}
    assert groups == {"lab-01": "teaching", "lab-02": "teaching", "office-01": ""}

    admin.go("admin/groups")
    admin.button("Delete: teaching").click()
    admin.answer("Delete")
    expect(admin.card("Groups")).to_contain_text("No groups yet")


def test_a_user_gets_a_second_device_and_a_factor_and_is_removed(pool, admin):
    pool.researcher("physics").submit_script("true")
    admin.go("admin/users")
    admin.button("Add a device: physics").click()
    admin.dialog.get_by_label("Last day in the pool").fill("2999-06-30")
    laptop = pool.account(Researcher, "laptop")
    laptop.run("join", copied_invite(admin))
    assert len(laptop.jobs()) == 1
    expect(admin.row("physics").get_by_role("listitem")).to_have_count(2)
    expect(admin.row("physics")).to_contain_text("until 30 Jun 2999")

    admin.go("people")
    admin.button("Set factor: physics").click()
    admin.dialog.get_by_label("Factor").fill("250")
    admin.answer("Save")
    expect(admin.notice).to_contain_text("250")
    assert pool.manager.json("userprio")[0]["PriorityFactor"] == 250

    admin.go("admin/users")
    admin.button("Remove: physics").click()
    expect(admin.dialog).to_contain_text("2 devices, 1 job")
    admin.dialog.get_by_role("textbox").fill("chemistry")
    admin.answer("Remove")
    expect(admin.dialog.get_by_role("alert")).to_contain_text("nothing was removed")
    assert len(members(pool, "user")) == 2
    admin.dialog.get_by_role("textbox").fill("physics")
    admin.answer("Remove")
    expect(admin.row("physics")).to_have_count(0)
    assert pool.manager.json("q") == []


def test_revoking_a_user_cuts_off_every_device_and_spares_a_machine_of_that_name(pool, admin):
    pool.workstation("physics")
    for device in ("desktop", "laptop"):
        pool.account(Researcher, device).run("join", pool.manager.run("invite", "--user", "physics").strip())
    assert len(members(pool, "user")) == 2
    admin.go("admin/users")
    admin.button("Revoke: physics").click()
    admin.answer("Revoke")
    expect(admin.notice).to_contain_text("Revoked the user physics")
    assert members(pool, "user") == []
    assert [each["standing"] for each in members(pool, "machine")] == ["member"]


def test_a_cancelled_invite_lets_nobody_in(pool, admin):
    admin.go("admin")
    admin.button("Invite a user").click()
    admin.dialog.get_by_label("Name").fill("physics")
    invite = copied_invite(admin)
    admin.button("Cancel an invite").click()
    admin.dialog.get_by_role("textbox").fill(f" {invite} ")
    admin.answer("Revoke")
    expect(admin.notice).to_contain_text("Revoked the invite")
    assert "invite" in pool.account(Researcher, "late").refused("join", invite)
