"""One DAG's instructions, carried out. Whatever can take long gets a thread, and comes back as an event."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from idlepool.errors import UserError
from idlepool.formats.dag import Kind, retire_rescues, submission, write_rescue
from idlepool.home import Home
from idlepool.protocol.api import Action, Selection, Submission
from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.https import Refused, Unable, Unreachable
from idlepool.protocol.ids import JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import parcels
from idlepool.submitter.dag import events, instructions, launching, nodes
from idlepool.submitter.dag.board import Phase
from idlepool.submitter.dag.core import DagCore
from idlepool.submitter.dag.journal import Terms
from idlepool.text import printable

if TYPE_CHECKING:
    from idlepool.submitter.dag.scripts import ScriptRun

log = logging.getLogger(__name__)
T = TypeVar("T")

_DEEPEST_SUBDAG = 100
_LONGEST_RETRY_SECONDS = 5
_LONGEST_SENTENCE = 1000
_NOT_REMOVED = f"JobStatus != {JobStatus.REMOVED:d}"
"""To remove a SUBDAG a second time would take its FINAL node."""


class Shell:
    def __init__(
        self,
        home: Home,
        core: DagCore,
        terms: Terms,
        environ: dict[str, str],
        client: Callable[[], PoolClient],
        tell: Callable[[events.Event], None],
    ) -> None:
        self.core, self._dag = core, core.dag
        self._home, self._terms, self._client, self._tell = home, terms, client, tell
        self._environ = environ | core.dag.environment
        self._scripts: dict[int, ScriptRun] = {}
        self._called_off: dict[int, threading.Event] = {}
        self._prepared: dict[int, parcels.Parcel | launching.Launch] = {}

    def carry_out(self, instruction: instructions.Instruction) -> None:
        match instruction:
            case instructions.RunScript(node):
                run = self._scripts[node] = self._script_run(node)
                apart(self._run_script, instruction, run)
            case instructions.StopScript(node):
                (self._scripts.pop(node, None) or self._script_run(node)).stop()
            case instructions.Prepare(node, progress):
                called_off = self._called_off[node] = threading.Event()
                apart(self._submit_step, node, progress.retry, partial(self._prepare, instruction, called_off))
            case instructions.StopPreparing(node) if node in self._called_off:
                self._called_off.pop(node).set()
            case instructions.Send(node, retry):
                del self._called_off[node]
                apart(self._submit_step, node, retry, partial(self._send, instruction, self._prepared.pop(node)))
            case instructions.Verify(node, retry):
                apart(self._submit_step, node, retry, partial(self._verify, instruction))
            case instructions.Remove(clusters, reason):
                selection = Selection(list(map(JobPattern, clusters)), constraint=_NOT_REMOVED)
                apart(self._remove, Action("remove", selection, _sentence(reason)))
            case instructions.Conclude(needs_rescue):
                apart(self._conclude, needs_rescue)

    def _script_run(self, node: int) -> "ScriptRun":
        from idlepool.submitter.dag.scripts import ScriptRun

        return ScriptRun(f"{self._terms.key}/{node}")

    def _run_script(self, wanted: instructions.RunScript, run: "ScriptRun") -> None:
        node = self._dag.nodes[wanted.node]
        script = node.post if wanted.is_post else node.pre
        assert script is not None
        if ended := run.run(script, wanted.command, self._dag.folder_of(wanted.node), self._environ):
            self._scripts.pop(wanted.node, None)
            status, last_words = ended[0], _sentence(ended[1])
            self._tell(events.ScriptEnded(time.time(), wanted.node, wanted.retry, wanted.is_post, status, last_words))

    def _submit_step(self, node: int, retry: int, step: Callable[[], events.Event]) -> None:
        try:
            self._tell(self._patiently_for(node, retry, step))
            return
        except nodes.CalledOff:
            return
        except UserError as mistake:
            why = str(mistake)
            # Settled here, so that a journal says which it was under any limits.
            if isinstance(mistake, nodes.OverQuota) and self.core.expects_room(time.time()):
                self._tell(events.CrowdedOut(time.time(), node, retry, _sentence(mistake.cause)))
                return
        except OSError as failure:
            why = str(UserError(failure.strerror or str(failure), file=failure.filename))
        except Exception:  # Or the DAG would wait for this node for ever.
            log.exception("DAG %d cannot submit node %s", self.core.id, self._dag.nodes[node].name)
            why = "an internal error, which is in shadow.log"
        self._tell(events.NotSubmitted(time.time(), node, retry, _sentence(why)))

    def _patiently_for(self, node: int, retry: int, call: Callable[[], T]) -> T:
        """The shadow's own rounds meet no refusal of a full manager's, so this says what the node waits for."""
        told = ""

        def attempt() -> T:
            nonlocal told
            try:
                return call()
            except Unable as obstacle:
                if obstacle.cause != told:
                    self._tell(events.HeldUp(time.time(), node, retry, _sentence(told := obstacle.cause)))
                raise
            except Refused as refusal:
                if refusal.status == HTTPStatus.UNAUTHORIZED:  # No fault of the node's, and its user may join again.
                    raise Unreachable(refusal.cause) from None
                raise

        return patiently(attempt)

    def _prepare(self, wanted: instructions.Prepare, called_off: threading.Event) -> events.Event:
        if called_off.is_set():
            raise nodes.CalledOff
        index, retry, node = wanted.node, wanted.progress.retry, self._dag.nodes[wanted.node]
        key = f"{self._terms.key}/{index}/{retry}"
        ties: dict[str, bool | int | str] = {"DAGManJobId": self.core.id, "DAGNodeName": node.name}
        ties |= {"JobBatchName": self._terms.batch_name} | ({"DAGIsFinal": True} if index == self._dag.final else {})
        if node.kind is Kind.SUBDAG:
            launch = self._prepared[index] = self._subdag(index, retry, key, ties)
            parcel, warnings = launch.parcel, launch.dag.warnings
        else:
            path, folder, macros, content = submission(self._dag, index, wanted.progress, self._terms.priority)
            first = [(name, value) for name, value, *_ in macros.first]
            order = nodes.Order(key, str(path), str(folder), first, list(macros.last), content, ties)
            parcel, warnings = nodes.prepare(self._home, self._client(), order, self._environ, called_off)
            self._prepared[index] = parcel
        sizes = {cluster.id: len(cluster.procs) for cluster in parcel.clusters}
        return events.Prepared(time.time(), index, retry, sizes, self.core.unheard(map(_sentence, warnings)))

    def _subdag(self, index: int, retry: int, key: str, ties: dict[str, bool | int | str]) -> launching.Launch:
        node, above = self._dag.nodes[index], self._terms
        if above.depth >= _DEEPEST_SUBDAG:
            raise UserError(f"SUBDAGs may be nested at most {_DEEPEST_SUBDAG} deep", file=node.file)
        afresh = above.ignores_rescues and not retry
        dag, _ = launching.plan(Path(node.file), self._dag.folder_of(index), ignores_rescues=afresh)
        cluster = self._client().reserve_cluster(key)
        terms = Terms(
            launching.key_below(key), above.batch_name, None, afresh, above.priority + node.priority, above.depth + 1
        )
        return launching.pack(dag, cluster, terms, self._environ, ties)

    def _send(self, wanted: instructions.Send, prepared: parcels.Parcel | launching.Launch) -> events.Event:
        def post(submission: Submission) -> None:
            self._patiently_for(wanted.node, wanted.retry, lambda: self._client().submit(submission))

        if isinstance(prepared, launching.Launch):
            launching.send(self._home, self._client(), prepared, post)
        else:
            parcels.send(self._home, prepared, post)
        return events.Sent(time.time(), wanted.node, wanted.retry)

    def _verify(self, wanted: instructions.Verify) -> events.Event:
        answer = events.Sent if launching.has_arrived(self._client(), wanted.cluster) else events.FoundUnsent
        return answer(time.time(), wanted.node, wanted.retry)

    def _remove(self, action: Action) -> None:
        try:
            patiently(lambda: self._client().act(action))
        except UserError as refusal:
            log.warning("DAG %d cannot remove its nodes' jobs: %s", self.core.id, refusal)

    def _conclude(self, needs_rescue: bool) -> None:
        board, rescue, problem = self.core.board, "", ""
        try:
            if needs_rescue:
                rescue = str(write_rescue(self._dag, board.nodes_in(Phase.DONE), board.failures))
            else:
                retire_rescues(self._dag)
        except OSError as failure:
            task = "write a rescue file" if needs_rescue else "retire the rescue files"
            problem = _sentence(f"cannot {task} beside {self._dag.path}: {failure.strerror}")
        self._tell(events.Concluded(time.time(), rescue, problem))


def apart(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def patiently(call: Callable[[], T]) -> T:
    """Until the manager answers and this home's disk works. The shadow's own rounds say what is wrong."""
    delays = retry_delays(_LONGEST_RETRY_SECONDS)
    while True:
        try:
            return call()
        except (Unreachable, sqlite3.OperationalError):
            time.sleep(next(delays))


def _sentence(text: str) -> str:
    return printable(" ".join(text[:_LONGEST_SENTENCE].splitlines()))
