"""A standard-universe job's submit folder, brought into scratch as the job touches it."""

import asyncio
import errno
import itertools
import stat
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec

from idlepool.classad import ClassAd
from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.channel import Offer
from idlepool.protocol.checkpoints import FAULT_NAME
from idlepool.protocol.files import MAX_FILES_PER_JOB, FileEntry, Outputs
from idlepool.protocol.https import Refused, Unreachable
from idlepool.protocol.remote_files import NAMED_FOLDER, Answer, Question, is_named, may_be_served
from idlepool.workstation.sandbox.interface import Excess, Launch, NoRoom, StandIn, Touch
from idlepool.workstation.starter.remote_paths import Paths
from idlepool.workstation.starter.remote_record import LONGEST_RECORD_BYTES, RECORD_NAME, Fact, Record
from idlepool.workstation.starter.remote_scratch import GuardedScratch
from idlepool.workstation.starter.transfers import Conduit, Transfers, in_background, unnoticed
from idlepool.workstation.starter.workspace import Workspace

_CANNOT_ENTER = b"A standard job cannot chdir to a folder outside its own. Open the files there by their paths.\n"
_LONGEST_RETRY_SECONDS = 5
_STUBS_AT_ONCE = 32
_MaybeAnswer: Any = Answer | None
_Arrival = tuple[Answer, Path | None]


class RemoteFiles:
    """Scratch changes only on the loop while a call waits, so a job that has exited leaves it fit for a checkpoint."""

    def __init__(self, offer: Offer, conduit: Conduit, workspace: Workspace) -> None:
        self._attempt, self._manager, self._folder = offer.attempt, conduit.manager, workspace.folder
        self._transfers = Transfers(conduit, offer.attempt)
        self._scratch = GuardedScratch(workspace.scratch)
        self._ad, self._disk_kib = offer.ad, 0
        self._only_on_success = str(offer.ad.get("WhenToTransferOutput")).upper() == "ON_SUCCESS"
        self._drafts = itertools.count()
        self._under_way: dict[Question, asyncio.Task[_Arrival]] = {}
        """These outlast a call that a signal interrupts, or a checkpoint would start a long transfer afresh."""

    def apply_to(self, launch: Launch) -> Launch:
        self._disk_kib = launch.disk_kib
        self._record = self._read_record()
        return replace(launch, files=self)

    def finish(self, outputs: Outputs) -> Outputs:
        """Adds what the job removed, and drops what it only read."""
        if self._only_on_success and not outputs.files:  # A renamed file would lose both its names.
            return outputs
        record = self._record
        own = (entry for name, entry in record.fetched.items() if not is_named(name))
        removed = (entry for entry in own if self._has_gone(entry) and not record.is_spared(entry.name))
        files = tuple(entry for entry in outputs.files if not record.is_unchanged(entry))
        return msgspec.structs.replace(outputs, files=files, removed=tuple(removed)[:MAX_FILES_PER_JOB])

    def close(self) -> None:
        self._transfers.call_off()
        for task in list(self._under_way.values()):
            task.get_loop().call_soon_threadsafe(task.cancel)

    async def prepare(self, touch: Touch, paths: list[str], top: str) -> StandIn | None:
        is_look = touch in ("look", "look at link")

        async def visit(name: str, is_last: bool) -> None:
            if name == NAMED_FOLDER and not self._scratch.kind(name):
                self._scratch.make(name, is_folder=True)
            elif may_be_served(name):
                await self._settle(name, is_look=is_look and is_last)

        follows_last = touch in ("look", "use", "enter", "list")
        reached = [await self._paths.walk(path, top, visit, follows_last=follows_last) for path in paths]
        names = [None if name and not may_be_served(name) else name for name, _ in reached]
        for name, (place, is_diverted) in zip(names, reached, strict=True):
            if is_diverted or (is_named(place or "") and touch not in ("enter", "list")):
                return self._read_only(touch, name)
        if is_look and names and names[0] in self._record.sizes:
            return StandIn(names[0], is_read_only=False, size=self._record.sizes[names[0]])
        for name in names:
            if name is not None and touch in ("list", "remove", "rename"):
                await self._list(name, whole=touch == "rename")
        if touch == "rename" and len(names) == 2 and names[0] and names[1] is None:
            self._note(Fact("spared", names[0]))
        return None

    def _read_only(self, touch: Touch, name: str | None) -> StandIn:
        if touch in ("remove", "rename"):
            raise OSError(errno.EROFS, "it is outside the submit folder")
        if name is None:
            raise OSError(errno.ENOENT, "it is hidden")
        if touch == "enter":
            # A program that took no notice of the error would read the wrong files, so the job is also held.
            if not self._scratch.kind(FAULT_NAME):
                self._scratch.append(FAULT_NAME, _CANNOT_ENTER)
            raise OSError(errno.ENOTSUP, "only the kernel can change a current folder")
        return StandIn(name, is_read_only=True, size=self._record.sizes.get(name))

    @cached_property
    def _paths(self) -> Paths:
        return Paths(ClassAd.from_json(self._ad), self._scratch.link_target)

    @cached_property
    def _record(self) -> Record:
        return self._read_record()

    def _read_record(self) -> Record:
        return Record(self._scratch.read(RECORD_NAME, LONGEST_RECORD_BYTES).splitlines())

    def _note(self, fact: Fact) -> None:
        self._scratch.append(RECORD_NAME, fact.line())
        self._record.learn(fact)

    def _has_gone(self, entry: FileEntry) -> bool:
        """Not if a link stands in its way: links do not come home, so its content might be lost."""
        parts = entry.name.split("/")
        kinds = [self._scratch.kind("/".join(parts[: end + 1])) for end in range(len(parts))]
        return stat.S_IFLNK not in kinds and kinds[-1] != (stat.S_IFDIR if entry.is_folder else stat.S_IFREG)

    async def _settle(self, name: str, *, is_look: bool = False) -> None:
        """A look leaves a stub for a file."""
        if not self._record.must_ask(name) or (is_look and name in self._record.sizes):
            return
        is_stub = name in self._record.stubs
        if not is_stub and self._scratch.kind(name) not in (0, stat.S_IFDIR):  # It came with the job.
            self._note(Fact("own", name))
            return
        answer, draft = await self._ask(Question(self._attempt, name, room_kib=self._disk_kib, is_look=is_look))
        entry = msgspec.structs.replace(answer.entries[0], name=name) if answer.entries else None
        if is_stub:
            self._scratch.unlink(name)
        if not self._scratch.kind(name):
            if draft:
                self._scratch.move_in(draft, name)
            elif entry:
                self._scratch.make(name, is_folder=entry.is_folder, executable=entry.executable)
                if not entry.is_folder:
                    self._note(Fact("stub", name, entry))
                    return
        self._note(Fact("fetched" if entry else "own", name, entry))

    async def _list(self, name: str, *, whole: bool) -> None:
        """With `whole`, all that is below it is fetched, since it is about to lose the name that it has at home."""
        if name in self._record.unlisted:
            answer, _ = await self._ask(Question(self._attempt, name, is_listing=True))
            for count, entry in enumerate(answer.entries, start=1):
                self._add_listed(msgspec.structs.replace(entry, name=f"{name}/{entry.name}".lstrip("/")))
                if count % _STUBS_AT_ONCE == 0:
                    await asyncio.sleep(0)  # The owner may be back.
            self._note(Fact("listed", name))
        if whole and name and self._scratch.kind(name) == stat.S_IFDIR:
            while below := [each for each in self._record.stubs | self._record.unlisted if each.startswith(f"{name}/")]:
                for each in below:
                    await self._settle(each)
                    await self._list(each, whole=False)

    def _add_listed(self, entry: FileEntry) -> None:
        name = entry.name
        if not may_be_served(name) or name in self._record.stubs or not self._record.must_ask(name):
            return
        if not (kind := self._scratch.kind(name)):
            self._scratch.make(name, is_folder=entry.is_folder)
        if entry.is_folder and kind in (0, stat.S_IFDIR):
            self._note(Fact("fetched", name, entry))
        else:
            self._note(Fact("own" if kind else "stub", name))

    async def _ask(self, question: Question) -> _Arrival:
        if question not in self._under_way:
            self._under_way[question] = asyncio.create_task(self._obtain(question))
        await asyncio.wait([self._under_way[question]])
        return self._under_way.pop(question).result()

    async def _obtain(self, question: Question) -> _Arrival:
        delays = retry_delays(_LONGEST_RETRY_SECONDS)
        while True:
            try:
                asking = partial(self._manager().call, "remote-files/ask", question, _MaybeAnswer)
                if (answer := await in_background(asking)) is None:
                    continue
                if answer.is_unreadable:
                    raise OSError(errno.EACCES, "the submitter cannot read it")
                if question.is_listing or question.is_look or not answer.entries or answer.entries[0].is_folder:
                    return answer, None
                return answer, await unnoticed(partial(self._download, answer.entries[0]))
            except (Unreachable, Refused):  # A manager that has restarted no longer knows what it had served.
                await asyncio.sleep(next(delays))

    def _download(self, entry: FileEntry) -> Path:
        if (kib := entry.size >> 10) > self._disk_kib:
            raise NoRoom(Excess("disk", kib, self._disk_kib))
        draft = self._folder / f"arriving-{next(self._drafts)}"
        try:
            with draft.open("wb") as file:
                self._transfers.fetch(entry, file)
            draft.chmod(0o755 if entry.executable else 0o644)
        except Exception as failure:
            draft.unlink(missing_ok=True)
            if isinstance(failure, OSError) and failure.errno in (errno.ENOSPC, errno.EDQUOT):
                raise NoRoom(Excess("room", kib, 0)) from None
            raise
        return draft
