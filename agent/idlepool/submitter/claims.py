"""The files that a home's queued jobs and DAGs name. A name that a workstation chose replaces none of them."""

import errno
import os
import re
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from idlepool.formats.file_names import folded, unstorable
from idlepool.formats.submit.file_lists import with_slashes
from idlepool.formats.systems import MACOS, THIS_SYSTEM
from idlepool.home import Home
from idlepool.protocol.files import FileEntry
from idlepool.protocol.ids import JobId
from idlepool.submitter.destination import Destination, Place, claimed_by, is_same_file

_RESCUE_SUFFIX = re.compile(r"\.rescue[0-9]{3}\Z", re.IGNORECASE)
_BUCKETS = 1024
"""A cluster's paths are dealt into this many rows by their checksums: few to write, and each short enough to search."""
_WORTH_A_LISTING = 500


class Claims:
    """A part of the ledger. Its changes are made within the ledger's transactions."""

    def __init__(self, database: sqlite3.Connection, home: Home) -> None:
        self._database, self._home = database, home

    @cached_property
    def _own(self) -> list[str]:
        home = self._home
        within = (home.credentials_file, home.policy_file, home.shadow_folder, home.manager_folder, home.agent_folder)
        return [_as_top(os.path.realpath(each)) for each in (home.state, home.config, *within)]

    def add(self, cluster: int, destinations: Sequence[Destination]) -> None:
        if not (paths := _real_paths(claimed_by(destinations))):
            return
        buckets: defaultdict[int, list[str]] = defaultdict(list)
        for path, checksum in zip(paths, map(zlib.crc32, _key("\0".join(paths)).split(b"\0")), strict=True):
            buckets[checksum % _BUCKETS].append(path)
        is_dags = bool(destinations[0].workflow)
        rows = ((bucket, cluster, is_dags, os.fsencode("\0".join(each))) for bucket, each in sorted(buckets.items()))
        self._database.executemany("INSERT INTO claims VALUES (?, ?, ?, ?)", rows)

    def place(self, destination: Destination, entry: FileEntry, job: JobId, *, may_wait: bool) -> Place | None:
        """As `Destination.place`, which knows of one job only."""
        place = destination.place(entry.name, job)
        if not place or not place.below or unstorable(["/".join(place.below)], THIS_SYSTEM):
            return place
        path = os.path.realpath(place.path)
        if self._is_idlepools_own(path, place):
            return None
        if entry.is_folder:
            return place
        holders = self._holders(path)
        dags = [cluster for cluster, is_dag in holders.items() if is_dag]
        if may_wait and dags and os.path.isfile(path):
            if FileEntry.of(Path(path), entry.name).sha256 == entry.sha256:
                return Place(os.devnull)
            # The node may have been meant to write it, and then the DAG must not go on with the old one.
            cause = (
                f"it is a file of DAG {dags[0]}, and transfer_output_files does not name it. "
                f"Move it away to accept the job's, or run `idlepool rm {job}` to keep both"
            )
            raise OSError(errno.EEXIST, cause, path)
        is_taken = len(holders) > len(dags) or (bool(dags) and os.path.exists(path))
        is_rescue = (stem := _RESCUE_SUFFIX.sub("", path)) != path and any(self._holders(stem).values())
        return place.beside(job) if is_taken or is_rescue else place

    def may_remove(self, destination: Destination, entry: FileEntry, job: JobId) -> bool:
        return self.place(destination, entry, job, may_wait=False) == destination.place(entry.name, job)

    def _holders(self, path: str) -> Mapping[int, bool]:
        """Their clusters, and whether each is a DAG."""
        key, holders = _key(path), {}
        query = "SELECT cluster, is_dags, paths FROM claims WHERE bucket = ? ORDER BY cluster"
        for cluster, is_dags, stored in self._database.execute(query, (zlib.crc32(key) % _BUCKETS,)):
            paths = os.fsdecode(stored)
            if key in _key(paths) and any(is_same_file(held, path) for held in paths.split("\0")):
                holders[cluster] = bool(is_dags)
        return holders

    def _is_idlepools_own(self, path: str, place: Place) -> bool:
        """A job submitted from the user's home folder has these below it. The Executor's jobs live within one."""
        around = filter(_as_top(path).startswith, self._own)
        return any(not _as_top(os.path.realpath(place.named)).startswith(each) for each in around)


def _real_paths(paths: Iterable[str]) -> list[str]:
    names_in: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths if os.sep == "/" else map(with_slashes, paths):
        cut = path.rfind("/") + 1
        names_in[path[:cut]].append(path[cut:])
    real = []
    for folder, names in names_in.items():
        top = os.path.join(os.path.realpath(folder), "")
        links = _links_among(top, names)
        real += [os.path.realpath(top + name) if name in links else top + name for name in names]
    return real


def _links_among(top: str, names: list[str]) -> set[str]:
    if len(names) >= _WORTH_A_LISTING:
        with suppress(OSError), os.scandir(top) as entries:
            listed = {_key(entry.name) for entry in entries if entry.is_symlink()}
            names = [name for name in names if _key(name) in listed] if listed else []
    return {name for name in names if os.path.islink(top + name)}


def _as_top(path: str) -> str:
    return folded(os.path.join(path, ""), MACOS)


def _key(path: str) -> bytes:
    """Shared by all spellings that some disk takes for one."""
    return os.fsencode(folded(path, MACOS))
