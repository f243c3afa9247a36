"""Reads a DAG file with its includes and splices. Nodes are defined first, so any line may name a later one."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from idlepool.errors import UserError
from idlepool.formats.dag import node_settings, whole_dag
from idlepool.formats.dag.cycles import refuse_cycles
from idlepool.formats.dag.draft import MAX_CHARACTERS, MAX_DEPTH, MAX_NAME_CHARACTERS, Draft, Scope, Splice
from idlepool.formats.dag.graph import Dag, Description, Kind, Node
from idlepool.formats.dag.statements import ALL_NODES, Statement, Statements, opens_description
from idlepool.formats.macros import Place, read_file_text
from idlepool.formats.submit.values import is_text
from idlepool.text import excerpt

_KINDS = {"JOB": Kind.JOB, "NODE": Kind.JOB, "FINAL": Kind.FINAL, "SUBDAG": Kind.SUBDAG}
_FLAGS = {Kind.JOB: ("NOOP", "DONE"), Kind.SUBDAG: ("NOOP", "DONE"), Kind.FINAL: ("NOOP",)}
_RESERVED = frozenset({"PARENT", "CHILD", ALL_NODES})
_NOT_IN_NAMES = re.compile(r'[+ "\\]')
_NAME_RULE = "Leave out +, quotes, backslashes, spaces and invisible characters."


def read_dag(path: Path, *, folder: Path) -> Dag:
    """`folder` is where the DAG is submitted from: `path` and the file's relative names start from there."""
    folder = folder.absolute()
    if not is_text(str(folder / path)):
        raise UserError("the name of the file or of its folder is not UTF-8 text", file=path, fix="Rename it.")
    draft = Draft(folder)
    _Reader(draft).read_scope(str(path), Scope(), Place(str(path)))
    if not draft.nodes:
        draft.warnings.add(Place(str(path)), "the DAG has no nodes", "Define one with JOB.")
    dag = draft.finish()
    refuse_cycles(dag, draft.place_of_link)
    return dag


class _File(NamedTuple):
    text: str
    identity: str


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._files: dict[str, _File] = {}
        self._open: dict[tuple[str, str], str] = {}

    def read_scope(self, file: str, scope: Scope, named_at: Place) -> None:
        self._read_file(file, scope, named_at)
        if not scope.prefix:
            self._files.clear()
        if scope.descriptions:
            for index in scope.nodes.values():
                node = self._draft.nodes[index]
                if node.file in scope.descriptions and node.kind is not Kind.SUBDAG:
                    node.description, node.file = scope.descriptions[node.file], ""
        scope.later.reverse()
        while scope.later:  # the text is freed as the nodes grow
            statement = scope.later.pop()
            node_settings.HANDLERS[statement.keyword](statement, scope, self._draft)

    def _read_file(self, file: str, scope: Scope, named_at: Place) -> None:
        text, identity = self._load(file, named_at)
        visit = identity, scope.folder and os.path.normpath(scope.folder)
        if visit in self._open:
            circle = [*list(self._open.values())[list(self._open).index(visit) :], file]
            raise named_at.error(f"these files include or splice each other in a loop: {' -> '.join(circle)}")
        if len(self._open) > MAX_DEPTH:
            raise named_at.error(f"includes and splices go deeper than the limit of {MAX_DEPTH}", "Is there a loop?")
        self._draft.count_file(text, named_at)
        self._open[visit] = file
        source = self._draft.sources.setdefault(file, len(self._draft.sources))
        statements = Statements(text, file)
        for statement in statements:
            keyword = statement.keyword
            if keyword in node_settings.HANDLERS:
                scope.later.append(statement)
            elif keyword in _KINDS:
                self._define_node(statement, statements, scope, source)
            elif keyword == "SUBMIT-DESCRIPTION":
                self._define_description(statement, statements, scope, source)
            elif keyword == "SPLICE":
                self._splice(statement, scope)
            elif keyword == "INCLUDE":
                if len(words := statement.words()) != 1:
                    raise statement.malformed()
                self._read_file(os.path.join(scope.folder, words[0]), scope, statement.place)
            else:
                whole_dag.carry_out(statement, scope, self._draft)
        del self._open[visit]

    def _load(self, file: str, named_at: Place) -> _File:
        if file not in self._files:
            path = self._draft.folder / file
            if self._open and not os.path.isfile(path):
                fix = "Names start from the folder that the DAG is submitted from, or from a splice's DIR."
                raise named_at.error(f"there is no file {excerpt(file)}", fix)
            try:
                self._files[file] = _File(read_file_text(path, MAX_CHARACTERS), os.path.realpath(path))
            except UserError as mistake:
                mistake.file = file
                raise
        return self._files[file]

    def _define_node(self, statement: Statement, statements: Statements, scope: Scope, source: int) -> None:
        draft, kind, words = self._draft, _KINDS[statement.keyword], statement.words()
        if kind is Kind.SUBDAG and (not words or words.pop(0).upper() != "EXTERNAL"):
            raise statement.malformed()
        if len(words) < 2:
            raise statement.malformed()
        name, file, *options = words
        self._check_name(name, scope, statement)
        node = Node(scope.prefix + name, sys.intern(file), statement.line, source, kind, folder=scope.folder)
        if file[0] in "{@" and kind is not Kind.SUBDAG:
            if opens_description(file) and "}" not in options:
                node.file = ""
                node.description, closing = self._description(file, statement, statements, source)
                options += closing.words()
            elif file[0] == "{":
                raise statement.place.error(
                    "an inline description begins on the line after `{`", "Put `}` on a line of its own."
                )
        if options:
            folder, flags = _options(options, _FLAGS[kind], statement)
            node.folder, node.noop, node.done = _under(scope.folder, folder), "NOOP" in flags, "DONE" in flags
        if scope.prefix:
            draft.count_text(len(scope.prefix) + len(scope.folder), statement.place)
        scope.nodes[name] = draft.add_node(node, statement)
        if kind is Kind.FINAL:
            if scope.prefix:
                raise statement.place.error("a splice cannot have a FINAL node", "Make it a SUBDAG EXTERNAL.")
            if draft.final is not None:
                raise statement.place.error(f"there is a FINAL node already, at {self._place_of(draft.final)}")
            draft.final = scope.nodes[name]

    def _define_description(self, statement: Statement, statements: Statements, scope: Scope, source: int) -> None:
        words = statement.words()
        if len(words) != 2 or not opens_description(words[1]):
            raise statement.malformed()
        if words[0] in scope.descriptions:
            raise statement.place.error(f"there is a description {excerpt(words[0])} already")
        scope.descriptions[words[0]], closing = self._description(words[1], statement, statements, source)
        if closing.rest:
            raise closing.place.error(f"cannot understand {excerpt(closing.rest)} after the description")

    def _description(self, opening: str, start: Statement, lines: Statements, source: int) -> tuple[int, Statement]:
        text, closing = lines.description(opening, start)
        self._draft.descriptions.append(Description(text, source, closing.line - text.count("\n") - 1))
        return len(self._draft.descriptions) - 1, closing

    def _splice(self, statement: Statement, scope: Scope) -> None:
        draft, words = self._draft, statement.words()
        if len(words) < 2:
            raise statement.malformed()
        name, file, *options = words
        self._check_name(name, scope, statement)
        inner = Scope(f"{scope.prefix}{name}+", _under(scope.folder, _options(options, (), statement)[0]))
        nodes_before, links_before = len(draft.nodes), len(draft.links)
        self.read_scope(os.path.join(inner.folder, file), inner, statement.place)
        nodes, links = range(nodes_before, len(draft.nodes)), draft.links[links_before:]
        parents = {parent for link in links for parent in link.parents}
        children = {child for link in links for child in link.children}
        first, last = (tuple(node for node in nodes if node not in linked) for linked in (children, parents))
        scope.splices[name] = Splice(statement.place, first, last)

    def _check_name(self, name: str, scope: Scope, statement: Statement) -> None:
        if name in scope.nodes or name in scope.splices:
            earlier = scope.splices[name].place if name in scope.splices else self._place_of(scope.nodes[name])
            raise statement.place.error(f"{excerpt(name)} is defined already, at {earlier}", "Give each its own name.")
        if name.upper() in _RESERVED:
            raise statement.place.error(f"{excerpt(name)} is a keyword, and cannot be a name")
        if _NOT_IN_NAMES.search(name) or not name.isprintable():
            raise statement.place.error(f"the name {excerpt(name)} has a character that names cannot have", _NAME_RULE)
        if len(scope.prefix) + len(name) > MAX_NAME_CHARACTERS:
            raise statement.place.error(f"the name is longer than the limit of {MAX_NAME_CHARACTERS:,} characters")

    def _place_of(self, index: int) -> Place:
        node = self._draft.nodes[index]
        return Place(list(self._draft.sources)[node.source], node.line)


def _options(words: list[str], allowed: tuple[str, ...], statement: Statement) -> tuple[str, set[str]]:
    folder, flags = "", set()
    following = iter(words)
    for word in following:
        if word.upper() in allowed:
            flags.add(word.upper())
        elif word.upper() != "DIR" or folder or not (folder := next(following, "")):
            raise statement.malformed(f"cannot understand {excerpt(word)} here")
    return folder, flags


def _under(outer: str, folder: str) -> str:
    return os.path.join(outer, folder) if outer and folder else folder or outer
