"""The window's colours, type and spacing. Every length follows the font, so that all of it scales on HiDPI."""

import tkinter as tk
from tkinter import font, ttk
from typing import Any

from idlepool.workstation.control.messages import Mood
from idlepool.workstation.tray.drawing import Shape, as_png, box, draw, line, union, without
from idlepool.workstation.tray.icons import icon_png

PAPER, BAND, RULE = "#ffffff", "#f2f4f7", "#c9d0da"
INK, FAINT, ACCENT, ALARM = "#1c2430", "#5b6676", "#1f6ad1", "#b3261e"
_DEEP_ACCENT, _TINT = "#17539f", "#e3edfb"
_TICK = union(line((6, 11.5), (9.5, 15), 1.2), line((9.5, 15), (16, 7.5), 1.2))


class Look:
    def __init__(self, root: tk.Tk) -> None:
        self._root = root
        self.body = font.nametofont("TkDefaultFont")
        if root.tk.call("tk", "windowingsystem") == "x11":
            for name in ("TkDefaultFont", "TkTextFont"):
                font.nametofont(name).configure(size=10)
        size = abs(self.body.actual("size"))
        self._strong = font.Font(family=self.body.actual("family"), size=size, weight="bold")
        self._title = font.Font(family=self.body.actual("family"), size=round(size * 1.5), weight="bold")
        self._scale = self.body.metrics("linespace") / 17
        self._icons: dict[Mood | None, tk.PhotoImage] = {}
        self._style = ttk.Style(root)
        self._style.theme_use("clam")
        root.configure(background=PAPER)
        self._style_text()
        self._style_controls()
        self._style_check_box()
        self._style_tabs_and_table()

    def px(self, length: float) -> int:
        return round(length * self._scale)

    def icon(self, mood: Mood | None) -> tk.PhotoImage:
        if mood not in self._icons:
            self._icons[mood] = tk.PhotoImage(master=self._root, data=icon_png(mood, self.px(60)))
        return self._icons[mood]

    def _style_text(self) -> None:
        style = self._style
        style.configure(".", background=PAPER, foreground=INK, bordercolor=RULE, lightcolor=PAPER, darkcolor=PAPER)
        style.configure(".", selectbackground=ACCENT, selectforeground=PAPER, focuscolor=INK)
        style.map(".", background=[], foreground=[("disabled", FAINT)], selectbackground=[], selectforeground=[])
        style.configure("Title.TLabel", font=self._title)
        style.configure("Strong.TLabel", font=self._strong)
        style.configure("Faint.TLabel", foreground=FAINT)
        style.configure("Alarm.TLabel", foreground=ALARM)
        style.configure("Band.TLabel", background=BAND, padding=(self.px(24), self.px(9)))
        style.configure("Alarm.Band.TLabel", foreground=ALARM)
        style.configure("Rule.TFrame", background="#e2e6ec")

    def _style_controls(self) -> None:
        style, px = self._style, self.px
        style.configure("TButton", padding=(px(12), px(5)), width=-8)
        for name, rest, active, text in (("TButton", BAND, _TINT, INK), ("Main.TButton", ACCENT, _DEEP_ACCENT, PAPER)):
            fill = [("disabled", BAND), ("active", active), ("!disabled", rest)]
            style.configure(name, foreground=text, focuscolor=text)
            style.map(name, background=fill, lightcolor=fill, darkcolor=fill)
        style.map("TButton", bordercolor=[("focus", ACCENT)])
        style.map("Main.TButton", bordercolor=[("!disabled", ACCENT)], foreground=[("disabled", FAINT)])
        for name in ("TEntry", "TCombobox"):
            style.configure(name, padding=px(4), arrowsize=px(15), arrowcolor=FAINT, insertwidth=px(1))
            style.map(name, bordercolor=[("focus", ACCENT)], lightcolor=[("focus", ACCENT)], background=[])
            style.map(
                name, fieldbackground=[("disabled", BAND), ("!disabled", PAPER)], foreground=[("disabled", FAINT)]
            )
        style.configure("TCombobox", selectbackground=PAPER, selectforeground=INK)
        self._root.option_add("*TCombobox*Listbox.selectBackground", ACCENT)
        self._root.option_add("*TCombobox*Listbox.selectForeground", PAPER)

    def _style_check_box(self) -> None:
        def picture(colour: str, body: Shape, sign: Shape | None) -> tk.PhotoImage:
            return tk.PhotoImage(master=self._root, data=as_png(draw(colour, body, sign, size), size))

        size, square = self.px(18), box(0, 0, 22, 22, corner=4)
        self._off = picture(FAINT, without(square, box(1.4, 1.4, 20.6, 20.6, corner=2.8)), None)
        self._on = picture(ACCENT, square, _TICK)
        self._style.element_create("tick", "image", self._off, ("selected", self._on), width=self.px(26), sticky="w")
        label: Any = ("Checkbutton.focus", {"side": "left", "children": [("Checkbutton.label", {})]})
        self._style.layout("TCheckbutton", [("tick", {"side": "left"}), label])
        self._style.map("TCheckbutton", background=[])

    def _style_tabs_and_table(self) -> None:
        style, px = self._style, self.px
        style.configure("TNotebook", background=BAND, bordercolor=PAPER, tabmargins=(px(10), px(8), 0, 0))
        style.configure("TNotebook.Tab", padding=(px(13), px(7)), bordercolor=BAND, focuscolor=ACCENT)
        fill = [("selected", PAPER), ("active", _TINT), ("!selected", BAND)]
        style.map("TNotebook.Tab", background=fill, lightcolor=fill, darkcolor=fill, bordercolor=fill, padding=[])
        style.map("TNotebook.Tab", foreground=[("selected", ACCENT)])
        style.configure("Treeview", rowheight=px(25), fieldbackground=PAPER)
        style.map("Treeview", background=[("selected", _TINT)], foreground=[("selected", INK)])
        style.configure("Treeview.Heading", font=self._strong, background=BAND, relief="flat", padding=px(4))
        thumb: Any = ("Vertical.Scrollbar.thumb", {"sticky": "nswe"})
        style.layout("Vertical.TScrollbar", [("Vertical.Scrollbar.trough", {"sticky": "ns", "children": [thumb]})])
        style.configure("Vertical.TScrollbar", troughcolor=PAPER, bordercolor=PAPER, gripcount=0, arrowsize=px(12))
        style.map("Vertical.TScrollbar", background=[("disabled", PAPER), ("!disabled", RULE)])
