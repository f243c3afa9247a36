"""Signing in and the views' data, from a real manager through the real `idlepool dashboard`."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.manager.dashboard import pages
from idlepool.manager.dashboard.browsers import MOST_OF_A_MEMBER
from idlepool.protocol import channel
from idlepool.protocol.api import DeliveryRequest, Role
from idlepool.protocol.fairness import DrainRequest, drain
from idlepool.protocol.files import Outputs
from idlepool.protocol.overview import LINK_SECONDS, RELAY_HEADER, Link, LinkRequest
from rigs.api_callers import played_agent, submit
from rigs.own_manager import DAY
from rigs.pool import IDLEPOOL
from rigs.site_authority import SiteAuthority
from rigs.waiting import wait_until

KEY = "k" * 32
BY_RELAY = {RELAY_HEADER: KEY}
MARKUP = "<img src=x onerror=alert(1)>"


class Browser:
    def __init__(self, link):
        self.address, self.secret = urlsplit(link).netloc, link.partition("#sign-in=")[2]
        self.headers = {}

    def fetch(self, path, method="GET", body=None, **headers):
        with closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            sent = self.headers | {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, body, sent)
            answer = connection.getresponse()
            return SimpleNamespace(status=answer.status, headers=answer.headers, text=answer.read().decode())

    def ask(self, route, body=None, **headers):
        answer = self.fetch(f"/v1/{route}", "POST", json.dumps(body), **headers)
        return answer.status, json.loads(answer.text)

    def sign_in(self):
        self.token = self.ask("dashboard/sign-in", {"secret": self.secret})[1]["token"]
        self.headers["Authorization"] = f"Bearer {self.token}"
        return self


@contextmanager
def dashboard(caller, *options, **variables):
    env = os.environ | {"IDLEPOOL_HOME": str(caller.home.state), **variables}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([IDLEPOOL, "dashboard", *options], env=env, **pipes) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()
            assert "Traceback" not in process.communicate(timeout=60)[1]


@pytest.fixture(scope="module")
def alice(own):
    return own.member(Role.USER, "alice")


@pytest.fixture(scope="module")
def opened(alice, tmp_path_factory):
    """The link that is printed, and the address that the command has started a browser with."""
    folder = tmp_path_factory.mktemp("browser")
    (program := folder / "browser").write_text(f'#!/bin/sh\necho "$1" > {folder}/new; mv {folder}/new {folder}/given\n')
    program.chmod(0o700)
    with dashboard(alice, BROWSER=str(program)) as (_, link):
        wait_until((folder / "given").exists, "the browser to start")
        yield link, (folder / "given").read_text().strip()


@pytest.fixture(scope="module")
def browser(opened):
    return Browser(opened[0]).sign_in()


@pytest.fixture
def no_machines(own):
    """Whichever tests have run before."""
    for member in own.admin.client.call("members", None, list[dict]):
        if (member["role"], member["standing"]) == ("machine", "member"):
            own.admin.client.revoke(member["id"])


def link_for(caller):
    return caller.client.call("dashboard/link", LinkRequest(KEY), Link)


def redeem(own, secret, headers=BY_RELAY):
    status, answer = own.ask("", "POST dashboard/sign-in", {"secret": secret}, headers=headers)
    return json.loads(answer)["token"] if status == 200 else status


def status_of(own, token, route="overview/me", headers=BY_RELAY):
    return own.ask(token, f"POST {route}", headers=headers)[0]


def view(caller, route, body):
    return caller.client.call(f"overview/{route}", body, dict)


def test_a_browser_is_started_with_an_address_that_leads_to_the_link_once(opened):
    link, given = opened
    stranger = Browser(link)
    assert stranger.secret not in given
    assert [stranger.fetch(urlsplit(given).path).headers["Location"] for _ in range(2)] == [link, "/"]


def test_a_link_signs_in_one_browser_with_its_members_role(browser):
    me = browser.ask("overview/me")[1]
    assert (me["name"], me["role"]) == ("alice", "user")
    assert browser.ask("members")[0] == 403
    status, refusal = browser.ask("dashboard/sign-in", {"secret": browser.secret})
    assert status == 401 and "idlepool dashboard" in refusal["fix"]


def test_the_page_is_served_with_its_protections_and_no_cookie(opened, browser):
    stranger = Browser(opened[0])
    page = stranger.fetch("/", Sec_Fetch_Site="cross-site")
    assert page.status == 200 and page.headers["Content-Type"].startswith("text/html")
    for answer in (page, data := browser.fetch("/v1/overview/me", "POST")):
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert answer.headers["X-Content-Type-Options"] == "nosniff" and "Set-Cookie" not in answer.headers
    assert page.headers["Cache-Control"] == data.headers["Cache-Control"] == "no-store"
    for path in ("/static/../pages.py", "/static/%2e%2e/pages.py", "/static/", "/favicon.ico"):
        assert stranger.fetch(path).status == 404


def test_the_page_names_every_module_at_once_and_a_browser_may_keep_them(opened):
    stranger = Browser(opened[0])
    modules = re.findall(r'<link rel="modulepreload" href="(.*?)">', stranger.fetch("/").text)
    assert len(modules) == len(list(Path(pages.__file__).with_name("static").rglob("*.js"))) > 0
    answer = stranger.fetch(f"/{modules[0]}")
    assert answer.headers["Content-Type"].startswith("text/javascript")
    assert "immutable" in answer.headers["Cache-Control"]
    of_another_release = stranger.fetch("/static/0123456789abcdef/main.js")
    assert (of_another_release.status, of_another_release.headers["Cache-Control"]) == (404, "no-store")


def test_a_change_to_any_file_gives_them_all_new_addresses(tmp_path):
    (tmp_path / "index.html").write_text('<script src="static/main.js"></script>')
    (tmp_path / "main.js").write_text("")
    editions = []
    for style in "a {}", "a {}", "b {}":
        (tmp_path / "theme.css").write_text(style)
        editions.append(pages.edition_in(tmp_path))
    first, same, changed = editions
    assert first == same and not first.files.keys() & changed.files.keys()
    assert re.search(r'"static/(.*)"', changed.page.decode())[1] in changed.files


def test_the_relay_serves_no_other_name_site_or_token(opened, browser, alice):
    assert browser.ask("overview/me", Origin=f"http://{browser.address}", Sec_Fetch_Site="same-origin")[0] == 200
    assert browser.ask("overview/me", Host="elsewhere.example:80")[0] == 421
    for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec_Fetch_Site": "same-site"}):
        assert browser.ask("overview/me", **headers)[0] == 403
    stranger = Browser(opened[0])
    assert stranger.ask("overview/me")[0] == stranger.ask("authority")[0] == 401
    assert stranger.ask("overview/me", Authorization=f"Bearer {alice.token}")[0] == 401
    assert stranger.ask("enrol", Authorization="Bearer browser.")[0] == 403


def test_what_a_browser_holds_is_worth_nothing_but_through_its_own_relay(own, browser, alice):
    assert status_of(own, browser.token, headers={}) == status_of(own, browser.token) == 401
    secret = link_for(alice).secret
    assert redeem(own, secret, {}) == browser.ask("dashboard/sign-in", {"secret": secret})[0] == 401
    assert status_of(own, f"browser.{secret}") == status_of(own, alice.token) == 401
    assert status_of(own, redeem(own, secret)) == 200


@pytest.mark.parametrize("route", ["dashboard/link", "clusters/reserve", "deliveries", "files/missing", "%64eliveries"])
def test_a_browser_cannot_act_as_the_home(browser, route):
    assert browser.ask(route) == (403, {"cause": "that is not open to a browser", "fix": ""})


def test_signing_out_ends_one_browser_and_revoking_ends_them_all_with_their_links(own):
    bob = own.member(Role.USER)
    first, second = (redeem(own, link_for(bob).secret) for _ in range(2))
    unused = link_for(bob).secret
    assert [status_of(own, first, "dashboard/sign-out"), status_of(own, first), status_of(own, second)] == [
        200,
        401,
        200,
    ]
    own.admin.client.revoke(bob.name)
    assert status_of(own, second) == redeem(own, unused) == 401


def test_a_member_has_only_so_many_links(own):
    bob = own.member(Role.USER)
    secrets = [link_for(bob).secret for _ in range(MOST_OF_A_MEMBER + 1)]
    assert redeem(own, secrets[0]) == 401 and status_of(own, redeem(own, secrets[1])) == 200


def test_machines_are_counted_filtered_and_paged_and_tell_no_habits(own, alice, no_machines):
    ads = {
        "Busy": "KeyboardIdle = 98700",
        "blind": f'Available = false; Reason = "{channel.NO_SENSOR}"',
        "drained": 'OpSys = "LINUX"; Arch = 7',
        "open": 'Sandbox = "reduced"; AcceptsOthersJobs = false',
    }
    desks = {name: own.member(Role.MACHINE, name) for name in (*ads, "gone")}
    with ExitStack() as connected:
        agents = {name: connected.enter_context(played_agent(desks[name], ad)) for name, ad in ads.items()}
        with played_agent(desks["gone"]):
            drain(own.admin.client, DrainRequest("drained"))
        submit(own.admin.client, runs_on="Busy")
        attempt = agents["Busy"].hear(channel.Offer).attempt
        wait_until(lambda: view(alice, "machines", {})["states"]["offline"], "one to go")
        seen = view(alice, "machines", {})
        states = [(row["name"], row["state"]) for row in seen["rows"]]
        assert states == [
            ("blind", "owner"), ("Busy", "working"), ("drained", "drained"), ("gone", "offline"), ("open", "free")
        ]  # fmt: skip
        assert [seen[name] for name in ("cores", "cores_working", "cores_free", "troubled")] == [4, 1, 1, 2]
        assert seen["jobs"]["running"] == 1 and "98700" not in str(seen)
        troubled = view(alice, "machines", {"troubled": True, "offset": 1, "limit": 1})
        assert troubled["matching"] == 2 and troubled["states"] == seen["states"]
        assert "only its owner's jobs" in troubled["rows"][0]["troubles"][0]["sentence"]
        assert view(alice, "machines", {"text": " BL"})["rows"][0]["troubles"][0]["kind"] == "sensor"
        agents["Busy"].say(channel.Report(attempt, 1, time.time(), channel.Suspended(1)))
        agents["Busy"].hear(channel.Acknowledged)
        assert view(alice, "machines", {"state": "suspended"})["matching"] == 1


def test_a_rows_id_drains_that_machine_and_not_its_namesake(own):
    def rows():
        return {
            (row["state"], row["drained"]): row["id"] for row in view(own.admin, "machines", {"text": "twin"})["rows"]
        }

    with played_agent(own.member(Role.MACHINE, "twin")):
        wait_until(rows, "the first to be known")
    wait_until(lambda: ("offline", False) in rows(), rows)
    with played_agent(own.member(Role.MACHINE, "twin")):
        wait_until(lambda: len(rows()) == 2, rows)
        drain(own.admin.client, DrainRequest(rows()["offline", False]))
        assert rows().keys() == {("offline", True), ("free", False)}
        drain(own.admin.client, DrainRequest("twin"))
        assert rows().keys() == {("offline", True), ("drained", True)}


def test_a_batch_is_followed_into_the_history_and_others_see_only_its_outline(own, browser, alice):
    bob, desk = own.member(Role.USER), own.member(Role.MACHINE, "desk")
    submit(own.admin.client, runs_on="none")  # An older batch, for a second page.
    ran, waits = (submit(alice.client, runs_on=name, JobBatchName=MARKUP, Cmd="/bin/x") for name in ("desk", "none"))
    with played_agent(desk) as agent:
        failed = channel.Finished(3, None, RunUsage(), Outputs())
        agent.say(channel.Report(agent.hear(channel.Offer).attempt, channel.OUTCOME_NUMBER, time.time(), failed))
        agent.hear(channel.Acknowledged)
        alice.client.deliveries(DeliveryRequest(0, 0, [((ran, 0), 3)]))
        hers, his = browser.ask("overview/batch", {"batch": waits})[1], view(bob, "batch", {"batch": ran})
    assert [(row["state"], row["note"]) for row in hers["rows"]] == [("failed", "exit code 3"), ("idle", "")]
    assert hers["clusters"] == [waits] and hers["notes"][0].startswith(f"Job {waits}.0 is waiting: ")
    assert [(row["state"], row["note"]) for row in his["rows"]] == [("completed", ""), ("idle", "")]
    assert (his["batch"]["jobs"]["failed"], his["notes"], his["batch"]["name"]) == (0, [], MARKUP)
    assert not view(bob, "batch", {"batch": ran, "state": "failed"})["rows"] and not view(bob, "batches", {})["rows"]
    story = browser.ask("overview/job", [ran, 0])[1]
    moments = [(each["kind"], each["machine"]) for each in story["moments"]]
    assert moments == [("submitted", ""), ("started", "desk"), ("failed", "desk")] and not story["actions"]
    assert story["moments"][0]["detail"] == "from laptop"
    assert browser.ask("overview/job", [waits, 0])[1]["actions"] == ["hold", "remove"]
    newest = view(bob, "batches", {"everyone": True, "limit": 1})
    assert newest["rows"][0]["id"] == newest["next"] == ran
    assert ran not in [row["id"] for row in view(bob, "batches", {"everyone": True, "after": ran})["rows"]]
    browser.ask("jobs/act", {"verb": "remove", "selection": {"patterns": [[waits, None]]}})
    alice.client.deliveries(DeliveryRequest(0, 0, [((waits, 0), 2)]))
    (row,) = browser.ask("overview/batches", {"finished": True})[1]["rows"]
    assert (row["id"], row["total"], row["jobs"]["removed"], row["left"]) == (ran, 2, 1, None) and row["ended_at"]


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("batch", {"batch": 1 << 40}, 404),
        ("job", [-1, -1], 404),
        ("job", [1 << 70, 0], 400),
        ("batches", {"limit": 201}, 400),
        ("batches", {"limit": 0, "finished": True}, 200),
        ("machines", {"state": "asleep"}, 400),
    ],
)
def test_a_question_that_makes_no_sense_is_refused_plainly(browser, route, body, status):
    assert browser.ask(f"overview/{route}", body)[0] == status


def test_browsers_get_the_sites_certificate_as_it_is_renewed_and_members_still_the_pools(own, alice):
    authority, folder = SiteAuthority(), own.manager.home.state / "site"
    host, port = own.credentials.addresses[0].split(":")

    def sign_in_directly(secret):
        plain = socket.create_connection((host, port))
        with closing(connection := http.client.HTTPConnection("pool.example.org")):
            connection.sock = authority.trusted().wrap_socket(plain, server_hostname="pool.example.org")
            serial = int(connection.sock.getpeercert()["serialNumber"], 16)
            connection.request("POST", "/v1/dashboard/sign-in", json.dumps({"secret": secret}))
            return serial, json.loads(connection.getresponse().read())["token"]

    first = authority.install(folder, "pool.example.org", "*.idlepool.invalid")
    with dashboard(alice, "--print-url") as (process, link):
        assert process.wait(60) == 0 and link.startswith(f"https://pool.example.org:{port}/#sign-in=")
    serial, token = sign_in_directly(Browser(link).secret)
    assert serial == first.serial_number and status_of(own, token, headers={}) == 200
    renewed = authority.install(folder, "pool.example.org")
    assert sign_in_directly(link_for(alice).secret)[0] == renewed.serial_number
    (folder / "key.pem").write_text("half written")
    assert sign_in_directly(link_for(alice).secret)[0] == renewed.serial_number
    assert "key.pem" in view(own.admin, "me", None)["notices"][0] and not view(alice, "me", None)["notices"]
    assert not alice.client.call("dashboard/link", LinkRequest(KEY, insist_on_relay=True), Link).address
    shutil.rmtree(folder)
    assert not link_for(alice).address


def test_a_link_lasts_minutes_and_a_browser_a_week(own, alice):
    late, token = link_for(alice).secret, redeem(own, link_for(alice).secret)
    try:
        own.set_clock(LINK_SECONDS + 1)
        assert (redeem(own, late), status_of(own, token)) == (401, 200)
        own.set_clock(7 * DAY + 1)
        assert status_of(own, token) == 401
    finally:
        own.set_clock(0)


@pytest.mark.slow
def test_the_relay_says_that_the_manager_is_away_and_the_browser_is_still_signed_in_after(pool):
    with dashboard(pool.manager, "--print-url") as (_, link):
        browser = Browser(link).sign_in()
        pool.manager.kill()
        status, refusal = browser.ask("overview/me")
        assert status == 502 and "nothing is listening" in refusal["cause"]
        assert re.fullmatch(r"(?s)The dashboard cannot reach the manager.*reload this page\.", browser.fetch("/").text)
        assert "cannot reach the manager" in pool.manager.refused("dashboard", "--print-url")
        pool.manager.start()
        assert browser.ask("overview/me")[1]["role"] == "admin"
