"""How much of the file store each user may fill.

Only what is needed counts, so `rm` frees room at once. What a workstation sends is never refused: a user whose results
take them past the quota gets no more machines until those have gone home.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from idlepool import clock
from idlepool.errors import UserError
from idlepool.manager.api.relay import Relay
from idlepool.manager.backup.keeping import may_delete_files
from idlepool.manager.clearance import Clearance
from idlepool.manager.events import StorageReviewed
from idlepool.manager.file_store import FileStore
from idlepool.manager.hub import Hub
from idlepool.protocol.files import Outputs, in_store
from idlepool.protocol.storage import Storage
from idlepool.text import rough_size

DEFAULT_QUOTA = 500 << 30
_SETTING = "storage_quota"
_FILES_COUNTED_A_SECOND = 2000


class OverQuota(UserError):
    status = 413


class Quotas:
    def __init__(self, hub: Hub, files: FileStore, clearance: Clearance, relay: Relay) -> None:
        self._hub, self._files, self._clearance, self._relay = hub, files, clearance, relay
        self._at_most: dict[str, int] = {}
        """Of what the store has of each user's. It is counted afresh only when this passes the quota."""
        self._arriving: dict[str, Counter[tuple[str, int]]] = {}
        self._next_review: dict[str, float] = {}
        self._full: set[str] = set()

    def of(self, user: str) -> int:
        store = self._hub.store
        return int(store.setting(f"{_SETTING}:{user}") or store.setting(_SETTING) or DEFAULT_QUOTA)

    def change(self, user: str | None, size: int | None) -> None:
        self._hub.store.remember(_SETTING if user is None else f"{_SETTING}:{user}", size or 0)
        self._next_review.clear()

    def forget(self, user: str) -> None:
        self._at_most.pop(user, None)
        self._full.discard(user)
        self._clearance.note_turned_away(user)

    def storage(self, user: str) -> Storage:
        return _added_up(user, self.of(user), self._files.sizes_of(user), self._needed(user))

    def require(self, user: str, sizes: dict[str, int]) -> None:
        """Room for these files, by hash, beside those that are arriving."""
        arriving = sum(size for sha256, size in self._arriving.get(user, ()) if sha256 not in sizes)
        more, quota = sum(sizes.values()), self.of(user)
        if not more or self._bound(user) + arriving + more <= quota:
            return
        used = self._recount(user).used + arriving
        if used + more > quota:
            self._clearance.note_turned_away(user)
            raise OverQuota(
                f"{rough_size(more)} more would take you past your quota of {rough_size(quota)} of storage at the"
                f" manager, of which you use {rough_size(used)}",
                fix="`idlepool quota` shows what it is. Remove jobs, let results come home, or ask the administrator.",
            )

    @contextmanager
    def arriving(self, user: str, sha256: str, size: int) -> Iterator[None]:
        under_way = self._arriving.setdefault(user, Counter())
        under_way[sha256, size] += 1
        try:
            yield
            self.note_stored(user, size)
        finally:
            under_way -= Counter([(sha256, size)])

    def note_stored(self, user: str, size: int) -> None:
        self._at_most[user] = self._bound(user) + size

    def review(self) -> None:
        queue = self._hub.core.queue
        for user in {*self._at_most, *queue.cores_in_use, *(owner for owner, _ in queue.waiting.by_owner())}:
            if self._bound(user) <= self.of(user):
                self._full.discard(user)
            elif clock.steady() >= self._next_review.get(user, 0):
                storage = self._recount(user)
                # With no results to wait for, it is running the jobs that frees room.
                (self._full.add if storage.results and storage.used > storage.quota else self._full.discard)(user)
        if self._full != queue.waiting.out_of_storage:
            self._hub.handle(StorageReviewed(frozenset(self._full)))

    def _bound(self, user: str) -> int:
        if user not in self._at_most:
            self._at_most[user] = sum(self._files.sizes_of(user).values())
        return self._at_most[user]

    def _recount(self, user: str) -> Storage:
        """Also drops the files that were being kept only in case they were wanted again."""
        self._hub.commit()
        sizes, needed = self._files.sizes_of(user), self._needed(user)
        with may_delete_files(self._files.folder) as may_delete:
            if may_delete and (spare := [(user, sha256) for sha256 in sizes if sha256 not in needed]):
                self._files.discard(spare, ())
                sizes = {sha256: size for sha256, size in sizes.items() if sha256 in needed}
        self._at_most[user] = sum(sizes.values())
        self._next_review[user] = clock.steady() + len(sizes) / _FILES_COUNTED_A_SECOND
        return _added_up(user, self.of(user), sizes, needed)

    def _needed(self, user: str) -> dict[str, str]:
        """What each file is needed as."""
        queue = self._hub.core.queue
        own = {number: each.record for number, each in queue.clusters.items() if each.record.owner == user}
        inputs = {entry.sha256 for record in own.values() for each in record.input_sets for entry in each.stored()}
        inputs.update(self._clearance.awaited_from(user))
        inputs.update(*(each.served for attempt, each in self._relay.dealings.items() if attempt.cluster in own))
        editions = (edition for record in own.values() for each in record.software_sets for edition in each)
        software = {entry.sha256 for edition in editions for entry in in_store(*edition.parts)}
        saving = queue.with_checkpoints.get(user, {}).values()
        checkpoints = {sha256 for job in saving for kept in job.kept for sha256 in kept.hashes}
        outputs: list[Outputs | None] = [*self._hub.store.undelivered_outputs(user)]
        nodes = (node for node in queue.provisional.values() if node.id.cluster in own)
        outputs += [node.provisional.outcome.outputs for node in nodes if node.provisional]
        results = {entry.sha256 for each in outputs if each for entry in each.stored()}
        unreported = {sha256 for job, sent in self._files.unreported.items() if job.cluster in own for sha256 in sent}
        kinds = (("results", unreported), ("inputs", inputs), ("software", software), ("checkpoints", checkpoints))
        return {sha256: kind for kind, sha256s in (*kinds, ("results", results)) for sha256 in sha256s}


def _added_up(user: str, quota: int, sizes: dict[str, int], needed: dict[str, str]) -> Storage:
    totals: Counter[str] = Counter()
    for sha256 in sizes.keys() & needed.keys():
        totals[needed[sha256]] += sizes[sha256]
    return Storage(user, quota, **totals)
