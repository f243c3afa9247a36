"""The presets and the plain settings. Both write the owner's policy file."""

import tkinter as tk
from collections.abc import Mapping
from functools import partial
from tkinter import ttk

from idlepool.workstation.window.content import Content
from idlepool.workstation.window.page import Page
from idlepool.workstation.window.plain_form import FIELDS, KEEP_AWAKE, form_of

_LABELS = 140


class SettingsPage(Page):
    def build(self) -> None:
        self._shown: Mapping[str, str] = form_of({})
        self._typed = {setting: tk.StringVar(self, text) for setting, text in self._shown.items()}
        self._controls: list[ttk.Widget] = []
        self._in_use = ""
        self._build_presets()
        self.rule()
        self._build_form()
        save = self.button(self, "Save", self._save, main=True)
        edit = self.button(self, "Edit the policy file…", lambda: self.attempt(self.desk.edit_policy))
        for button in (save, edit):
            button.pack(side="left", anchor="s", padx=(0, self.px(8)), pady=(self.px(12), self.px(6)))
        self._controls += [save, edit]

    def show(self, content: Content) -> None:
        self._preset.configure(values=content.presets)
        self._in_use = content.preset
        self._preset.set(self._in_use)
        self._note.configure(text=content.policy_note)
        for setting, typed in self._typed.items():
            # What the owner is in the middle of typing stays, unless that very setting has changed.
            if content.form[setting] != self._shown[setting]:
                typed.set(content.form[setting])
        self._shown = content.form
        for control in self._controls:
            control.state(["!disabled" if content.editable else "disabled"])

    def _grid(self) -> ttk.Frame:
        grid = ttk.Frame(self)
        grid.pack(fill="x")
        grid.columnconfigure(0, minsize=self.px(_LABELS))
        return grid

    def _build_presets(self) -> None:
        grid = self._grid()
        self.label(grid, "Preset").grid(row=0, column=0, sticky="w")
        self._preset = ttk.Combobox(grid, name="preset", state="readonly", width=34)
        self._preset.grid(row=0, column=1, sticky="w")
        self._preset.bind("<<ComboboxSelected>>", lambda _: self._use_preset())
        # A stray turn of the wheel must not replace the policy.
        for wheel in ("<MouseWheel>", "<Button-4>", "<Button-5>"):
            self._preset.bind(wheel, lambda _: "break")
        self._note = self.label(grid, style="Faint", indent=_LABELS)
        self._note.grid(row=1, column=1, sticky="w", pady=(self.px(6), 0))
        self._controls.append(self._preset)

    def _build_form(self) -> None:
        grid = self._grid()
        for row, field in enumerate(FIELDS):
            self.label(grid, field.label).grid(row=row, column=0, sticky="w")
            line = ttk.Frame(grid)
            line.grid(row=row, column=1, sticky="w", pady=self.px(4))
            typed = self._typed[field.setting]
            entry = ttk.Entry(line, name=field.setting.lower(), textvariable=typed, width=6 if field.unit else 21)
            entry.pack(side="left", padx=(0, self.px(8)))
            entry.bind("<Return>", lambda _: self._save())
            self.label(line, field.hint, "Faint").pack(side="left")
            self._controls.append(entry)
        text = "Stay awake for jobs, on mains power only"
        awake = ttk.Checkbutton(grid, text=text, variable=self._typed[KEEP_AWAKE], onvalue="True", offvalue="False")
        awake.grid(row=len(FIELDS), column=1, sticky="w", pady=self.px(8))
        self._controls.append(awake)

    def _save(self) -> None:
        typed = {setting: variable.get() for setting, variable in self._typed.items()}
        self.attempt(partial(self.desk.save, self._shown, typed), doing="Saving…")

    def _use_preset(self) -> None:
        self.attempt(partial(self.desk.use_preset, self._preset.current()), doing="Saving…")
        # The box shows what the file says, which changes only if this works.
        self._preset.set(self._in_use)
