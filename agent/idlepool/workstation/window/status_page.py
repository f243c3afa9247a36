"""What the machine is doing and why, and the buttons that take it back."""

from functools import partial
from tkinter import ttk

from idlepool.workstation.tray.view import Command
from idlepool.workstation.window.content import START, Content
from idlepool.workstation.window.page import Page


class StatusPage(Page):
    def build(self) -> None:
        top = ttk.Frame(self)
        top.pack(fill="x", pady=(self.px(4), 0))
        self._icon = ttk.Label(top)
        self._icon.pack(side="left", anchor="n", padx=(0, self.px(18)))
        self._headline = self.label(top, style="Title", indent=80)
        self._headline.pack(anchor="w")
        self._reason = self.label(top, indent=80)
        self._reason.pack(anchor="w", pady=(self.px(4), 0))
        self._problems = self.label(top, style="Alarm", indent=80)
        self._buttons = ttk.Frame(self)
        self._buttons.pack(fill="x", pady=(self.px(20), self.px(6)))
        self._button_texts: tuple[str, ...] = ()
        self.rule()
        self._details = ttk.Frame(self)
        self._details.pack(fill="x")
        self._details.columnconfigure(0, minsize=self.px(80))
        self._values: dict[str, ttk.Label] = {}

    def show(self, content: Content) -> None:
        self._icon.configure(image=self.look.icon(content.mood))
        self._headline.configure(text=content.headline)
        self._reason.configure(text=content.reason)
        self._problems.configure(text="\n".join(content.problems))
        if content.problems:
            self._problems.pack(anchor="w", pady=(self.px(6), 0))
        else:
            self._problems.pack_forget()
        if content.buttons != self._button_texts:
            self._replace_buttons(content.buttons)
        for row, (name, value) in enumerate(content.details):
            if name not in self._values:
                self.label(self._details, name, "Faint").grid(row=row, column=0, sticky="nw", pady=self.px(5))
                self._values[name] = self.label(self._details, indent=80)
                self._values[name].grid(row=row, column=1, sticky="w", pady=self.px(5))
            self._values[name].configure(text=value)

    def _replace_buttons(self, texts: tuple[str, ...]) -> None:
        self._button_texts, old = texts, self._buttons.winfo_children()
        focused = str(self.tk.call("focus")) in map(str, old)
        for number, text in enumerate(texts):
            button = self.button(self._buttons, text, partial(self._press, text), main=not number)
            button.pack(side="left", padx=(0, self.px(8)))
            if focused and not number:
                button.focus_set()
        for stale in old:
            stale.destroy()

    def _press(self, text: str) -> None:
        if text == START:
            self.attempt(self.desk.start_agent, doing="Starting…")
        elif Command(text) is Command.JOIN:
            self.turn_to("pool")
        else:
            self.attempt(partial(self.desk.pause_or_resume, Command(text)))
