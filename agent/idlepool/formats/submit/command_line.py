"""What the command line adds to a submit file."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from idlepool.formats.macros import Directive, Macro, MacroTable, Place, StatementReader
from idlepool.formats.submit import values
from idlepool.formats.submit.commands import BY_SPELLING
from idlepool.text import excerpt

_NAME = "command line"


class CommandLine(NamedTuple):
    overrides: Sequence[str] = ()
    """Each `name=value`. It holds from the file's first line, whatever the file sets."""
    appended: Sequence[str] = ()
    """Lines that count as standing just above each queue statement."""
    queue: str | None = None
    """What follows the word `queue`, for a file that has no such statement."""
    first: Sequence[tuple[str, str] | Macro] = ()
    """Macros defined before the file's first line. The file may change them."""
    last: Sequence[tuple[str, str]] = ()
    """Macros defined just above each queue statement, before `appended`."""
    items: Sequence[Sequence[str]] = ()
    """With `queue` as a count: a row of variables' names, and then each item's values."""

    def settings(self, table: MacroTable) -> dict[str, Macro]:
        """Defines the overrides, and returns them under their lower-case names."""
        for macro in self.first:
            table.define(*macro)
        return {macro.name.lower(): macro for macro in _assign(self.overrides, table)}

    def finished(self, table: MacroTable, settings: dict[str, Macro]) -> MacroTable:
        """A copy of the file's macros as a queue statement is to see them."""
        table = table.copy()
        last = [table.define(name, text) for name, text in self.last]
        for macro in [*settings.values(), *last, *_assign(self.appended, table)]:
            _silence_other_spellings(macro, table)
        return table

    def queue_statement(self) -> Iterator[Directive]:
        if self.queue is not None:
            place = _checked(self.queue, Place("-queue"))
            yield Directive("queue", self.queue.strip(), f"queue {self.queue}", place, iter(()))


def _assign(lines: Sequence[str], table: MacroTable) -> Iterator[Macro]:
    for line in lines:
        _checked(line, Place(_NAME))
    for statement in StatementReader(table).read_text("\n".join(lines), _NAME):
        if not isinstance(statement, Macro):
            raise statement.place.error(f"{excerpt(statement.text)} is not of the form name=value")
        yield statement


def _checked(line: str, place: Place) -> Place:
    if not values.is_text(line) or "\n" in line or "\r" in line:
        raise place.error(f"{excerpt(line)} is not one line of UTF-8 text")
    if line.rstrip().endswith("\\"):
        raise place.error(f"{excerpt(line)} ends in a backslash", "End a folder's name with / instead.")
    return place


def _silence_other_spellings(macro: Macro, table: MacroTable) -> None:
    if command := BY_SPELLING.get(macro.name.lower()):
        for spelling in command.spellings():
            if spelling != macro.name.lower() and spelling in table:
                table.define(spelling, "")
