"""Reads a submit file's statements, and expands its queue statements into clusters."""

import itertools
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from idlepool.errors import UserError
from idlepool.formats.macros import Macro, MacroTable, StatementReader, Trace
from idlepool.formats.macros.lines import text_of
from idlepool.formats.submit import file_rules, gangs, stream_rules, values
from idlepool.formats.submit.cluster import Cluster, ClusterBuilder
from idlepool.formats.submit.columns import ColumnRule
from idlepool.formats.submit.command_line import CommandLine
from idlepool.formats.submit.file_rules import Attributes, Rule
from idlepool.formats.submit.findings import Findings
from idlepool.formats.submit.job import Job, Turn
from idlepool.formats.submit.limits import MAX_JOBS
from idlepool.formats.submit.local_files import LocalFiles
from idlepool.formats.submit.proofreading import look_for_misspelt_executable, proofread
from idlepool.formats.submit.queue_statement import Queue, read_queue
from idlepool.formats.submit.rules import rules_for
from idlepool.formats.submit.universes import PARALLEL, universe_of
from idlepool.formats.systems import LINUX, THIS_SYSTEM, WINDOWS, this_processor

_NOTHING_ADDED = CommandLine()


def read_submit_file(
    path: Path,
    *,
    folder: Path,
    environ: Mapping[str, str],
    command_line: CommandLine = _NOTHING_ADDED,
    content: bytes | None = None,
) -> "SubmitFile":
    """`folder` is where `submit` was run: the file's relative names start from there.

    With `content`, nothing is read, and `path` is only its name in messages.
    """
    if not values.is_text(str(folder)):
        raise UserError("the name of the current folder is not UTF-8 text", file=path, fix="Rename it.")
    table = MacroTable(environment=dict(environ), folder=folder)
    for name, text in _built_in_macros(path).items():
        table.define(name, text)
    reader = StatementReader(table, include_folder=folder)
    findings = Findings()
    queues: list[tuple[Queue, MacroTable]] = []
    unqueued: list[Macro] = []
    jobs = 0
    settings = command_line.settings(table)
    statements = reader.read_file(path) if content is None else reader.read_text(text_of(content, path), str(path))
    for statement in itertools.chain(statements, command_line.queue_statement()):
        if isinstance(statement, Macro):
            if statement.name.lower() == "queue":
                raise statement.place.error("`queue` takes no equals sign", "Write `queue` or `queue 5`.")
            if setting := settings.get(statement.name.lower()):
                table.define(*setting)
            unqueued.append(statement)
            continue
        if statement.keyword != "queue":
            mistake = statement.not_understood()
            mistake.fix = values.did_you_mean(statement.keyword, ["queue"], cutoff=0.6) or mistake.fix
            raise mistake
        if queues and command_line.queue is not None:
            raise queues[0][0].place.error("the file has a queue statement, and so has the command line", "Keep one.")
        macros = command_line.finished(table, settings)
        queue = read_queue(statement, macros, reader.trace, folder, findings)
        if command_line.items:
            names, *rows = map(list, command_line.items)
            queue = queue._replace(names=tuple(names), rows=list(enumerate(rows)))
        if (jobs := jobs + queue.jobs) > MAX_JOBS:
            cause = f"this makes {jobs:,} jobs, and one submit may make at most {MAX_JOBS:,}"
            raise queue.place.error(cause, "Submit them in parts, or give each job more to do.")
        queues.append((queue, macros))
        unqueued = []

    if not queues:
        line = next((macro.place.line for macro in reversed(unqueued) if macro.place.file == str(path)), None)
        raise UserError("there is no `queue` statement", file=path, line=line, fix="End the file with a line `queue`.")
    if not jobs:
        raise queues[-1][0].place.error("this makes no jobs: the count is 0, or there are no items or matching files")
    for queue, _ in queues:
        if not queue.jobs:
            findings.warn(queue.place, "this queue statement makes no jobs")
    for macro in unqueued:
        findings.warn(macro.place, f"`{macro.name}` has no effect after the last `queue`", "Move it above.")
    return SubmitFile(queues, folder, reader.trace, reader.warnings + findings.warnings)


class SubmitFile:
    def __init__(self, queues: list[tuple[Queue, MacroTable]], folder: Path, trace: Trace, warnings: list[str]) -> None:
        self._queues = queues
        self._folder = folder
        self._trace = trace
        self._reading_warnings = warnings
        self.warnings: list[str] = []
        """After `expand`: each is `file:line: sentence`."""
        self.unsupported: list[UserError] = []
        """After `expand`: reasons why these jobs would run wrongly. With any, they must not be queued."""
        self._files = LocalFiles(folder)

    @property
    def has_read_software(self) -> bool:
        """In `expand`, even if that failed. Those files are read with this process's own variables."""
        return bool(self._files.software_read)

    def expand(
        self, next_cluster: Callable[[], int], is_advertised: Callable[[str], bool] = lambda _: False
    ) -> list[Cluster]:
        """Makes and checks every job, looking at its files as they are now.

        `is_advertised` is asked of a name that looks like a slip, since some owner's machine may really have it.
        """
        findings = Findings(self._reading_warnings, is_advertised)
        trace = Trace(set(self._trace.used), dict(self._trace.undefined))
        files = self._files = LocalFiles(self._folder)
        builders: list[ClusterBuilder] = []
        executable = None
        queues = [(queue, table) for queue, table in self._queues if queue.jobs]
        for queue, table in queues:
            look_for_misspelt_executable(queue, table)
            written = macro.text if (macro := table.get("executable")) else ""
            if written != executable:
                builders.append(ClusterBuilder(next_cluster()))
                executable = written
            try:
                _add_jobs(Job(queue, table, builders[-1].id, files, findings, trace), builders[-1])
            except UserError as mistake:
                if mistake.file is None:
                    mistake.file, mistake.line = queue.place
                raise
        findings.warn_of_shared_streams()
        proofread(queues, trace, findings)
        self.warnings, self.unsupported = findings.warnings, findings.unsupported
        return [builder.finish() for builder in builders]


def _add_jobs(job: Job, cluster: ClusterBuilder) -> None:
    turns = _turns(job, cluster)
    job.become(next(turns))
    attributes: Attributes = {}
    varying: list[tuple[Rule, Attributes]] = []
    makers: Counter[str] = Counter()
    for rule in rules_for(job):
        job.varied = False
        made = rule(job)
        attributes |= made
        if job.varied or not makers.keys().isdisjoint(made):  # a custom attribute may replace one that varies
            varying.append((rule, made))
            makers.update(list(made))
    later = cluster.begin_queue(attributes, makers.keys(), job.count)
    if not later:
        return

    # A clash over a file is laid at the command that names it second, so these rules must then take turns.
    others_claim_files = any(rule in (file_rules.inputs, stream_rules.user_log) for rule, _ in varying)
    for_each = []
    for rule, made in varying:
        column = None
        if isinstance(rule, ColumnRule) and not (rule.claims_files and others_claim_files):
            (name,) = made
            column = rule.for_later_jobs(job) if makers[name] == 1 else None
        if column is None:
            for_each.append(rule)
        else:
            cluster.set_column(later, name, column)
    for difference, turn in zip(later, turns, strict=True) if for_each else ():
        job.become(turn)
        attributes = {}
        for rule in for_each:
            attributes |= rule(job)
        cluster.set_row(difference, attributes)


def _turns(job: Job, cluster: ClusterBuilder) -> Iterator[Turn]:
    queue, procs = job.queue, itertools.count(cluster.procs)
    cluster.procs += queue.jobs
    rest = (Turn(next(procs), step, item, row) for item, row in queue.rows for step in range(queue.repeats))
    job.become(first := next(rest))
    turns, is_gang = itertools.chain([first], rest), universe_of(job) == PARALLEL
    if cluster.differences and cluster.is_gang != is_gang:
        raise gangs.mixed_universes(job)
    if not is_gang:
        return turns
    cluster.is_gang = True
    job.number_nodes()
    nodes = list(gangs.node_turns(job, turns, len(cluster.differences)))
    job.count = len(nodes)
    return iter(nodes)


def _built_in_macros(path: Path) -> dict[str, str]:
    now = time.time()
    today = time.localtime(now)
    return {
        "JobId": "$(ClusterId).$(ProcId)",
        "Node": "",
        "SUBMIT_FILE": os.fspath(path),
        "SUBMIT_TIME": str(int(now)),
        "YEAR": f"{today.tm_year}",
        "MONTH": f"{today.tm_mon:02}",
        "DAY": f"{today.tm_mday:02}",
        "ARCH": this_processor(),
        "OPSYS": THIS_SYSTEM,
        "IsLinux": str(int(THIS_SYSTEM == LINUX)),
        "IsWindows": str(int(THIS_SYSTEM == WINDOWS)),
    }
