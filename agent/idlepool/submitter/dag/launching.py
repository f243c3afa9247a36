"""From a DAG file to its job in the queue, for `dag submit` and for a SUBDAG node alike."""

import hashlib
import os
import secrets
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from idlepool.classad import ClassAd, parse
from idlepool.errors import UserError
from idlepool.formats.dag import Dag, newest_rescue, read_dag, rescued
from idlepool.formats.dag.rescue import rescue_files, retire
from idlepool.home import Home
from idlepool.protocol.api import ClusterSubmission, ProcSubmission
from idlepool.protocol.files import stream_name
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobId, JobPattern, JobStatus
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import following, parcels
from idlepool.submitter.dag import summary
from idlepool.submitter.dag.board import Phase
from idlepool.submitter.dag.journal import Heading, Journal, Terms
from idlepool.submitter.destination import Destination
from idlepool.submitter.intentions import Intention, LocalProgram
from idlepool.text import printable

_SCHEDULER_UNIVERSE = 7
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".pl", ".rb", ".r", ".jl", ".js", ".ps1", ".bat", ".cmd")
"""A script's other arguments may well be its node's outputs."""
_SENDING_SECONDS = 60
"""A run that the manager does not know this long after it was recorded will never reach it."""


class Plan(NamedTuple):
    dag: Dag
    rescue: Path | None


class Launch(NamedTuple):
    dag: Dag
    id: int
    terms: Terms
    environ: dict[str, str]
    parcel: parcels.Parcel


def plan(path: Path, folder: Path, *, ignores_rescues: bool) -> Plan:
    dag = read_dag(path, folder=folder)
    rescue = None if ignores_rescues else newest_rescue(dag)
    return Plan(rescued(dag, rescue) if rescue else dag, rescue)


def submit(home: Home, client: PoolClient, dag: Dag, *, batch_name: str, max_jobs: int | None, force: bool) -> int:
    """Once this returns the DAG's number, it runs to its end whatever crashes."""
    terms = Terms(secrets.token_hex(16), batch_name, max_jobs, force)
    launch = pack(dag, client.reserve_cluster(terms.key), terms, dict(os.environ), {})
    try:
        send(home, client, launch, partial(parcels.post_for_a_while, client))
    except AlreadyRunning:
        with suppress(UserError):
            client.give_back_cluster(terms.key)
        raise
    return launch.id


def key_below(node_key: str) -> str:
    """A SUBDAG's own key, which does not grow with its depth."""
    return hashlib.sha256(node_key.encode()).hexdigest()[:32]


def pack(dag: Dag, cluster: int, terms: Terms, environ: dict[str, str], ties: Mapping[str, object]) -> Launch:
    """`ties` are the attributes that make it a node of another DAG."""
    counts = [0] * len(Phase)
    for node in dag.nodes:
        counts[Phase.DONE if node.done else Phase.WAITING] += 1
    batch_name = printable(terms.batch_name or f"{dag.path.name}+{cluster}")
    ad = ClassAd({"JobPrio": terms.priority, "RequestCpus": 1, "RequestMemory": 0, "RequestDisk": 0})
    ad.update({name: parse(text) for name, text in dag.attributes.items()})
    ad.update(
        {
            "ClusterId": cluster,
            "JobUniverse": _SCHEDULER_UNIVERSE,
            "JobStatus": int(JobStatus.IDLE),
            "JobBatchName": batch_name,
            "Cmd": str(dag.path),
            "Arguments": "",
            "Iwd": dag.folder,
            "Requirements": True,
            "OnExitRemove": True,
            "DAG_File": str(dag.path),
            "DAG_Status": 0,
            "DAG_Blocker": "",
            **summary.counted(counts),
            **ties,
        }
    )
    parcel = parcels.Parcel(
        [ClusterSubmission.of(cluster, ad.to_json(), [Inputs()], [ProcSubmission({}, 0)])],
        {cluster: [Destination(dag.folder, log=stream_name(ad, "UserLog"), workflow=_files_of(dag))]},
        [Intention(JobId(cluster, 0), LocalProgram([], dag.folder, is_scheduler=True, is_dag=True), None)],
    )
    return Launch(dag, cluster, replace(terms, batch_name=batch_name), environ, parcel)


def _files_of(dag: Dag) -> tuple[str, ...]:
    """One that is not there yet is for a node to make."""
    paths = dict.fromkeys(os.path.join(dag.folder, source) for source in dag.sources)
    for node in dag.nodes:
        names = [node.file]
        for program, *arguments in (script.words for script in (node.pre, node.post) if script):
            names += [program, *(word for word in arguments if word.lower().endswith(_SCRIPT_SUFFIXES))]
        paths |= dict.fromkeys(os.path.join(dag.folder, node.folder, name) for name in names)
    return tuple(filter(os.path.isfile, paths))


class AlreadyRunning(UserError):
    def __init__(self, dag: Dag, rival: Heading) -> None:
        fix = f"`idlepool dag status {rival.id}` shows it, and `idlepool rm {rival.id}` stops it."
        super().__init__(f"it is already running, as DAG {rival.id}", file=dag.sources[0], fix=fix)


def send(home: Home, client: PoolClient, launch: Launch, post: parcels.Post) -> None:
    dag = launch.dag
    with closing(Journal(home)) as journal:
        snapshot = dag.snapshot()
        while rival := journal.begin(launch.id, dag.path, launch.terms, snapshot, launch.environ, time.time()):
            is_fresh = time.time() < rival.recorded_at + _SENDING_SECONDS
            if rival.id != launch.id and (is_fresh or has_arrived(client, rival.id)):
                raise AlreadyRunning(dag, rival)
            journal.discard(rival.id)
        try:
            outdated = rescue_files(dag) if launch.terms.ignores_rescues else []
            parcels.send(home, launch.parcel, post)
        except (Refused, OSError):
            journal.discard(launch.id)
            raise
    # Only now, so that a refusal costs none. Any that stay are outnumbered or retired when the run ends.
    with suppress(OSError):
        retire(outdated)


def has_arrived(client: PoolClient, cluster: int) -> bool:
    try:
        following.is_queued(client, JobPattern(cluster))
    except following.NoSuchJob:
        return False
    return True
