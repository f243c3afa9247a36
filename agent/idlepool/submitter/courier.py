"""Delivering a batch of events and outputs: each once, each job's in order, and no job held up by another."""

import errno
import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from pathlib import Path

from idlepool.durable import sync_folder
from idlepool.formats.file_names import LONGEST_WINDOWS_PATH, folded, unstorable
from idlepool.formats.submit.file_lists import with_slashes
from idlepool.formats.systems import THIS_SYSTEM, WINDOWS, in_words
from idlepool.formats.userlog import render
from idlepool.protocol.api import Delivery
from idlepool.protocol.files import FileEntry, Outputs
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobId
from idlepool.submitter.claims import Claims
from idlepool.submitter.destination import Destination, Place
from idlepool.submitter.ledger import Append, Ledger
from idlepool.submitter.served_folder import ServedFolder
from idlepool.submitter.writing import Fetch, finish_append, log_length, write_output

log = logging.getLogger(__name__)

_ROOM_FOR_A_DRAFT = 26


@dataclass
class Receipt:
    delivered: dict[JobId, int] = field(default_factory=dict)
    """The number of each job's last event that is now on disk."""
    failed: dict[JobId, str] = field(default_factory=dict)

    def fail(self, delivery: Delivery, problem: str) -> None:
        if delivery.abandoned:
            self.delivered[delivery.job] = max(delivery.number, self.delivered.get(delivery.job, 0))
        else:
            self.failed[delivery.job] = problem


def deliver(deliveries: list[Delivery], ledger: Ledger, fetch: Fetch) -> Receipt:
    receipt = Receipt()
    if not deliveries:
        return receipt
    ready: list[tuple[str | None, Delivery, bool]] = []
    unsynced: defaultdict[Path, list[Delivery]] = defaultdict(list)
    unsafe: set[JobId] = set()
    records = ledger.jobs.of(dict.fromkeys(delivery.job for delivery in deliveries))
    for delivery in deliveries:
        if delivery.outputs and delivery.outputs.removed:  # It may remove a folder that has yet to be synced.
            unsafe |= _sync_folders(unsynced, receipt)
            unsynced.clear()
        if delivery.job in receipt.failed:
            continue
        record = records.get(delivery.job)
        if record is None:
            receipt.fail(delivery, "the home that submitted it has lost its record of where the results go")
            continue
        destination, logged_through = record
        is_new = delivery.number > logged_through
        try:
            if is_new and delivery.outputs:
                for folder in _apply(delivery, delivery.outputs, destination, ledger, fetch):
                    unsynced[folder].append(delivery)
        except (OSError, Refused) as failure:
            receipt.fail(delivery, _in_words(failure))
        if delivery.job not in receipt.failed:
            ready.append((destination.log, delivery, is_new))
    unsafe |= _sync_folders(unsynced, receipt)
    by_log: defaultdict[str | None, list[tuple[Delivery, bool]]] = defaultdict(list)
    for path, delivery, is_new in ready:
        if delivery.job not in unsafe:
            by_log[path].append((delivery, is_new))
    _log_events(by_log, ledger, receipt)
    return receipt


def _sync_folders(unsynced: dict[Path, list[Delivery]], receipt: Receipt) -> set[JobId]:
    """Returns the jobs whose outputs are still not safe."""
    unsafe = set()
    for folder, deliveries in unsynced.items():
        try:
            sync_folder(folder)
        except OSError as failure:
            problem = f"cannot write {folder}: {_cause(failure)}"
            for delivery in deliveries:
                if delivery.abandoned:
                    log.warning("Job %s was removed, so its outputs may be lost: %s", delivery.job, problem)
                else:
                    receipt.fail(delivery, problem)
                    unsafe.add(delivery.job)
    return unsafe


def _apply(delivery: Delivery, outputs: Outputs, destination: Destination, ledger: Ledger, fetch: Fetch) -> set[Path]:
    """Returns the folders that must still be synced.

    Removals come last, so that a renamed file is always there under one name, unless they are in an output's way.
    """
    if not outputs.removed or delivery.abandoned:
        return _write_outputs(delivery, outputs, destination, ledger.claims, fetch)
    folder = ServedFolder(destination, ledger.home)
    removed = [each for each in outputs.removed if ledger.claims.may_remove(destination, each, delivery.job)]
    files = {entry.name for entry in outputs.files}
    taken = {step for name in files for step in _steps(name)}
    folder.remove(
        delivery.job, (each for each in removed if each.name in taken or files.intersection(_steps(each.name)))
    )
    for written_in in _write_outputs(delivery, outputs, destination, ledger.claims, fetch):
        sync_folder(written_in)
    folder.remove(delivery.job, (each for each in removed if each.name not in taken))
    return set()


def _steps(name: str) -> Iterator[str]:
    return accumulate(name.split("/"), lambda above, part: f"{above}/{part}")


def _write_outputs(
    delivery: Delivery, outputs: Outputs, destination: Destination, claims: Claims, fetch: Fetch
) -> set[Path]:
    # Folders below it are made as needed. Were it made too, results could land on a disk's empty mount point.
    if not os.path.isdir(destination.folder):
        raise OSError(errno.ENOENT, "the folder is gone", destination.folder)
    placed = list(_placed(delivery, outputs, destination, claims))
    flaws = _unstorable([place for _, place in placed])
    if flaws and not delivery.abandoned:
        fix = f"`idlepool rm {delivery.job}` delivers the other outputs; transfer_output_remaps can rename this one"
        raise OSError(errno.EINVAL, f"{next(iter(flaws.values()))}. {fix}", destination.folder)
    unsynced = set()
    for entry, place in placed:
        try:
            if place in flaws:
                raise OSError(errno.EINVAL, flaws[place], destination.folder)
            if folder := write_output(entry, place, fetch):
                unsynced.add(folder)
        except (OSError, Refused) as failure:
            if not delivery.abandoned:
                raise
            log.warning("Job %s was removed, so %s is dropped: %s", delivery.job, entry.name, _in_words(failure))
    return unsynced


def _unstorable(places: list[Place]) -> dict[Place, str]:
    """Those that this system cannot keep under their own names, and why."""
    flaws = {}
    spellings: dict[str, str] = {}
    for place in places:
        path = with_slashes(place.path)
        other = spellings.setdefault(folded(path, THIS_SYSTEM), path)
        if flaw := unstorable(["/".join(place.below)], THIS_SYSTEM):
            flaws[place] = flaw
        elif other != path:
            flaws[place] = f"{in_words(THIS_SYSTEM)} takes {other} and {path} for the same file"
    return flaws


def _placed(
    delivery: Delivery, outputs: Outputs, destination: Destination, claims: Claims
) -> Iterator[tuple[FileEntry, Place]]:
    job = delivery.job
    for entry in outputs.files:
        if place := claims.place(destination, entry, job, may_wait=not delivery.abandoned):
            yield entry, place
        elif not entry.is_folder:
            log.warning("Job %s returned %s, which its submit file does not allow, so it is dropped", job, entry.name)
    for stream, path in ((outputs.stdout, destination.stdout), (outputs.stderr, destination.stderr)):
        if stream and path and not stream.is_folder:
            yield stream, Place(path)


def _log_events(by_log: dict[str | None, list[tuple[Delivery, bool]]], ledger: Ledger, receipt: Receipt) -> None:
    problems: dict[str | None, str] = {}
    appends = []
    for path, entries in by_log.items():
        try:
            if path:
                _finish_earlier(path, ledger)
                if text := b"".join(_rendered(delivery) for delivery, is_new in entries if is_new):
                    appends.append(Append(path, log_length(path), text))
        except OSError as failure:
            problems[path] = _in_words(failure)
    promised = (delivery for path, entries in by_log.items() if path not in problems for delivery, _ in entries)
    ledger.promise(appends, {delivery.job: delivery.number for delivery in promised})
    for append in appends:
        try:
            finish_append(append)
        except OSError as failure:
            problems[append.log] = f"cannot write {append.log}: {_cause(failure)}"
    if appends:
        ledger.finished(append.log for append in appends if append.log not in problems)
    for path, entries in by_log.items():
        for delivery, _ in entries:
            if path in problems:
                receipt.fail(delivery, problems[path])
            else:
                receipt.delivered[delivery.job] = delivery.number


def _finish_earlier(path: str, ledger: Ledger) -> None:
    if append := ledger.unfinished(path):
        finish_append(append)
        ledger.finished([path])


def _rendered(delivery: Delivery) -> bytes:
    return render(delivery.event, *delivery.job, datetime.fromtimestamp(delivery.at)).encode()


def _in_words(failure: OSError | Refused) -> str:
    if isinstance(failure, Refused):
        return str(failure)
    return f"cannot write {failure.filename or 'its log'}: {_cause(failure)}"


def _cause(failure: OSError) -> str:
    if THIS_SYSTEM == WINDOWS and isinstance(failure, PermissionError):
        return "it is open in another program, or read-only. It will be written once it is free"
    if THIS_SYSTEM == WINDOWS and len(str(failure.filename)) > LONGEST_WINDOWS_PATH - _ROOM_FOR_A_DRAFT:
        return f"{failure.strerror} (unless long paths are enabled, Windows allows {LONGEST_WINDOWS_PATH} characters)"
    return str(failure.strerror)
