"""A view as pystray's menu."""

from collections.abc import Callable, Iterator
from typing import Any

from pystray import Menu, MenuItem

from idlepool.workstation.tray.view import Click, Command, Row, View
from idlepool.workstation.window.policy_choice import PolicyChoice


def menu_of(view: View, clicked: Callable[[Click], None], as_text: Callable[[str], str]) -> Any:
    """`as_text` disarms whatever this system's menus would take for markup."""

    def button(label: str, click: Click, **looks: Any) -> Any:
        return MenuItem(as_text(label), lambda: clicked(click), **looks)

    def presets(choice: PolicyChoice) -> Iterator[Any]:
        for preset in choice.presets:
            in_use = preset.name == choice.in_use
            yield button(preset.title, preset, radio=True, checked=lambda _item, in_use=in_use: in_use)

    def item(row: Row) -> Any:
        if isinstance(row, Command):
            return button(row.value, row)
        if isinstance(row, PolicyChoice):
            return MenuItem("Preset", Menu(*presets(row)))
        return MenuItem(as_text(row), None, enabled=False)

    # pystray drops the last separator.
    return Menu(*(entry for section in view.sections for entry in (*map(item, section), Menu.SEPARATOR)))
