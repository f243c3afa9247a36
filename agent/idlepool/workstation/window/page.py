"""What every page of the window has in common."""

import tkinter as tk
from collections.abc import Callable
from tkinter import ttk
from typing import NamedTuple, Protocol

from idlepool.workstation.window.content import Content
from idlepool.workstation.window.desk import Desk
from idlepool.workstation.window.look import Look

WIDTH, MARGIN = 640, 24


class Attempt(Protocol):
    def __call__(self, action: Callable[[], str], *, doing: str = "", then: Callable[[], object] | None = None) -> None:
        """Carry out an action in the background, show how it went, and call `then` if it went well.

        With `doing`, that is shown meanwhile, and no other such action starts.
        """


class Surroundings(NamedTuple):
    look: Look
    desk: Desk
    attempt: Attempt
    turn_to: Callable[[str], None]


class Page(ttk.Frame):
    def __init__(self, parent: tk.Misc, around: Surroundings) -> None:
        self.look, self.desk, self.attempt, self.turn_to = around
        self.px = self.look.px
        super().__init__(parent, padding=(self.px(MARGIN), self.px(20), self.px(MARGIN), self.px(12)))
        self.build()

    def build(self) -> None:
        raise NotImplementedError

    def show(self, content: Content) -> None:
        """Called whenever the content has changed."""

    def label(self, parent: tk.Misc, text: str = "", style: str = "", *, indent: int = 0) -> ttk.Label:
        width = self.px(WIDTH - 2 * MARGIN - indent - 6)
        return ttk.Label(parent, text=text, style=f"{style}.TLabel".lstrip("."), wraplength=width, justify="left")

    def button(self, parent: tk.Misc, text: str, command: Callable[[], object], *, main: bool = False) -> ttk.Button:
        button = ttk.Button(parent, text=text, command=command, style="Main.TButton" if main else "TButton")
        button.bind("<Return>", lambda _: button.invoke())
        return button

    def rule(self) -> None:
        ttk.Frame(self, style="Rule.TFrame", height=self.px(1)).pack(fill="x", pady=self.px(14))
