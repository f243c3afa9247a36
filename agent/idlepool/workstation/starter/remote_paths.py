"""Where a path that a job uses leads: into scratch, or to something that its submit file names."""

import posixpath
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from idlepool.classad import ClassAd
from idlepool.protocol.remote_files import NAMED_FOLDER, named_paths

_MOST_LINKS = 40


class Reached(NamedTuple):
    name: str | None
    """In scratch. None for a place outside it."""
    is_diverted: bool
    """Whether the kernel, given the same path, would look somewhere else."""


class Paths:
    def __init__(self, job: ClassAd, link_target: Callable[[str], str]) -> None:
        self._link_target = link_target
        self._home = _tidy(str(job.get("Iwd", "")))
        self._named = {_tidy(posixpath.join(self._home, path)): at for at, path in enumerate(named_paths(job))}

    async def walk(
        self, path: str, top: str, visit: Callable[[str, bool], Awaitable[None]], *, follows_last: bool
    ) -> Reached:
        """Visits each name in scratch on the way, saying whether it is the last."""
        here: list[str] = []
        ahead, links, is_diverted = path.split("/")[::-1], 0, False
        while ahead and links <= _MOST_LINKS:
            is_leaving = ahead[-1] == ".." and _name_below(top, "/".join(["", *here])) == ""
            if is_leaving or not (here or ahead[-1]):
                rest = "/".join(ahead[::-1])
                name = self._stand_in_for(f"{self._home}/{rest}") if is_leaving else self._stand_in_for(rest, top)
                if name is not None:
                    here, ahead, is_diverted = top.split("/")[1:], name.split("/")[::-1], True
            if (part := ahead.pop()) in ("", ".", ".."):
                here = here[:-1] if part == ".." else here
                continue
            here.append(part)
            if not (name := _name_below(top, "/".join(["", *here]))):
                continue
            await visit(name, not ahead)
            if (ahead or follows_last) and (target := self._link_target(name)):
                here = [] if target.startswith("/") else here[:-1]
                ahead += target.split("/")[::-1]
                links += 1
        return Reached(_name_below(top, "/".join(["", *here])), is_diverted)

    def _stand_in_for(self, path_at_home: str, top: str = "") -> str | None:
        """With `top`, the path may as well be one in scratch, which a named folder above it must not hide."""
        path = root = _tidy(path_at_home)
        while root and root not in self._named:
            root = root.rpartition("/")[0]
        if not root or (_name_below(root, top) is not None and _name_below(top, path) is not None):
            return None
        own = _name_below(self._home, path)
        return f"{NAMED_FOLDER}/{self._named[root]}{path[len(root) :]}" if own is None else own


def _tidy(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def _name_below(top: str, path: str) -> str | None:
    return path[len(top) + 1 :] if f"{path}/".startswith(f"{top}/") else None
