"""A researcher and an administrator use one real pool from a browser, with markup wherever a user can put it."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rigs.browser import signed_in

pytestmark = pytest.mark.needs("chromium")

MARKUP = "<img src=x onerror=alert(1)><b id=injected>&amp;"


def test_a_researcher_follows_a_batch_and_an_administrator_runs_the_pool(pool, browser):
    pool.workstation("lab-03")
    physics = pool.researcher("physics")
    commands = (
        f'batch_name = {MARKUP}\narguments = {MARKUP}\nrequirements = $(Process) == 0 || TARGET.Name == "{MARKUP}"'
    )
    physics.submit_script('echo "wrote $*"; exec sleep 600', commands, "queue 2")

    with signed_in(browser, physics) as researcher:
        assert "sign-in" not in researcher.page.url
        sees_the_pool_but_cannot_run_it(researcher)
        follows_a_job(researcher)
        holds_and_releases(researcher, physics)
    with signed_in(browser, pool.manager) as admin:
        removes_the_batch(admin, physics)
        drains_a_machine(admin, pool)
        invites_and_revokes(admin, pool)
        exports_usage(admin)
        admin.button("Sign out").click()
        expect(admin.page.locator("main")).to_contain_text("run idlepool dashboard")


def is_text_only(visitor):
    return visitor.page.locator("main img, dialog img, #injected").count() == 0


def sees_the_pool_but_cannot_run_it(researcher):
    expect(researcher.card("Machines").locator("tbody tr")).to_contain_text(["lab-03"])
    expect(researcher.row("lab-03").last).to_contain_text("Working")
    expect(researcher.page.get_by_role("navigation").get_by_role("link")).to_have_text(["Pool", "Jobs", "People"])
    expect(researcher.button("Drain: lab-03")).to_have_count(0)


def follows_a_job(researcher):
    page = researcher.page
    page.get_by_role("link", name="Jobs").click()
    expect(researcher.row(MARKUP)).to_contain_text("0 of 2 jobs")
    assert is_text_only(researcher)
    page.get_by_role("link", name=MARKUP).click()
    expect(page).to_have_title(f"{MARKUP} · idlepool")

    page.get_by_role("link", name="1.1").click()
    expect(researcher.card("Why it waits")).to_contain_text(MARKUP)
    assert is_text_only(researcher)

    researcher.go("jobs/1.0")
    expect(researcher.card("Output")).to_contain_text(f"wrote {MARKUP}")
    expect(researcher.card("Details")).to_contain_text(MARKUP)
    expect(researcher.card("Timeline")).to_contain_text("Started on lab-03")
    assert is_text_only(researcher)


def holds_and_releases(researcher, physics):
    researcher.button("Hold").click()
    researcher.answer("Hold")
    physics.wait_for_job(ProcId=0, JobStatus=5)
    researcher.button("Release").click()
    expect(researcher.card("Timeline").locator("ol b")).to_contain_text(["Started", "Released", "Held", "Started"])


def removes_the_batch(admin, physics):
    admin.go("jobs/1")
    admin.button("Remove").click()
    expect(admin.dialog).to_contain_text(f"Remove all of {MARKUP}?")
    assert is_text_only(admin)
    admin.page.keyboard.press("Enter")  # The focus starts on Cancel.
    expect(admin.dialog).to_have_count(0)
    assert {job["JobStatus"] for job in physics.jobs()} == {1, 2}

    admin.button("Remove").click()
    admin.answer("Remove")
    expect(admin.card("Progress")).to_contain_text("2 removed")
    assert {job["JobStatus"] for job in physics.jobs()} <= {3}


def drains_a_machine(admin, pool):
    admin.go("pool")
    admin.button("Drain: lab-03").click()
    admin.answer("Drain")
    expect(admin.card("Machines").locator("tbody")).to_contain_text("Drained")
    assert pool.manager.machines()["lab-03"]["Available"] is False


def invites_and_revokes(admin, pool):
    admin.go("admin/users")
    admin.button("Invite a user").click()
    admin.dialog.get_by_label("Name").fill(MARKUP)
    admin.answer("Create the invite")
    expect(admin.dialog.get_by_role("alert")).to_contain_text(f"'{MARKUP}' cannot be a name")
    assert is_text_only(admin)
    admin.answer("Cancel")

    admin.button("Invite machines").click()
    admin.answer("Create the invite")
    invite = admin.dialog.get_by_role("group", name="The invite").locator("code").inner_text()
    for system in "Linux", "macOS", "Windows":
        expect(admin.dialog.get_by_role("group", name=system).first).to_contain_text(invite)
    admin.answer("Done")

    admin.button("Revoke: physics").click()
    admin.answer("Revoke")
    expect(admin.row("physics")).to_contain_text("Revoked")


def exports_usage(admin):
    admin.go("people")
    admin.button("Export usage").click()
    with admin.page.expect_download() as saving:
        admin.answer("Download")
    assert re.search(r"\bphysics\b", Path(saving.value.path()).read_text(encoding="utf-8-sig"))
