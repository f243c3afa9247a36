"""`queue [count] [names] [in | from | matching items]`: how many jobs, and what each is told."""

import csv
import glob
import math
import os
import re
from pathlib import Path
from typing import NamedTuple

from idlepool.errors import UserError
from idlepool.formats.macros import Directive, MacroTable, Place, Trace, read_file_text, split_lines
from idlepool.formats.macros.functions import evaluate
from idlepool.formats.submit.findings import Findings
from idlepool.text import excerpt

_KEYWORD = re.compile(r"(?<![^\s,])(in|from|matching)(?![^\s(\[])", re.IGNORECASE)
_QUALIFIER = {
    "matching": re.compile(r"(files|dirs|any)(?![^\s(\[])\s*", re.IGNORECASE),
    "from": re.compile(r"(table)(?=[\s(\[])\s*", re.IGNORECASE),
}
_BOUND = r"\s*+(-?[0-9]{1,18})?\s*+"
_SLICE = re.compile(rf"\[{_BOUND}:{_BOUND}(?::{_BOUND})?\]\s*")
_NAME = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_WORD = re.compile(r"[^\s,]+")
_FIELD_SEPARATOR = re.compile(r"[ \t]++,?[ \t]*|,[ \t]*")
_UNIT_SEPARATOR = "\x1f"
_FORMS = "Write `queue`, `queue 5`, `queue x in (a b)`, `queue x,y from FILE` or `queue x matching *.dat`."


class Queue(NamedTuple):
    place: Place
    repeats: int
    names: tuple[str, ...]
    rows: list[tuple[int, list[str]]]
    """Each item's index before slicing, and a value for each name."""

    @property
    def jobs(self) -> int:
        return self.repeats * len(self.rows)


def read_queue(statement: Directive, table: MacroTable, trace: Trace, folder: Path, findings: Findings) -> Queue:
    place = statement.place
    text = table.expand(statement.rest, place, trace)
    if (keyword := _KEYWORD.search(text)) is None:
        return Queue(place, _count(text, place), (), [(0, [])])
    count, names = _count_and_names(text[: keyword.start()], place)
    form, rest = keyword[1].lower(), text[keyword.end() :].strip()
    qualifier, rest = _take_qualifier(form, rest)
    chosen, rest = _take_slice(rest, place)
    if not qualifier:
        qualifier, rest = _take_qualifier(form, rest)
    if not rest:
        raise place.error(f"nothing follows `{form}`", _FORMS)

    if rest.startswith("("):
        items = _listed(rest[1:], statement)
    else:
        items = _rows_of_file(rest, folder, place) if form == "from" else [rest]
    if form != "from":
        items = _WORD.findall(" ".join(items))
    if form == "matching":
        items = _matches(items, qualifier, folder, place, findings)

    if qualifier == "table":
        names, rows = _table(items, names, place)
    else:
        names = names or ("Item",)
        split = _fields if form == "from" else _first_field
        rows = [split(item, len(names)) for item in items]
        if form == "from" and rows[chosen]:
            _look_for_spreadsheet_habits(names, rows[chosen], place, findings)
    if len({name.lower() for name in names}) < len(names):
        raise place.error("two of the queue statement's variables have the same name")
    return Queue(place, count, names, list(enumerate(rows))[chosen])


def _count(text: str, place: Place) -> int:
    value = evaluate(text) if text else 1
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value) or value < 0:
        fix = "A comment needs a line of its own." if "#" in text else _FORMS
        raise place.error(f"{excerpt(text)} is not a number of jobs", fix)
    return int(value)


def _count_and_names(text: str, place: Place) -> tuple[int, tuple[str, ...]]:
    names: list[str] = []
    for word in reversed(list(_WORD.finditer(text))):
        if not _NAME.fullmatch(word[0]):
            return _count(text[: word.end()], place), tuple(reversed(names))
        names.append(word[0])
    return 1, tuple(reversed(names))


def _take_qualifier(form: str, text: str) -> tuple[str, str]:
    if form in _QUALIFIER and (qualifier := _QUALIFIER[form].match(text)):
        return qualifier[1].lower(), text[qualifier.end() :]
    return "", text


def _take_slice(text: str, place: Place) -> tuple[slice, str]:
    if (bounds := _SLICE.match(text)) is None:
        if re.match(r"\[[^\]]*\](?:\s*\(|\s)", text):
            raise place.error("the slice is not of the form [start:stop] or [start:stop:step]")
        return slice(None), text
    start, stop, step = (None if bound is None else int(bound) for bound in bounds.groups())
    if step is not None and step < 1:
        raise place.error("a slice's step must be 1 or more")
    return slice(start, stop, step), text[bounds.end() :]


def _listed(opening: str, statement: Directive) -> list[str]:
    """The lines between brackets, of which `opening` is the first."""
    if opening.endswith(")"):
        return [item] if (item := opening[:-1].strip()) else []
    if re.search(r"\)\s*#", opening):
        raise statement.place.error("text follows the `)` that closes the list", "A comment needs a line of its own.")
    lines = [opening.strip()] if opening.strip() and not opening.lstrip().startswith("#") else []
    for line in statement.following:
        if not line.text.startswith(")"):
            lines.append(line.text)
        elif line.text[1:].lstrip()[:1] in ("", "#"):
            return lines
        else:
            raise line.place.error("the `)` that closes a list of items stands alone on its line")
    raise statement.place.error("the list of items is never closed", "End it with `)` on a line of its own.")


def _rows_of_file(name: str, folder: Path, place: Place) -> list[str]:
    if name.endswith("|") or name == "-":
        fix = "Save the items in a file, and write `queue ... from FILE`."
        raise place.error("items cannot come from a command or from standard input", fix)
    try:
        text = read_file_text(folder / name)
    except UserError as mistake:
        if mistake.line is not None:
            raise
        raise place.error(f"{excerpt(name)}: {mistake.cause}", mistake.fix) from None
    # A spreadsheet saves an empty row as a line of commas.
    return [line.text.strip(" \t") for line in split_lines(text, name) if line.text.strip(", \t")]


def _matches(patterns: list[str], kind: str, folder: Path, place: Place, findings: Findings) -> list[str]:
    found: dict[str, None] = {}
    for pattern in patterns:
        names = []
        for name in glob.glob(pattern, root_dir=folder):
            is_folder = os.path.isdir(folder / name)
            if kind != ("files" if is_folder else "dirs"):
                names.append(name.rstrip("/") + "/" if is_folder else name)
        if not names:
            findings.warn(place, f"nothing matches {excerpt(pattern)}")
        found.update(dict.fromkeys(sorted(names)))
    return list(found)


def _first_field(item: str, columns: int) -> list[str]:
    return [item] + [""] * (columns - 1)


def _fields(row: str, columns: int) -> list[str]:
    """The last field takes the rest of the row."""
    if columns == 1:
        return [row]
    if _UNIT_SEPARATOR in row:
        fields = [field.strip() for field in row.split(_UNIT_SEPARATOR, columns - 1)]
    else:
        fields = _FIELD_SEPARATOR.split(row, columns - 1)
    return fields + [""] * (columns - len(fields))


def _table(lines: list[str], given: tuple[str, ...], place: Place) -> tuple[tuple[str, ...], list[list[str]]]:
    if given or not lines:
        raise place.error("the form is `queue from table FILE`: the table's first row names the variables")
    try:
        records = csv.reader([f"{line}\n" for line in lines], skipinitialspace=True)
        header, *rows = [[field.strip() for field in record] for record in records]
    except csv.Error as failure:
        raise place.error(f"the table is not comma-separated values: {failure}") from None
    while len(header) > 1 and not header[-1]:
        header.pop()
    for name in header:
        if not _NAME.fullmatch(name):
            fix = "The first row gives names, such as `size,seed`, parted by commas."
            raise place.error(f"the table's heading {excerpt(name)} cannot name a variable", fix)
    for row in rows:
        if any("\n" in field for field in row):
            raise place.error(f"a value in the row {excerpt(','.join(row))} runs over a line", "Is a quote left open?")
        if any(row[len(header) :]):
            raise place.error(f"the row {excerpt(','.join(row))} has more values than the table has headings")
    return tuple(header), [(row + [""] * len(header))[: len(header)] for row in rows]


def _look_for_spreadsheet_habits(
    names: tuple[str, ...], rows: list[list[str]], place: Place, findings: Findings
) -> None:
    if [field.lower() for field in rows[0]] == [name.lower() for name in names] and len(names) > 1:
        findings.warn(
            place, "the first row looks like a heading, but it becomes a job", "Write `from [1:]` to skip it."
        )
    if not any(row[-1] for row in rows):
        findings.warn(place, f"no row has a value for `{names[-1]}`", "Part the values with commas or spaces.")
    if any(field.count('"') == 1 for row in rows for field in row[:-1]):
        fix = "For a CSV file with a heading, write `queue from table FILE`."
        findings.warn(place, "quotes do not hold a value together: rows are split at every comma and space", fix)
