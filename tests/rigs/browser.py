"""The system's Chromium, with no screen, and people who sign it in as they would: by `idlepool dashboard`."""

import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from rigs.pool import IDLEPOOL

PATIENCE_MILLISECONDS = 90_000
DESK = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND,EXCLUDE 127.0.0.1",
)


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def relay(account):
    """Gives the link that it prints."""
    command = [IDLEPOOL, "dashboard", "--print-url"]
    with (
        account.log_file.open("ab") as log,
        subprocess.Popen(command, env=account.env, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            link = process.stdout.readline().strip()
            assert link, account.log()
            yield link
        finally:
            process.terminate()


class Visitor:
    """One tab. A script's error, a breach of the page's policy and a call to another host are all `faults`."""

    def __init__(self, page, link):
        self.page, self.link, self.faults = page, link, []
        self.origin = f"http://{urlsplit(link).netloc}"
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", self._note_message)
        page.on("request", self._note_request)
        page.on("response", self._note_response)

    def _note_message(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _note_request(self, request):
        if not request.url.removeprefix("blob:").startswith(f"{self.origin}/"):
            self.faults.append(f"it asked for {request.url}")

    def _note_response(self, response):
        if response.status == 500 or (response.status == 404 and "/v1/" not in response.url):
            self.faults.append(f"{response.url} answered {response.status}")

    def go(self, place):
        """Returns once all that the view has asked for has come."""
        self.page.evaluate(_GO, f"#/{place}")
        expect(self.page.locator("h1")).to_be_visible()
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def row(self, text):
        return self.page.locator("tbody tr", has_text=text)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    @property
    def dialog(self):
        return self.page.get_by_role("dialog")

    @property
    def notice(self):
        return self.page.get_by_role("status")

    def answer(self, verb):
        self.dialog.get_by_role("button", name=verb, exact=True).click()


_GO = """hash => location.hash === hash || new Promise(drawn => {
    addEventListener("hashchange", () => setTimeout(drawn), {once: true});
    location.hash = hash;
})"""


@contextmanager
def tab(browser, link, **device):
    with browser.new_context(locale="en-GB", timezone_id="UTC", **(DESK | device)) as context:
        visitor = Visitor(context.new_page(), link)
        visitor.page.goto(link)
        expect(visitor.page.locator("h1")).to_be_visible()
        yield visitor
        assert visitor.faults == []


@contextmanager
def signed_in(browser, account, **device):
    with relay(account) as link, tab(browser, link, **device) as visitor:
        yield visitor
