"""The files that a home's queued jobs and DAGs name. A name that a workstation chose replaces none of them."""

import errno
import os
import re
import sqlite3
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from itertools import starmap
from pathlib import Path

from idlepool.formats.file_names import folded, unstorable
from idlepool.formats.systems import MACOS, THIS_SYSTEM
from idlepool.home import Home
from idlepool.protocol.files import FileEntry
from idlepool.protocol.ids import JobId
from idlepool.submitter.destination import Destination, Place, is_same_file

_RESCUE_SUFFIX = re.compile(r"\.rescue[0-9]{3}\Z", re.IGNORECASE)


class Claims:
    """A part of the ledger. Its changes are made within the ledger's transactions."""

    def __init__(self, database: sqlite3.Connection, home: Home) -> None:
        self._database, self._home = database, home

    @cached_property
    def _own(self) -> list[str]:
        home = self._home
        within = (home.credentials_file, home.policy_file, home.shadow_folder, home.manager_folder, home.agent_folder)
        return [_as_top(os.path.realpath(each)) for each in (home.state, home.config, *within)]

    def add(self, cluster: int, destinations: Iterable[Destination]) -> None:
        real_folder = cache(lambda folder: os.path.join(os.path.realpath(folder), ""))

        def row(path: str, is_dags: bool) -> tuple[bytes, int, bytes, bool]:
            folder, name = os.path.split(path)
            real = os.path.realpath(path) if os.path.islink(path) else real_folder(folder) + name
            return _key(real), cluster, os.fsencode(real), is_dags

        claimed = {path: bool(each.workflow) for each in destinations for path in each.claimed()}
        self._database.executemany("REPLACE INTO claims VALUES (?, ?, ?, ?)", sorted(starmap(row, claimed.items())))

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
        rows = self._database.execute("SELECT path, cluster, is_dags FROM claims WHERE key = ?", (_key(path),))
        return {cluster: bool(is_dags) for held, cluster, is_dags in rows if is_same_file(os.fsdecode(held), path)}

    def _is_idlepools_own(self, path: str, place: Place) -> bool:
        """A job submitted from the user's home folder has these below it. The Executor's jobs live within one."""
        around = filter(_as_top(path).startswith, self._own)
        return any(not _as_top(os.path.realpath(place.named)).startswith(each) for each in around)


def _as_top(path: str) -> str:
    return folded(os.path.join(path, ""), MACOS)


def _key(path: str) -> bytes:
    """Shared by all spellings that some disk takes for one."""
    return os.fsencode(folded(path, MACOS))
