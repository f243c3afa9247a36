"""What ran here."""

from tkinter import ttk

from idlepool.workstation.window.content import Content
from idlepool.workstation.window.page import Page

_COLUMNS = {"Ended": 135, "For": 100, "Job": 70, "Ran": 70, "Cores": 58, "Outcome": 135}


class HistoryPage(Page):
    def build(self) -> None:
        self._given = self.label(self, style="Title")
        self._given.pack(anchor="w", pady=(0, self.px(12)))
        self._table = ttk.Treeview(self, columns=list(_COLUMNS), show="headings", height=5, selectmode="browse")
        for name, width in _COLUMNS.items():
            self._table.heading(name, text=name, anchor="w")
            self._table.column(name, width=self.px(width), anchor="w")
        bar = ttk.Scrollbar(self, command=self._table.yview)
        self._table.configure(yscrollcommand=bar.set)
        self._table.bind("<FocusIn>", lambda _: self._table.focus() or self._table.focus("0" if self._rows else ""))
        bar.pack(side="right", fill="y")
        self._table.pack(fill="both", expand=True)
        self._rows: tuple[tuple[str, ...], ...] = ()

    def show(self, content: Content) -> None:
        self._given.configure(text=content.given)
        if content.visits != self._rows:
            self._rows = content.visits
            self._table.delete(*self._table.get_children())
            for number, row in enumerate(self._rows):
                self._table.insert("", "end", iid=str(number), values=row)
