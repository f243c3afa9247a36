"""What a job brings that a workstation may keep from an earlier job: its software, and its large inputs."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from idlepool.protocol.holdings import LARGE_INPUT_BYTES, MAX_HOLDS, holding_key
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.software import Software


class Editions(NamedTuple):
    """A job's software, once for each platform."""

    each: tuple[Software, ...]
    keys: tuple[str, ...]
    size: int
    """The largest one's, so that no platform is preferred for its size."""

    @classmethod
    def of(cls, owner: str, each: tuple[Software, ...]) -> "Editions":
        size = max((sum(part.size for part in software.parts) for software in each), default=0)
        return cls(each, tuple(holding_key(owner, software.key) for software in each), size)


class Baggage(NamedTuple):
    editions: Editions
    large_inputs: dict[str, int]
    """Sizes, by holding key."""

    @classmethod
    def of(cls, owner: str, inputs: Inputs, editions: Editions) -> "Baggage | None":
        large = sorted({(entry.size, entry.sha256) for entry in inputs.staged() if entry.size >= LARGE_INPUT_BYTES})
        sizes = {holding_key(owner, sha256): size for size, sha256 in large[-MAX_HOLDS:]}
        return cls(editions, sizes) if sizes or editions.each else None

    def pieces(self, edition: int | None) -> Iterator[tuple[str, int]]:
        """The key and size of each that goes to a machine which takes this edition."""
        if edition is not None:
            yield self.editions.keys[edition], self.editions.size
        yield from self.large_inputs.items()

    def bytes_saved(self, edition: int | None, kept: Container[str], in_use: Container[str]) -> int:
        return sum(size for key, size in self.pieces(edition) if key in kept or key in in_use)
