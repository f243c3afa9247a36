"""The statements about the DAG as a whole, and the DAGMan keywords that are warned of or refused."""

import os
import re

from idlepool.classad import ClassAdSyntaxError, parse
from idlepool.formats.dag.draft import Draft, Scope
from idlepool.formats.dag.statements import FORMS, Statement, suggestion
from idlepool.formats.macros import Macro, MacroTable, StatementReader, Trace
from idlepool.text import excerpt

_NO_EFFECT = {
    "DOT": "`idlepool dag graph` draws the DAG.",
    "NODE_STATUS_FILE": "`idlepool dag status` shows the nodes.",
    "JOBSTATE_LOG": "Each job's `log` has its events.",
    "SAVE_POINT_FILE": "To run again from some node, mark those before it DONE.",
}
_LINK_SPLICES = "Join whole splices with PARENT and CHILD, or put their nodes in one file."
_REFUSED = {
    "SERVICE": "Submit that job by itself, and remove it from a FINAL node.",
    "PROVISIONER": "Make it a JOB that is the parent of the first nodes.",
    "CONNECT": _LINK_SPLICES,
    "PIN_IN": _LINK_SPLICES,
    "PIN_OUT": _LINK_SPLICES,
    "DATA": "Move the data with a JOB or a script.",
    "WEAK": "Give the parent a POST script that always succeeds.",
    "TOLERANCE": "Let a POST script decide whether the node has succeeded.",
}
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)\s*=\s*(.*)")
_TRUTHS = {"true": True, "t": True, "yes": True, "1": True, "false": False, "f": False, "no": False, "0": False}
_SETTINGS = ("DAGMAN_MAX_JOBS_SUBMITTED", "DAGMAN_ALWAYS_RUN_POST", "DAGMAN_DEFAULT_APPEND_VARS")


def carry_out(statement: Statement, scope: Scope, draft: Draft) -> None:
    keyword, place = statement.keyword, statement.place
    if keyword in _NO_EFFECT:
        draft.warnings.add(place, f"{keyword} has no effect", _NO_EFFECT[keyword])
    elif keyword in _REFUSED:
        raise place.error(f"{keyword} is not supported", _REFUSED[keyword])
    elif keyword == "REJECT":
        raise place.error("REJECT marks this DAG as one that must not run", "Remove the line to run it.")
    elif keyword not in _HANDLERS:
        if "=" in keyword or statement.rest.startswith("="):
            fix = "Submit commands belong in a submit file, or between `JOB name {` and `}`."
        else:
            fix = suggestion(keyword, [*FORMS, *_NO_EFFECT, *_REFUSED]) or "A comment begins with #."
        raise place.error(f"{excerpt(keyword)} is not a DAG keyword", fix)
    elif scope.prefix:
        draft.warnings.add(place, f"{keyword} has no effect in a splice", "Move it to the top DAG file.")
    else:
        _HANDLERS[keyword](statement, draft)


def _set_job_attribute(statement: Statement, draft: Draft) -> None:
    if not (assignment := _ASSIGNMENT.fullmatch(statement.rest)):
        raise statement.malformed()
    try:
        parse(assignment[2])
    except ClassAdSyntaxError:
        cause = f"{excerpt(assignment[2])} is not a ClassAd expression"
        raise statement.place.error(cause, "Put text in double quotes.") from None
    draft.attributes[assignment[1]] = assignment[2]


def _environment(statement: Statement, draft: Draft) -> None:
    words = statement.rest.split(None, 1)
    if len(words) != 2 or words[0].upper() not in ("GET", "SET"):
        raise statement.malformed()
    if words[0].upper() == "GET":  # a DAG has all of its submitter's variables anyway
        return
    for pair in filter(None, map(str.strip, words[1].split(";"))):
        if not (assignment := _ASSIGNMENT.fullmatch(pair)):
            raise statement.malformed(f"{excerpt(pair)} is not of the form name=value")
        draft.environment[assignment[1]] = assignment[2]


def _config(statement: Statement, draft: Draft) -> None:
    if len(words := statement.words()) != 1:
        raise statement.malformed()
    if draft.config not in (None, words[0]):
        raise statement.place.error("a DAG can have only one CONFIG file")
    if draft.config:
        return
    draft.config = words[0]
    if not os.path.isfile(path := draft.folder / words[0]):
        raise statement.place.error(f"there is no file {excerpt(words[0])}")
    table = MacroTable(environment={})
    for setting in list(StatementReader(table).read_file(path)):
        if not isinstance(setting, Macro):
            raise setting.not_understood()
        _apply(setting, (table.value(setting.name, Trace()) or "").strip(), draft)


def _apply(setting: Macro, value: str, draft: Draft) -> None:
    name = setting.name.upper()
    if name not in _SETTINGS:
        fix = f"Only {', '.join(_SETTINGS[:-1])} and {_SETTINGS[-1]} are read."
        draft.warnings.add(setting.place, f"{excerpt(setting.name)} has no effect", fix)
    elif name == "DAGMAN_MAX_JOBS_SUBMITTED":
        if not re.fullmatch("[0-9]{1,9}", value):
            raise setting.place.error(f"{name} takes a whole number, not {excerpt(value)}")
        draft.max_jobs = int(value) or None
    elif value.lower() not in _TRUTHS:
        raise setting.place.error(f"{name} takes true or false, not {excerpt(value)}")
    elif name == "DAGMAN_ALWAYS_RUN_POST":
        draft.always_run_post = _TRUTHS[value.lower()]
    else:
        draft.vars_append = _TRUTHS[value.lower()]


_HANDLERS = {"SET_JOB_ATTR": _set_job_attribute, "ENV": _environment, "CONFIG": _config}
