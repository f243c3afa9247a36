"""Where each file that a job leaves is bound. The workstation and the shadow read the same rules from the job's ad."""

import posixpath
from collections.abc import Mapping
from typing import NamedTuple

from idlepool.classad import ClassAd
from idlepool.formats.submit.file_lists import is_no_file, is_url, parse_remaps, split_file_list, with_slashes


class Route(NamedTuple):
    named: str
    """What the submitter wrote: a URL, or a path that starts from the job's folder. Empty for that folder itself."""
    below: tuple[str, ...] = ()
    """The part that the job chose."""


class OutputRoutes(NamedTuple):
    wanted: list[str] | None
    """None is whatever is new."""
    remaps: Mapping[str, str]
    keeps_paths: bool = False

    @classmethod
    def of(cls, job: ClassAd) -> "OutputRoutes":
        """Raises ValueError for remaps that cannot be read."""
        wanted = job.get("TransferOutput")
        return cls(
            None if wanted is None else split_file_list(str(wanted)),
            parse_remaps(str(job.get("TransferOutputRemaps", ""))),
            job.get("PreserveRelativePaths") is True,
        )

    def route(self, name: str) -> Route | None:
        """For the file called `name` in scratch. None if the job is not to return it."""
        parts = tuple(name.split("/"))
        for listed in ["."] if self.wanted is None else self.wanted:
            lead = _parts(listed)
            if parts[: len(lead)] != lead:
                continue
            below = parts[len(lead) :]
            kept = lead if self.keeps_paths else () if listed.endswith("/") else lead[-1:]
            if remapped := self._remapped(parts) or self._remapped((*kept, *below)):
                return remapped
            # A hidden file in the submit folder, such as a shell's start-up file, must be asked for by name.
            if kept or (below and not below[0].startswith(".")):
                return Route("/".join(kept), below)
        return None

    def _remapped(self, parts: tuple[str, ...]) -> Route | None:
        """A file's own remap comes before that of its folder."""
        leads = {_parts(with_slashes(old)): new for old, new in self.remaps.items()}
        for length in range(len(parts), 0, -1):
            if (new := leads.get(parts[:length])) is None:
                continue
            if is_no_file(new):
                return Route(new)
            if is_url(new):
                is_folder = new.partition("?")[0].endswith("/")
                return Route(new, parts[length - is_folder :])
            new = with_slashes(new)
            return Route(new + parts[length - 1] if new.endswith("/") else new, parts[length:])
        return None


def _parts(name: str) -> tuple[str, ...]:
    return tuple(part for part in posixpath.normpath(name).split("/") if part not in ("", "."))
