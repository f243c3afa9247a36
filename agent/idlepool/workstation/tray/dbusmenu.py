"""The menu as the com.canonical.dbusmenu interface gives it to a panel."""

from collections.abc import Callable, Sequence
from typing import Any

from jeepney import DBusAddress, Message, new_signal

from idlepool.workstation.tray.view import Click, Command, Row
from idlepool.workstation.window.policy_choice import PolicyChoice

Variant = tuple[str, Any]
Properties = dict[str, Variant]
Method = Callable[..., tuple[str, tuple[Any, ...]]]
"""Takes a call's arguments; returns the reply's signature and body."""

PATH = "/MenuBar"
_ADDRESS = DBusAddress(PATH, interface="com.canonical.dbusmenu")
_ROOT = 0
# A command keeps its number for good, so a click on a menu that has just changed never lands on another command.
_COMMANDS = dict(enumerate(Command, start=1))
_COMMAND_IDS = {command: item for item, command in _COMMANDS.items()}
_PRESETS_ID = 50
_FIRST_SEPARATOR_ID = 100
_FIRST_PRESET_ID = 500
_FIRST_TEXT_ID = 1000


class DBusMenu:
    def __init__(self, clicked: Callable[[Click], None], opening: Callable[[], None]) -> None:
        self._clicked, self._opening = clicked, opening
        self._revision = 0
        self._items = _items(())
        self._clicks: dict[int, Click] = {**_COMMANDS}
        self.methods: dict[str, Method] = {
            "GetLayout": lambda parent, depth, _names: ("u(ia{sv}av)", (self._revision, self._layout(parent, depth))),
            "GetGroupProperties": lambda ids, _names: ("a(ia{sv})", (self._group(ids),)),
            "GetProperty": lambda item, name: ("v", (self._items[item][name],)),
            "Event": self._event,
            "EventGroup": self._event_group,
            "AboutToShow": self._about_to_show,
            "AboutToShowGroup": lambda _ids: ("aiai", ([], [])),
        }

    def properties(self) -> Properties:
        return {"Version": ("u", 3), "Status": ("s", "normal"), "TextDirection": ("s", "ltr")}

    def show(self, sections: Sequence[Sequence[Row]]) -> list[Message]:
        """Returns the signals that bring a panel up to date."""
        old, new = self._items, _items(sections)
        self._items = new
        for choice in (row for section in sections for row in section if isinstance(row, PolicyChoice)):
            self._clicks.update(enumerate(choice.presets, start=_FIRST_PRESET_ID))
        signals = []
        if changed := [(item, values) for item, values in new.items() if old.get(item, values) != values]:
            signals.append(new_signal(_ADDRESS, "ItemsPropertiesUpdated", "a(ia{sv})a(ias)", (changed, [])))
        if list(old) != list(new):
            self._revision += 1
            signals.append(new_signal(_ADDRESS, "LayoutUpdated", "ui", (self._revision, _ROOT)))
        return signals

    def _layout(self, parent: int, depth: int) -> tuple[int, Properties, list[Variant]]:
        children = [item for item in self._items if item != _ROOT and _parent_of(item) == parent] if depth else []
        return parent, self._items[parent], [("(ia{sv}av)", self._layout(item, depth - 1)) for item in children]

    def _about_to_show(self, _item: int) -> tuple[str, tuple[bool]]:
        self._opening()
        return "b", (False,)

    def _group(self, ids: list[int]) -> list[tuple[int, Properties]]:
        return [(item, values) for item, values in self._items.items() if item in ids or not ids]

    def _event(self, item: int, kind: str, _data: Variant, _time: int) -> tuple[str, tuple[()]]:
        if kind == "clicked" and item in self._clicks:
            self._clicked(self._clicks[item])
        elif kind == "opened":
            self._opening()
        return "", ()

    def _event_group(self, events: list[tuple[int, str, Variant, int]]) -> tuple[str, tuple[list[int]]]:
        for event in events:
            self._event(*event)
        return "ai", ([item for item, *_ in events if item not in self._items],)


def _parent_of(item: int) -> int:
    return _PRESETS_ID if _FIRST_PRESET_ID <= item < _FIRST_TEXT_ID else _ROOT


def _preset_items(choice: PolicyChoice) -> dict[int, Properties]:
    items: dict[int, Properties] = {_PRESETS_ID: {"label": ("s", "Preset"), "children-display": ("s", "submenu")}}
    for item, preset in enumerate(choice.presets, start=_FIRST_PRESET_ID):
        marked = int(preset.name == choice.in_use)
        items[item] = {"label": ("s", preset.title), "toggle-type": ("s", "radio"), "toggle-state": ("i", marked)}
    return items


def _items(sections: Sequence[Sequence[Row]]) -> dict[int, Properties]:
    items: dict[int, Properties] = {_ROOT: {"children-display": ("s", "submenu")}}
    for number, section in enumerate(sections):
        if number:
            items[_FIRST_SEPARATOR_ID + number] = {"type": ("s", "separator")}
        for row in section:
            if isinstance(row, Command):
                items[_COMMAND_IDS[row]] = {"label": ("s", row.value)}
            elif isinstance(row, PolicyChoice):
                items |= _preset_items(row)
            else:
                # A lone underscore would vanish and mark the next letter as a shortcut.
                items[_FIRST_TEXT_ID + len(items)] = {"label": ("s", row.replace("_", "__")), "enabled": ("b", False)}
    return items
