"""An empty pool, a spent link, a revoked user and a manager that has gone each say what to do next."""

import pytest
from playwright.sync_api import expect

from rigs.browser import signed_in, tab
from rigs.pool import desk_policy

pytestmark = [pytest.mark.slow, pytest.mark.needs("chromium")]


def test_each_view_of_a_new_pool_says_how_to_begin(pool, browser):
    advice = {
        "pool": "Invite machines",
        "jobs": "idlepool submit FILE",
        "people": "Nobody has used the pool yet",
        "admin": "No machine has joined yet",
        "admin/groups": "No groups yet",
        "jobs/7.0": "There is no job 7.0",
        "no/such/view": "Go back to the pool",
        "pool?page=NaN&state=constructor&period=%": "Invite machines",
    }
    with signed_in(browser, pool.manager) as admin:
        for place, words in advice.items():
            admin.go(place)
            expect(admin.page.locator("main")).to_contain_text(words)


def test_a_machine_whose_sensor_fails_says_so_once(pool, browser):
    pool.workstation("blind", desk_policy(), env={"DISPLAY": "no such screen", "XDG_SESSION_TYPE": "x11"})
    with signed_in(browser, pool.manager) as admin:
        words = "It cannot tell whether its owner is there, so it runs nothing. Run idlepool doctor there."
        for card in "Needs attention", "Machines":
            expect(admin.card(card).locator("td.words")).to_have_text(words)


def test_a_link_works_once_and_a_revoked_user_is_signed_out(pool, browser):
    with signed_in(browser, pool.researcher("physics")) as user:
        with tab(browser, user.link) as stranger:
            expect(stranger.page.locator("main")).to_contain_text("This link has been used or has expired")
            expect(stranger.page.locator("main")).to_contain_text("run idlepool dashboard")

        user.page.goto(user.link)
        expect(user.notice).to_contain_text("This link has been used")
        expect(user.page.locator("h1")).to_have_text("Pool")

        pool.manager.run("revoke", "physics")
        expect(user.page.locator("h1")).to_have_text("Sign in")
        assert user.page.evaluate("localStorage.length") == 0


def test_the_page_outlasts_its_manager_and_carries_on(pool, browser):
    pool.workstation("lab-03")
    with signed_in(browser, pool.manager) as admin:
        machines, banner = admin.card("Machines"), admin.page.get_by_role("alert")
        expect(machines).to_contain_text("lab-03")
        pool.manager.kill()
        expect(banner).to_contain_text("The manager is out of reach")
        expect(machines).to_contain_text("lab-03")

        pool.manager.start()
        pool.workstation("lab-04")
        expect(machines).to_contain_text("lab-04")
        expect(banner).to_be_hidden()
