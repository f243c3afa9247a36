"""Joining a pool, and leaving it."""

import tkinter as tk
from contextlib import suppress
from functools import partial
from tkinter import ttk

from idlepool.workstation.window.content import Content
from idlepool.workstation.window.page import Page

_HOW_TO_JOIN = "Ask the pool's administrator for a machine's invite, and paste it here."
_ON_LEAVING = "If you leave, its jobs go from this machine at once, and you need a new invite to come back."


class PoolPage(Page):
    def build(self) -> None:
        self._face: ttk.Widget | None = None
        self._locked = self.label(self)
        self._outside, self._inside = ttk.Frame(self), ttk.Frame(self)
        gap, beside = self.px(12), (0, self.px(8))

        self.label(self._outside, "Join a pool", "Title").pack(anchor="w")
        self.label(self._outside, _HOW_TO_JOIN).pack(anchor="w", pady=gap)
        self._invite = ttk.Entry(self._outside, name="invite")
        self._invite.pack(fill="x", pady=(0, gap))
        self._invite.bind("<Return>", lambda _: self._join())
        self._invite.bind("<Map>", lambda _: self._invite.focus_set())
        self.button(self._outside, "Join", self._join, main=True).pack(side="left", padx=beside)
        self.button(self._outside, "Paste", self._paste).pack(side="left")

        self.label(self._inside, "This machine is in a pool", "Title").pack(anchor="w")
        self._pool = self.label(self._inside)
        self._pool.pack(anchor="w", pady=gap)
        self.label(self._inside, _ON_LEAVING, "Faint").pack(anchor="w", pady=(0, gap))
        self._ask = self.button(self._inside, "Leave the pool…", partial(self._confirm, asking=True))
        self._sure = ttk.Frame(self._inside)
        self._stay = self.button(self._sure, "Stay", partial(self._confirm, asking=False), main=True)
        self._stay.pack(side="left", padx=beside)
        self.button(self._sure, "Leave now", lambda: self.attempt(self.desk.leave, doing="Leaving…")).pack(side="left")

    def show(self, content: Content) -> None:
        self._pool.configure(text=f"{content.pool}.")
        self._locked.configure(text=content.pool_locked)
        face = self._locked if content.pool_locked else self._inside if content.joined else self._outside
        if face is not self._face:
            if self._face:
                self._face.pack_forget()
            self._face = face
            face.pack(fill="x")
            self._sure.pack_forget()
            self._ask.pack(anchor="w")

    def _confirm(self, *, asking: bool) -> None:
        (self._ask if asking else self._sure).pack_forget()
        (self._sure if asking else self._ask).pack(anchor="w")
        (self._stay if asking else self._ask).focus_set()

    def _paste(self) -> None:
        with suppress(tk.TclError):
            text = self.clipboard_get()
            self._invite.delete(0, "end")
            self._invite.insert(0, "".join(text.split()))

    def _join(self) -> None:
        self.attempt(partial(self.desk.join, self._invite.get()), doing="Joining…", then=self._after_joining)

    def _after_joining(self) -> None:
        self._invite.delete(0, "end")
        self.turn_to("status")
