"""The commands of a submit file as one job sees them, with their macros expanded."""

import os
import re
from collections.abc import Callable, Iterable
from itertools import islice, repeat
from typing import NamedTuple, TypeVar

from idlepool.errors import UserError
from idlepool.formats.arguments import split_arguments
from idlepool.formats.macros import Macro, MacroTable, Place, Trace
from idlepool.formats.submit import values
from idlepool.formats.submit.commands import BY_SPELLING, COMMANDS
from idlepool.formats.submit.findings import Findings
from idlepool.formats.submit.local_files import LocalFiles
from idlepool.formats.submit.queue_statement import Queue
from idlepool.text import excerpt

T = TypeVar("T")

COUNTERS = ("process", "procid", "step", "row", "itemindex", "node")
"""The macros that count jobs and items, in the order in which `Job.become` takes them."""
_LONGEST_IN_A_COLUMN = 1000
"""Characters. A column is made whole before it is held to the limit on a submit's size."""
_OURS_ALONE = ("software", "packages")
_COMPUTED = re.compile(r"\$(?!\([\w.]+\))")  # any form but $(name)
_MATCH_TIME_FORM = re.compile(r"\$\$\((?:\[(.*?)\]|[A-Za-z_]\w*(?::[^)]*)?)\)|(\$\$\()")
_FILLED_AT_MATCH = ("arguments", "environment", "shell", "executable", "transfer_input_files")
"""With custom attributes. Of the last two, only names that are not read at submit."""
TOO_LATE = (
    "`$$()` is filled in when a machine is matched, and this value is needed at submit",
    "Use it in `arguments` or `environment`; for a program for each system, queue each with its own `executable`.",
)


class Turn(NamedTuple):
    """Which of a queue statement's jobs is being made."""

    proc: int
    step: int
    item: int
    row: list[str]
    node: int = 0


class _Setting(NamedTuple):
    constant: str | None = None
    template: str | None = None
    """For `str.format`, when the job's own macros are only pasted in. With neither, each job is expanded in full."""


class Job:
    """One queue statement's jobs, one at a time. `varied` turns true when a value read may differ between them."""

    def __init__(
        self, queue: Queue, table: MacroTable, cluster: int, files: LocalFiles, findings: Findings, trace: Trace
    ) -> None:
        self.queue = queue
        self.own_file = os.path.abspath(str(queue.place.file))
        self.files = files
        self.findings = findings
        self.environ = table.environment
        self.varied = False
        self.turn = Turn(0, 0, 0, [])
        self.is_node = False
        self.count = queue.jobs
        """Of the jobs that the statement makes, with each node as one."""
        self._table = table.overlay({name: str(cluster) for name in ("cluster", "clusterid") if name not in table})
        for name in queue.names:
            self._table.define(name, f"<{name}>", queue.place)  # a variable may be a command: `queue input in ...`
        self._trace = trace
        # A file's own `step = ...` hides the counter of that name.
        self._positions = {name: at for at, name in enumerate(COUNTERS) if name not in self._table}
        self._positions |= {name.lower(): at for at, name in enumerate(queue.names, start=len(COUNTERS))}
        fields = [field for _, row in queue.rows for field in row]
        items, self._widest = "".join(fields), max(map(len, fields), default=0)
        self._items_are_plain = "$" not in items and values.is_text(items)
        self._own_values: tuple[int | str, ...] = ()
        self._own_table: MacroTable | None = None
        self._settings: dict[str, _Setting] = {}
        self.macros: dict[str, Macro] = {}
        """The macro behind each command that is set, and behind each custom attribute (`my.name`)."""
        for macro in self._table:
            key = macro.name.lower()
            if command := BY_SPELLING.get(key):
                if counts := next((m for m in map(self._table.get, command.spellings()) if m and m.text), None):
                    self.macros[command.name] = counts
            elif key.startswith("my."):
                self.macros[key] = macro
        self.plain_macros = {name: self.macros.pop(name) for name in _OURS_ALONE if self._is_plain_macro(name)}
        """A file written for HTCondor, which lacks these commands, may have macros of the same names."""

    def number_nodes(self) -> None:
        """From now on $(Node) counts, unless the file has a macro of that name."""
        self.is_node = True
        if (macro := self._table.get("node")) and not macro.text:
            self._positions.setdefault("node", COUNTERS.index("node"))

    def become(self, turn: Turn) -> None:
        proc, step, item, row, node = self.turn = turn
        self._own_values = (proc, proc, step, item, item, node, *row)
        self._own_table = None

    def text(self, name: str) -> str:
        """The command's value; empty if it is not set."""
        if name not in self.macros:
            return ""
        constant, template = self._settings.get(name) or self._prepare(name)
        if constant is not None:
            return constant
        self.varied = True
        return self._expand(name, self._trace) if template is None else template.format(*self._own_values).strip()

    def later_texts(self, name: str) -> list[str] | None:
        """Of the first job: `text` for each of the others, if their own macros are only pasted in."""
        template = self._settings.get(name, _Setting()).template
        if (
            template is None
            or self.is_node
            or len(template) + template.count("{") * self._widest > _LONGEST_IN_A_COLUMN
        ):
            return None
        texts = map(template.format, *self._own_columns())
        return list(map(str.strip, islice(texts, 1, None)))

    def varies(self, name: str) -> bool:
        return name in self.macros and (self._settings.get(name) or self._prepare(name)).constant is None

    def read(self, name: str, reader: Callable[[str], T]) -> T | None:
        """What `reader` makes of the command's value, or None if that is empty."""
        if name not in self.macros or not (text := self.text(name)):
            return None
        try:
            return reader(text)
        except ValueError as failure:
            raise self.blame(name, text, UserError(str(failure))) from None
        except UserError as mistake:
            raise self.blame(name, text, mistake) from None

    def place(self, name: str) -> Place:
        return self.macros[name].place if name in self.macros else self.queue.place

    def blame(self, name: str, text: str, mistake: UserError) -> UserError:
        """`mistake`, laid at the line of the command whose value is `text`."""
        if "$$(" in text and name not in _FILLED_AT_MATCH:
            fix = "Name the machine's attribute as TARGET.Name, or put the whole value in double quotes."
            return self.place(name).error(*(TOO_LATE if name in COMMANDS else (TOO_LATE[0], fix)))
        fix = "A comment needs a line of its own." if re.search(r"\s#", text) else mistake.fix
        return self.place(name).error(f"{self.macros[name].name}: {mistake.cause}", fix)

    def _own_columns(self) -> list[Iterable[int | str]]:
        """What `become` would give, for every job."""
        rows, repeats = self.queue.rows, self.queue.repeats
        procs, steps = range(self.turn.proc, self.turn.proc + self.count), [*range(repeats)] * len(rows)
        columns: list[list[int | str]] = [[item for item, _ in rows]]
        columns += ([row[at] for _, row in rows] for at in range(len(self.queue.names)))
        if repeats > 1:
            columns = [[value for value in column for _ in range(repeats)] for column in columns]
        items, *fields = columns
        return [procs, procs, steps, items, items, repeat(0), *fields]

    def _is_plain_macro(self, name: str) -> bool:
        if name not in self.macros or self.macros[name].name.lower() != name:
            return False
        return any(re.search(rf"\$\w*\({name}[):,]", macro.text, re.IGNORECASE) for macro in self._table)

    def _prepare(self, name: str) -> _Setting:
        met = Trace(undefined=self._trace.undefined)
        first = self._expand(name, met)
        self._trace.used |= met.used
        own = met.used & self._positions.keys()
        texts = [macro.text for key in met.used - own if (macro := self._table.get(key))]
        if not own and not any("$RANDOM_" in text for text in texts):
            setting = _Setting(constant=first)
        elif self._items_are_plain and not (self._is_in_quotes(name) or any(map(_COMPUTED.search, texts))):
            marked = self._table.overlay({key: f"\0{self._positions[key]}\0" for key in own})
            text = marked.value(self.macros[name].name) or ""
            setting = _Setting(template=re.sub("\0([0-9]+)\0", r"{\1}", text.replace("{", "{{").replace("}", "}}")))
        else:
            setting = _Setting()
        self._settings[name] = setting
        return setting

    def _expand(self, name: str, trace: Trace) -> str:
        macro = self.macros[name]
        if self._own_table is None:
            self._own_table = self._table.overlay({k: str(self._own_values[at]) for k, at in self._positions.items()})
        text = self._own_table.expand(f"$({macro.name})", macro.place, trace)
        if not values.is_text(text):
            raise macro.place.error(f"{macro.name}: {excerpt(text)} is not UTF-8 text")
        if "$$(" in text:
            self._check_match_time_forms(name, text)
        if not self._is_in_quotes(name):
            return text
        try:
            text = values.string_literal(text)
            if name in ("arguments", "environment"):
                split_arguments(text)
                return '"' + text.replace('"', '""') + '"'
        except ValueError as failure:
            raise macro.place.error(f"{macro.name}: {failure}") from None
        return text or ('""' if name == "transfer_output_files" else "")

    def _check_match_time_forms(self, name: str, text: str) -> None:
        if name in COMMANDS and name not in _FILLED_AT_MATCH:
            self.findings.refuse(self.place(name), *TOO_LATE)
        for form in _MATCH_TIME_FORM.finditer(text):
            if form[2]:
                fix = "Write $$(Name), $$(Name:default) or $$([expression])."
                raise self.place(name).error(f"cannot understand {excerpt(text[form.start() :])}", fix)
            if form[1] is not None and '"' not in form[1]:  # how quotes are escaped depends on the command
                try:
                    values.expression(form[1])
                except UserError as mistake:
                    raise self.place(name).error(mistake.cause) from None

    def _is_in_quotes(self, name: str) -> bool:
        """Whether the command was given as `+Attribute = "text"`."""
        return name in COMMANDS and COMMANDS[name].is_text and self.macros[name].name.lower().startswith("my.")
