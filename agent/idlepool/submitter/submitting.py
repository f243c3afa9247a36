"""From a submit file to jobs in the queue."""

import itertools
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from idlepool.classad import ClassAd
from idlepool.errors import UserError
from idlepool.formats.submit import Cluster, SubmitFile, read_submit_file
from idlepool.formats.submit.command_line import CommandLine
from idlepool.formats.submit.gangs import as_written
from idlepool.home import Home
from idlepool.protocol.api import ClusterSubmission, ProcSubmission
from idlepool.protocol.https import Unreachable
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import inputs, parcels, placing, unanswered
from idlepool.submitter.destination import Destination
from idlepool.submitter.intentions import intentions_of, is_local
from idlepool.submitter.sweeps import destinations_of

_READS = placing.READS | {"jobuniverse"}

Warn = Callable[[str], None]


class Source(NamedTuple):
    path: Path
    command_line: CommandLine = CommandLine()
    content: bytes | None = None
    """If the text does not come from a file. Then `path` is only its name in messages."""
    folder: Path | None = None
    environ: Mapping[str, str] | None = None
    """These two, if they are not those of this process."""


class NeedsOwnProcess(Exception):
    """Software is resolved with the folder and variables of the process, so a source with others cannot have any."""


def dry_run(source: Source, warn: Warn) -> list[Cluster]:
    submit_file = _read(source)
    clusters = _expand(submit_file, itertools.count(1).__next__)
    for warning in (*submit_file.warnings, *submit_file.unsupported):
        warn(str(warning))
    for cluster in filter(inputs.asks_for_software, clusters):
        from idlepool.submitter.software.asking import check_images

        check_images(cluster)
    return list(map(as_written, clusters))


def first_cluster(source: Source, warn: Warn) -> Cluster:
    """Checked as for a submit, with no pool."""
    submit_file = _read(source)
    clusters = _runnable(submit_file, itertools.count(1).__next__)
    for warning in submit_file.warnings:
        warn(warning)
    return clusters[0]


def submit(
    home: Home,
    source: Source | Path,
    warn: Warn,
    *,
    bar: inputs.Progress = inputs.unshown,
    on_checked: Callable[[list[Cluster]], None] | None = None,
    connection: PoolClient | None = None,
    may_be_a_repeat: bool = False,
) -> list[Cluster]:
    """Once this returns, the jobs and their inputs are on the manager's disk.

    With `may_be_a_repeat`, they may be those of a like submit that never got its answer, and may even have ended.
    """
    source = Source(source) if isinstance(source, Path) else source
    submit_file = _read(source)
    with nullcontext(connection) if connection else _client(home, submit_file) as client:
        tell = cache(warn) if may_be_a_repeat else warn
        readings = itertools.chain([submit_file], map(_read, itertools.repeat(source)))

        def prepared(keys: Iterator[str]) -> tuple[list[Cluster], parcels.Parcel]:
            return _prepare(home, source, next(readings), client, tell, bar, keys, None, on_checked)

        if may_be_a_repeat:
            command = (os.path.abspath(source.path), source.command_line, source.content, os.getcwd())
            return unanswered.queue_once(home, client, command, prepared, warn)
        clusters, parcel = prepared(iter(partial(secrets.token_hex, 16), None))
        parcels.send(home, parcel, partial(parcels.post_for_a_while, client))
    return clusters


def prepare(
    home: Home,
    source: Source,
    client: PoolClient,
    warn: Warn,
    *,
    bar: inputs.Progress,
    keys: Iterator[str],
    on_expanded: Callable[[list[Cluster]], None],
) -> parcels.Parcel:
    """All of a submit but the queueing. The same `keys` give the same cluster numbers."""
    submit_file, is_anothers = _read(source), source.environ is not None

    def look_over(clusters: list[Cluster]) -> None:
        if is_anothers and any(map(inputs.asks_for_software, clusters)):
            raise NeedsOwnProcess
        on_expanded(clusters)

    try:
        return _prepare(home, source, submit_file, client, warn, bar, keys, look_over, None)[1]
    except UserError:
        if is_anothers and submit_file.has_read_software:
            raise NeedsOwnProcess from None
        raise


def _prepare(
    home: Home,
    source: Source,
    submit_file: SubmitFile,
    client: PoolClient,
    warn: Warn,
    bar: inputs.Progress,
    keys: Iterator[str],
    on_expanded: Callable[[list[Cluster]], None] | None,
    on_checked: Callable[[list[Cluster]], None] | None,
) -> tuple[list[Cluster], parcels.Parcel]:
    with _reservations(client, keys) as next_cluster:
        advertised = cache(lambda: {name.lower() for machine in client.machines() for name in machine})
        clusters = _runnable(submit_file, next_cluster, lambda name: name.lower() in advertised())
        if on_expanded:
            on_expanded(clusters)
        for warning in submit_file.warnings:
            warn(warning)
        finder = inputs.InputFinder(bar)
        inputs_of = finder.inputs_of
        if asking := list(filter(inputs.asks_for_software, clusters)):
            from idlepool.submitter.software.asking import SoftwareFinder

            software = SoftwareFinder(home, list(map(ClassAd.from_json, client.known_machines())), finder, bar, warn)
            software.provide(*asking)
            inputs_of = software.inputs_of
        if on_checked:
            on_checked(clusters)
        parcel = parcels.Parcel(
            [_packed(each, inputs_of) for each in clusters],
            {each.id: _destinations(each, source.path) for each in clusters},
            list(intentions_of(clusters)),
        )
        finder.upload(client)
    return clusters, parcel


def _read(source: Source) -> SubmitFile:
    path, command_line, content, folder, environ = source
    folder, environ = folder or Path.cwd(), os.environ if environ is None else environ
    return read_submit_file(path, folder=folder, environ=environ, command_line=command_line, content=content)


def _expand(
    submit_file: SubmitFile, next_cluster: Callable[[], int], is_advertised: Callable[[str], bool] = lambda _: False
) -> list[Cluster]:
    clusters = submit_file.expand(next_cluster, is_advertised)
    placer = placing.Placer(submit_file.warnings.append)
    for cluster in clusters:
        if not all(map(is_local, cluster.jobs())):
            placer.place(cluster)
    return clusters


def _runnable(
    submit_file: SubmitFile, next_cluster: Callable[[], int], is_advertised: Callable[[str], bool] = lambda _: False
) -> list[Cluster]:
    clusters = _expand(submit_file, next_cluster, is_advertised)
    if submit_file.unsupported:
        raise submit_file.unsupported[0]
    return clusters


def _client(home: Home, submit_file: SubmitFile) -> closing[PoolClient]:
    try:
        return closing(PoolClient(home))
    except UserError:
        # A mistake in the file comes first: it can be mended while the pool is being sorted out.
        _runnable(submit_file, itertools.count(1).__next__)
        raise


@contextmanager
def _reservations(client: PoolClient, supply: Iterator[str]) -> Iterator[Callable[[], int]]:
    """Cluster numbers, which go back to the manager if the submit comes to nothing."""
    keys: list[str] = []

    def next_cluster() -> int:
        keys.append(next(supply))
        return client.reserve_cluster(keys[-1])

    try:
        yield next_cluster
    except Unreachable:
        raise
    except (UserError, OSError):
        with suppress(UserError):
            for key in keys:
                client.give_back_cluster(key)
        raise


def _packed(cluster: Cluster, inputs_of: Callable[[ClassAd], Inputs]) -> ClusterSubmission:
    input_sets: dict[Inputs, int] = {}
    examples, kind_of = cluster.kinds(_READS)
    jobs = (ClassAd.from_json(example, cluster.ad) for example in examples)
    set_of = [input_sets.setdefault(Inputs() if is_local(job) else inputs_of(job), len(input_sets)) for job in jobs]
    procs = list(map(ProcSubmission, cluster.differences, map(set_of.__getitem__, kind_of)))
    return ClusterSubmission.of(cluster.id, cluster.ad.to_json(), list(input_sets), procs)


def _destinations(cluster: Cluster, submit_file: Path) -> list[Destination]:
    spared = os.path.abspath(submit_file)
    try:
        return destinations_of(cluster, spared)
    except ValueError as mistake:
        raise UserError(f"TransferOutputRemaps: {mistake}", file=submit_file) from None
