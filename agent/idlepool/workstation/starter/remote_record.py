"""What a job has had of its submit folder. It is kept in scratch, one fact a line, and so is in each checkpoint."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec

from idlepool.protocol.decoding import decode
from idlepool.protocol.files import FileEntry
from idlepool.protocol.remote_files import NAMED_FOLDER, may_be_served

RECORD_NAME = ".idlepool-files"
LONGEST_RECORD_BYTES = 64 << 20


class Fact(NamedTuple):
    kind: Literal["own", "stub", "fetched", "listed", "spared"]
    name: str
    entry: FileEntry | None = None

    def line(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


class Record:
    def __init__(self, lines: Iterable[bytes] = ()) -> None:
        self.settled: set[str] = set()
        """Names for which scratch has the last word, whether anything is there or not."""
        self.stubs: set[str] = set()
        """Empty files that stand for others until they are opened."""
        self.sizes: dict[str, int] = {}
        """Of the stubs that the job has looked at."""
        self.fetched: dict[str, FileEntry] = {}
        self.unlisted = {"", NAMED_FOLDER}
        """Folders that may have more in the submit folder than in scratch."""
        self.spared: set[str] = set()
        """Moved to where they will not come home from, so the originals must stay."""
        for line in lines:
            with suppress(msgspec.DecodeError):  # The job can write here too.
                fact = decode(line, Fact)
                if may_be_served(fact.name) or (fact.kind, fact.name) == ("listed", ""):
                    self.learn(fact)

    def learn(self, fact: Fact) -> None:
        kind, name, entry = fact
        if kind == "listed":
            self.unlisted.discard(name)
        elif kind == "spared":
            self.spared.add(name)
        elif kind == "stub":
            self.stubs.add(name)
            if entry:
                self.sizes[name] = entry.size
        else:
            self.stubs.discard(name)
            self.sizes.pop(name, None)
            self.settled.add(name)
            if entry:
                self.fetched[name] = entry
                if entry.is_folder:
                    self.unlisted.add(name)

    def must_ask(self, name: str) -> bool:
        return name in self.stubs or (name not in self.settled and name.rpartition("/")[0] in self.unlisted)

    def is_unchanged(self, output: FileEntry) -> bool:
        return self.fetched.get(output.name) == output or (output.name in self.stubs and not output.size)

    def is_spared(self, name: str) -> bool:
        return any(f"{name}/".startswith(f"{each}/") for each in self.spared)
