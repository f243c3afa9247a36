"""Every view of a pool with many machines and jobs: by keyboard, on a phone, in the dark, and as it changes."""

import re

import pytest
from playwright.sync_api import expect

from rigs.browser import PHONE, signed_in
from rigs.busy_pool import busy_pool

pytestmark = [pytest.mark.slow, pytest.mark.needs("chromium")]

PLACES = ("pool", "jobs", "jobs/2", "jobs/6", "jobs/2.130", "jobs/4.0", "people", "admin", "admin/users")
MARKUP = "<img/src=x/onerror=alert(1)><b/id=injected>"


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    with busy_pool(tmp_path_factory.mktemp("busy")) as (pool, users):
        users["physics"].wait_for_job(ProcId=130, NumJobStarts=3)
        yield pool, users


@pytest.fixture
def admin(busy, browser):
    with signed_in(browser, busy[0].manager) as visitor:
        yield visitor


def next_answer(visitor, route):
    with visitor.page.expect_response(f"**/v1/{route}") as coming:
        pass
    coming.value.finished()
    visitor.page.evaluate("new Promise(requestAnimationFrame)")


def test_machines_are_paged_filtered_and_found(admin):
    names = admin.card("Machines").locator("td.name")
    expect(names).to_have_count(50)
    admin.button("Next").click()
    expect(names).to_have_count(7)
    admin.page.get_by_role("button", name="With owner").click()
    expect(names).to_have_count(18)
    admin.page.get_by_label("Find a machine").fill("CE-1")
    expect(names).to_have_text(["office-12", "office-15", "office-18"])
    admin.page.reload()
    expect(names).to_have_count(3)
    admin.page.get_by_label("Find a machine").fill("nothing")
    expect(admin.card("Machines")).to_contain_text("No machine matches")


def test_a_machine_without_a_sandbox_needs_attention(admin):
    expect(admin.card("Needs attention").locator("tbody tr")).to_contain_text([re.compile("library-01.*Sandbox")])


def test_a_large_batch_is_paged_both_ways_and_filtered(admin):
    admin.go("jobs/2")
    ids = admin.card("Its jobs").get_by_role("link")
    for turn, first in ("Next", "2.50"), ("Next", "2.100"), ("Previous", "2.50"):
        admin.button(turn).click()
        expect(ids.first).to_have_text(first)
    admin.page.get_by_role("button", name="Failed").click()
    expect(ids).to_have_text([f"2.{proc}" for proc in range(19, 130, 20)])


def test_a_dag_counts_its_nodes(admin):
    admin.go("jobs")
    expect(admin.row("ensemble.dag")).to_contain_text("8 of 13 nodes")
    admin.go("jobs/6")
    expect(admin.row("year2011")).to_contain_text("Running")


def test_a_timeline_draws_suspensions_checkpoints_and_evictions(admin):
    admin.go("jobs/2.130")
    for piece, count in {"Suspended for": 4, "Checkpoint at": 2, "Eviction at": 2, "Running for": 5}.items():
        expect(admin.card("Timeline").get_by_title(piece)).to_have_count(count)


def test_a_timeline_folds_its_earlier_events_away(admin):
    admin.go("jobs/2.130")
    submitted = admin.card("Timeline").get_by_text("Submitted", exact=True)
    expect(submitted).to_be_hidden()
    admin.page.get_by_text(re.compile(r"^\d+ earlier events$")).click()
    expect(submitted).to_be_visible()


def test_a_job_is_shown_before_the_manager_has_said_why_it_waits(admin):
    held = []
    admin.page.route("**/v1/why", lambda route: held.append(route))
    with admin.page.expect_request("**/v1/why"):
        admin.page.evaluate("location.hash = '#/jobs/4.0'")
    expect(admin.card("Details")).to_contain_text("900 GiB")
    expect(admin.card("Output")).to_contain_text("while it runs")
    expect(admin.card("Why it waits")).not_to_contain_text("not enough memory")
    for route in held:
        route.continue_()
    admin.page.unroute("**/v1/why")
    expect(admin.card("Why it waits")).to_contain_text("not enough memory")


def test_a_reload_fetches_none_of_the_pages_files_again(admin):
    admin.page.reload()
    admin.go("pool")
    sizes = admin.page.evaluate(
        "performance.getEntriesByType('resource').filter(each => /js$|css$/.test(each.name)).map(it => it.transferSize)"
    )
    assert set(sizes) == {0}


def test_a_user_is_offered_nothing_for_anothers_jobs(busy, browser):
    with signed_in(browser, busy[1]["genomics"]) as user:
        user.go("jobs")
        expect(user.page.locator("td.name a")).to_have_text(["align-reads"])
        user.go("jobs/2")
        expect(user.page.locator("h1")).to_contain_text("lattice-sweep")
        expect(user.page.locator(".heading button, tbody a")).to_have_count(0)
        user.go("jobs/2.130")
        expect(user.page.locator("main")).to_contain_text("only they or an administrator")
        user.go("people")
        expect(user.page.locator("tbody button")).to_have_count(0)
        user.go("admin/users")
        expect(user.page.locator("main")).to_contain_text("This is for the pool's administrator")


def test_news_leaves_focus_typing_and_selection_alone(admin, busy):
    page, manager = admin.page, busy[0].manager
    search = page.get_by_label("Find a machine")
    search.press_sequentially("lab-5")
    search.press("ArrowLeft")
    expect(admin.card("Machines").locator("tbody tr")).to_have_count(5)
    manager.run("drain", "lab-52")
    expect(admin.row("lab-52")).to_contain_text("Drained")
    expect(search).to_be_focused()
    assert search.evaluate("field => field.selectionStart") == 4

    admin.row("lab-52").get_by_text("Drained", exact=True).select_text()
    manager.run("drain", "lab-52", "--cancel")
    for _ in range(2):
        next_answer(admin, "overview/machines")
    assert page.evaluate("getSelection().toString()") == "Drained"
    expect(page.get_by_text("Paused while text is selected")).to_be_visible()
    page.locator("h1").click()
    expect(admin.row("lab-52")).not_to_contain_text("Drained")


def test_the_keyboard_alone_reads_a_chart_and_answers_a_question(admin):
    page, keys = admin.page, admin.page.keyboard

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(80):
            keys.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab never reaches {target}")

    tab_to(chart := page.locator("time-chart"))
    keys.press("Home")
    expect(chart).to_contain_text(re.compile(r"Working \d"))
    first = chart.locator(".when").inner_text()
    keys.press("ArrowRight")
    expect(chart.locator(".when")).not_to_have_text(first)

    tab_to(drain := admin.button("Drain: lab-01"))
    keys.press("Enter")
    expect(admin.dialog).to_contain_text("Drain lab-01?")
    keys.press("Escape")
    expect(drain).to_be_focused()


_TOO_WIDE = """() => [...document.querySelectorAll("main *, .top *")].filter(
    each => each.getBoundingClientRect().right > document.documentElement.clientWidth + 1)
    .map(each => each.outerHTML)"""


def test_long_names_full_of_markup_stay_text_and_fit_a_phone(busy, browser):
    """The manager refuses such names for users and machines, so they are put into its answers on their way."""

    def with_markup(route):
        answer = route.fetch()
        names = r"\b(physics|(lab|office)-\d+|lattice-sweep|year\d+)\b"
        route.fulfill(response=answer, body=re.sub(names, rf"\1{MARKUP}{'W' * 20}", answer.text()))

    with signed_in(browser, busy[0].manager, **PHONE) as admin:
        admin.go("nowhere")
        admin.page.route("**/v1/**", with_markup)
        for place in PLACES:
            admin.go(place)
            expect(admin.page.locator("main")).to_contain_text(MARKUP)
            assert admin.page.locator("main img, #injected").count() == 0
            assert admin.page.evaluate(_TOO_WIDE) == [], place
        admin.page.unroute_all(behavior="ignoreErrors")


_TOO_FAINT = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const brightness = layers => {
        for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
        const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map(
            part => part <= 10 ? part / 3294.6 : ((part / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const grounds = each => each ? [...grounds(each.parentElement), getComputedStyle(each).backgroundColor] : [];
    const hasText = each => [...each.childNodes].some(node => node.nodeType === 3 && node.data.trim());
    return [...document.querySelectorAll("#page *")].filter(hasText).filter(each => {
        const ratio = brightness(grounds(each)) / brightness([getComputedStyle(each).color]);
        return Math.max(ratio, 1 / ratio) < 4.5;
    }).map(each => each.outerHTML);
}"""


def test_all_text_has_the_contrast_that_wcag_asks_in_light_and_dark(admin):
    grounds = set()
    for scheme in "light", "dark":
        admin.page.emulate_media(color_scheme=scheme)
        grounds.add(admin.page.evaluate("getComputedStyle(document.body).backgroundColor"))
        for place in PLACES:
            admin.go(place)
            assert admin.page.evaluate(_TOO_FAINT) == [], (scheme, place)
    assert len(grounds) == 2
