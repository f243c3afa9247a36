"""How far a DAG has come, as its shadow keeps it in the ad of the DAG's job."""

import re
from collections.abc import Mapping
from typing import Self

from msgspec import Struct

from idlepool.text import count_of

_COUNTS = {"total": "DAG_NodesTotal", "done": "DAG_NodesDone", "failed": "DAG_NodesFailed", "futile": "DAG_NodesFutile"}
COUNTS = tuple(_COUNTS.values())
ATTRIBUTES = ("DAG_File", "DAG_Blocker", *COUNTS)


class DagProgress(Struct):
    file: str = ""
    """Without its folder."""
    total: int = 0
    done: int = 0
    failed: int = 0
    futile: int = 0
    """Nodes that cannot run, since one before them has failed."""
    blocker: str = ""

    @classmethod
    def of(cls, ad: Mapping[str, object]) -> Self:
        counts = {field: count for field, name in _COUNTS.items() if type(count := ad.get(name)) is int}
        file, blocker = (text if isinstance(text := ad.get(name), str) else "" for name in ("DAG_File", "DAG_Blocker"))
        return cls(file=re.split(r"[/\\]", file)[-1], blocker=blocker, **counts)

    def under_way(self) -> str:
        return f"{self.in_words()}; blocked by {self.blocker}" if self.blocker else self.in_words()

    def ending(self, exit_code: object) -> str:
        """To follow "Job 1.0"."""
        return f"is a DAG that {'succeeded' if exit_code == 0 else 'failed'}: {self.in_words()}"

    def in_words(self) -> str:
        others = {"failed": self.failed, "cannot run": self.futile}
        done = f"{self.done:,} of {count_of(self.total, 'node')} done"
        return ", ".join([done, *(f"{count:,} {fate}" for fate, count in others.items() if count)])
