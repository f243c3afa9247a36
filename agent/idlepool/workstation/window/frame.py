"""The window itself. Other threads do whatever can block, and hand their results to Tk's thread through a queue."""

import queue
import threading
import tkinter as tk
from collections.abc import Callable
from functools import partial
from tkinter import ttk

from idlepool.errors import UserError
from idlepool.text import printable
from idlepool.workstation.control.finding import agents_home
from idlepool.workstation.control.messages import Mood
from idlepool.workstation.window.content import Content, content_of
from idlepool.workstation.window.desk import Desk
from idlepool.workstation.window.history_page import HistoryPage
from idlepool.workstation.window.look import Look
from idlepool.workstation.window.page import MARGIN, WIDTH, Page, Surroundings
from idlepool.workstation.window.pixels import claim_real_pixels
from idlepool.workstation.window.pool_page import PoolPage
from idlepool.workstation.window.privacy_page import PrivacyPage
from idlepool.workstation.window.settings_page import SettingsPage
from idlepool.workstation.window.status_page import StatusPage

_LOOK_SECONDS = 0.5
_QUEUE_MILLISECONDS = 50
_NEWS_MILLISECONDS = 15_000
_HEIGHT = 480
_PAGES: dict[str, tuple[str, int, type[Page]]] = {
    "status": ("Status", 0, StatusPage),
    "settings": ("Settings", 1, SettingsPage),
    "history": ("What ran here", 0, HistoryPage),
    "pool": ("Pool", 0, PoolPage),
    "privacy": ("Privacy", 1, PrivacyPage),
}
"""Each page's title, and which of its letters goes with Alt."""


class Window:
    def __init__(self, page: str, *, first_run: bool, summoned: Callable[[], str | None]) -> None:
        claim_real_pixels()
        try:
            self._root = root = tk.Tk(className="idlepool")
        except tk.TclError as failure:
            raise UserError(
                f"the window needs a desktop ({failure})", fix="In a terminal, try `idlepool here`."
            ) from None
        self._desk, self._summoned = Desk(agents_home()), summoned
        self._results: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._look_again = threading.Event()
        self._busy = False
        self._fading = ""
        self._build(Look(root))
        self._turn_to("privacy" if first_run else page or "status")
        if first_run and isinstance(privacy := self._pages["privacy"], PrivacyPage):
            privacy.greet()
            self._attempt(self._desk.welcome)

    def run(self) -> None:
        threading.Thread(target=self._follow_facts, daemon=True).start()
        self._take_results()
        self._root.mainloop()

    def _build(self, look: Look) -> None:
        root = self._root
        root.title("idlepool")
        root.iconphoto(True, look.icon(Mood.AVAILABLE))
        root.minsize(look.px(WIDTH), look.px(_HEIGHT))
        self._news = ttk.Label(root, name="news", style="Band.TLabel", wraplength=look.px(WIDTH - 2 * MARGIN - 6))
        self._news.pack(side="bottom", fill="x")
        self._tabs = ttk.Notebook(root)
        self._tabs.pack(fill="both", expand=True)
        around = Surroundings(look, self._desk, self._attempt, self._turn_to)
        self._pages = {name: kind(self._tabs, around) for name, (_, _, kind) in _PAGES.items()}
        for name, (title, letter, _) in _PAGES.items():
            self._tabs.add(self._pages[name], text=title, underline=letter)
        self._tabs.enable_traversal()
        self._tabs.focus_set()
        command = "Command" if root.tk.call("tk", "windowingsystem") == "aqua" else "Control"
        for key in (f"<{command}-w>", f"<{command}-q>"):
            root.bind(key, lambda _: root.destroy())
        root.bind_class("TEntry", f"<{command}-a>", lambda event: event.widget.event_generate("<<SelectAll>>"))

    def _turn_to(self, page: str) -> None:
        self._tabs.select(self._pages[page])  # type: ignore[no-untyped-call]

    def _come_forward(self, page: str) -> None:
        if page in self._pages:
            self._turn_to(page)
        self._root.deiconify()
        self._root.lift()
        self._root.focus_force()

    def _take_results(self) -> None:
        self._root.after(_QUEUE_MILLISECONDS, self._take_results)
        while not self._results.empty():
            self._results.get()()

    def _follow_facts(self) -> None:
        shown = None
        while True:
            self._look_again.clear()
            if (facts := self._desk.facts()) != shown:
                shown = facts
                self._results.put(partial(self._show, content_of(facts)))
            if (page := self._summoned()) is not None:
                self._results.put(partial(self._come_forward, page))
            self._look_again.wait(_LOOK_SECONDS)

    def _show(self, content: Content) -> None:
        for page in self._pages.values():
            page.show(content)

    def _attempt(self, action: Callable[[], str], *, doing: str = "", then: Callable[[], object] | None = None) -> None:
        def finish(news: str, failed: bool) -> None:
            self._busy = self._busy and not doing
            if news:
                self._say(news, failed)
            if news and not failed:
                self._fading = self._root.after(_NEWS_MILLISECONDS, self._say, "", False)
            if then and not failed:
                then()

        def work() -> None:
            try:
                self._results.put(partial(finish, action(), failed=False))
            except (UserError, OSError) as failure:
                self._results.put(partial(finish, str(failure), failed=True))
            self._look_again.set()

        if not (doing and self._busy):
            self._busy = self._busy or bool(doing)
            self._say(doing, failed=False)
            # Closing the window must not cut a save or a join short, but need not wait for an editor.
            threading.Thread(target=work, daemon=not doing).start()

    def _say(self, news: str, failed: bool) -> None:
        if self._fading:
            self._root.after_cancel(self._fading)
        text = printable(news[:1].upper() + news[1:400])
        self._news.configure(text=text, style="Alarm.Band.TLabel" if failed else "Band.TLabel")
