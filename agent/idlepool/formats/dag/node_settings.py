"""The statements that name nodes: PARENT, VARS, SCRIPT, RETRY and so on. Of two that disagree, the later holds."""

import re
import sys
from collections.abc import Callable

from idlepool.formats.dag.draft import Draft, Scope
from idlepool.formats.dag.graph import Abort, Kind, Node, Script
from idlepool.formats.dag.statements import ALL_NODES, Statement
from idlepool.formats.dag.substitution import POST_MACROS, SCRIPT_MACROS
from idlepool.text import excerpt

_FOR_FINAL_NODES = frozenset({"VARS", "SCRIPT", "PRE_SKIP"})
_VARS_START = re.compile(r"(\S+)\s+(?:(PREPEND|APPEND)\s+(?![\s=]))?", re.IGNORECASE)
_VARIABLE = re.compile(
    r"""(\+?[\w.]++)\s*+=\s*+(?:"((?:[^"\\]++|\\.)*+)"|'([^']*+)'|([^\s"'\u201c\u201d\u2018][^\s"]*+))(?:\s++|$)"""
)
_ESCAPE = re.compile(r'\\([\'"\\])')
_SCRIPT = re.compile(
    r'(?:DEFER\s+(\S+)\s+(\S+)\s+|DEBUG\s+("[^"]+"|[^"\s]\S*)\s+(STDOUT|STDERR|ALL)\s+){0,2}'
    r'(PRE|POST|HOLD)\s+(\S+)\s+("[^"]+"|[^"\s]\S*)(?:\s+(.*))?',
    re.IGNORECASE,
)
_MACRO = re.compile(r"\$(?:\(|\{)?(\w+)")


def _named(name: str, statement: Statement, scope: Scope, draft: Draft) -> list[Node]:
    if (index := scope.nodes.get(name)) is not None:
        if index == draft.final and statement.keyword not in _FOR_FINAL_NODES:
            raise statement.place.error(f"{statement.keyword} cannot be used on the FINAL node {excerpt(name)}")
        return [draft.nodes[index]]
    if name.upper() != ALL_NODES or statement.keyword == "DONE":
        raise scope.unknown(name, statement)
    draft.count_text((len(statement.keyword) + len(statement.rest)) * len(scope.nodes), statement.place)
    if not scope.nodes:
        fix = "It does not reach into splices."
        draft.warnings.add(statement.place, "ALL_NODES has no effect, since this file defines no node", fix)
    return [node for index in scope.nodes.values() if (node := draft.nodes[index]).kind is not Kind.FINAL]


def _parent(statement: Statement, scope: Scope, draft: Draft) -> None:
    words = statement.rest.split()
    if "CHILD" in words:
        middle = words.index("CHILD")
    else:
        middle = next((position for position, word in enumerate(words) if word.upper() == "CHILD"), 0)
    if not 0 < middle < len(words) - 1:
        raise statement.malformed()
    parents = _side(words[:middle], statement, scope, draft, are_parents=True)
    draft.add_link(parents, _side(words[middle + 1 :], statement, scope, draft, are_parents=False), statement)


def _side(names: list[str], statement: Statement, scope: Scope, draft: Draft, *, are_parents: bool) -> tuple[int, ...]:
    if len(names) == 1 and (index := scope.nodes.get(names[0])) is not None and index != draft.final:
        return (index,)
    side: list[int] = []
    for name in dict.fromkeys(names):
        if (index := scope.nodes.get(name)) is not None:
            if index == draft.final:
                fix = "It runs after all the others anyway."
                raise statement.place.error(f"the FINAL node {excerpt(name)} cannot be a parent or a child", fix)
            side.append(index)
        elif splice := scope.splices.get(name):
            if not splice.first:
                fix = "Its children do not wait for its parents."
                draft.warnings.add(statement.place, f"the splice {excerpt(name)} has no nodes", fix)
            side += splice.last if are_parents else splice.first
        elif name.upper() in ("PARENT", "CHILD", ALL_NODES):
            raise statement.malformed(f"{name.upper()} cannot stand here")
        else:
            raise scope.unknown(name, statement)
    return tuple(side)


def _vars(statement: Statement, scope: Scope, draft: Draft) -> None:
    text = statement.rest
    if not (start := _VARS_START.match(text)):
        raise statement.malformed()
    nodes = _named(start[1], statement, scope, draft)
    appends = start[2].upper() == "APPEND" if start[2] else draft.vars_append
    variables = {}
    position = start.end()
    while position < len(text):
        if not (variable := _VARIABLE.match(text, position)):
            cause = f"cannot understand {excerpt(text[position:])}"
            if text[position:].count('"') % 2 or '\\"' in text[position:]:
                raise statement.place.error(cause, r"Close each quote. Inside one, write \" for a quote and \\ for \.")
            raise statement.malformed(cause)
        name, value, single_quoted, bare = variable.groups()
        if name[:5].lower() == "queue":
            raise statement.place.error(f"the name {excerpt(name)} begins with `queue`", "Choose another.")
        if value is None:
            value = bare or single_quoted
        elif "\\" in value:
            value = _ESCAPE.sub(r"\1", value)
        variables[sys.intern(name)] = value
        position = variable.end()
    for node in nodes:
        if node.prepended or node.appended:
            _forget(variables, node)
        if appends:
            node.appended = _with(node.appended, variables)
        else:
            node.prepended = _with(node.prepended, variables)


def _with(earlier: dict[str, str] | None, variables: dict[str, str]) -> dict[str, str]:
    if earlier is None:
        return variables.copy()
    earlier.update(variables)
    return earlier


def _forget(variables: dict[str, str], node: Node) -> None:
    """So that the new value comes last, after any other spelling of the name."""
    for earlier in filter(None, (node.prepended, node.appended)):
        for name in variables:
            earlier.pop(name, None)


def _script(statement: Statement, scope: Scope, draft: Draft) -> None:
    if not (parts := _SCRIPT.fullmatch(statement.rest)):
        raise statement.malformed()
    status, seconds, debug_file, streams, when, name, program, arguments = parts.groups("")
    nodes = _named(name, statement, scope, draft)
    when, streams = when.upper(), streams.upper()
    script = Script(
        words=(sys.intern(program.strip('"')), *map(sys.intern, arguments.split())),
        defer_status=statement.number(status) if status else None,
        defer_seconds=statement.number(seconds, least=0) if seconds else 0,
        debug_file=debug_file.strip('"') or None,
        debug_stdout=streams in ("STDOUT", "ALL"),
        debug_stderr=streams in ("STDERR", "ALL"),
    )
    if when == "HOLD":
        draft.warnings.add(statement.place, "SCRIPT HOLD has no effect", "`idlepool dag status` shows held nodes.")
        return
    _proofread_arguments(script, when, statement, draft)
    for node in nodes:
        setattr(node, when.lower(), script)


def _proofread_arguments(script: Script, when: str, statement: Statement, draft: Draft) -> None:
    for word in script.words[1:]:
        if word[0] in "\"'#":
            fix = "A script's arguments are split at spaces, and no shell reads them."
            draft.warnings.add(statement.place, f"{excerpt(word)} reaches the script as it stands", fix)
        elif "$" in word and (macro := _MACRO.search(word)):
            name = macro[1].upper()
            if name not in SCRIPT_MACROS:
                fix = "It is not one of the macros that scripts have."
            elif word.upper() != f"${name}":
                fix = "A macro is replaced only as a whole argument, written like $JOB."
            elif when == "PRE" and name in POST_MACROS:
                fix = "Only POST scripts have this macro."
            else:
                continue
            draft.warnings.add(statement.place, f"{excerpt(word)} reaches the script as it stands", fix)


def _with_option(statement: Statement, option: str) -> tuple[str, str, str | None]:
    match statement.rest.split():
        case [name, value]:
            return name, value, None
        case [name, value, word, optional] if option and word.upper() == option:
            return name, value, optional
    raise statement.malformed()


def read_retry(statement: Statement) -> tuple[str, int, int | None]:
    name, times, status = _with_option(statement, "UNLESS-EXIT")
    return name, statement.number(times, least=0), None if status is None else statement.number(status)


def _retry(statement: Statement, scope: Scope, draft: Draft) -> None:
    name, retries, unless_exit = read_retry(statement)
    for node in _named(name, statement, scope, draft):
        node.retries = retries
        if unless_exit is not None:
            node.unless_exit = unless_exit


def _abort(statement: Statement, scope: Scope, draft: Draft) -> None:
    name, status, returns = _with_option(statement, "RETURN")
    abort = Abort(statement.number(status), None if returns is None else statement.number(returns, 0, 255))
    for node in _named(name, statement, scope, draft):
        node.abort = abort


def _pre_skip(statement: Statement, scope: Scope, draft: Draft) -> None:
    name, word, _ = _with_option(statement, "")
    status = statement.number(word, 1, 255)
    for node in _named(name, statement, scope, draft):
        node.pre_skip = status


def _priority(statement: Statement, scope: Scope, draft: Draft) -> None:
    name, word, _ = _with_option(statement, "")
    priority = statement.number(word)
    for node in _named(name, statement, scope, draft):
        node.priority = priority


def _category(statement: Statement, scope: Scope, draft: Draft) -> None:
    name, word, _ = _with_option(statement, "")
    category = sys.intern(scope.category(word))
    for node in _named(name, statement, scope, draft):
        node.category = category


def _max_jobs(statement: Statement, scope: Scope, draft: Draft) -> None:
    """A file's splices are finished before this is carried out, so the outer file's limit holds."""
    category, word, _ = _with_option(statement, "")
    limit = statement.number(word, least=0)
    if not limit:
        cause = f"no node in the category {excerpt(category)} can ever start"
        draft.warnings.add(statement.place, cause, "For no limit, remove the line.")
    draft.category_limits[scope.category(category)] = limit, statement.place


def _done(statement: Statement, scope: Scope, draft: Draft) -> None:
    if len(words := statement.rest.split()) != 1:
        raise statement.malformed()
    _named(words[0], statement, scope, draft)[0].done = True


HANDLERS: dict[str, Callable[[Statement, Scope, Draft], None]] = {
    "PARENT": _parent,
    "VARS": _vars,
    "SCRIPT": _script,
    "RETRY": _retry,
    "ABORT-DAG-ON": _abort,
    "PRE_SKIP": _pre_skip,
    "PRIORITY": _priority,
    "CATEGORY": _category,
    "MAXJOBS": _max_jobs,
    "DONE": _done,
}
