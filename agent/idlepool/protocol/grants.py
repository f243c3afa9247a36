"""What a job gets beyond its scratch folder: owners grant it, machines advertise it, and jobs ask for it."""

from pathlib import PurePath
from typing import NamedTuple

from idlepool.classad import ClassAd

_WANTED_FOR_USE = ("WantJobNetworking", "WantReadableFolders", "WantWritableFolders")
_WANTED_FOR_URLS = "WantUrlTransfers"
WANT_NAMES = (*_WANTED_FOR_USE, _WANTED_FOR_URLS)
"""The attributes with which a job asks."""


class Grants(NamedTuple):
    network: bool = False
    readable: tuple[str, ...] = ()
    """Absolute paths of folders, which a job sees under the same names."""
    writable: tuple[str, ...] = ()

    @classmethod
    def asked_by(cls, job: ClassAd) -> "Grants":
        """What a machine must grant. The network may be only for the workstation, to move the job's URLs."""
        asked = cls.for_use_by(job)
        return asked._replace(network=asked.network or job.evaluate(_WANTED_FOR_URLS, now=0) is True)

    @classmethod
    def for_use_by(cls, job: ClassAd) -> "Grants":
        """What the job's own processes are to get."""
        return cls._read(job, *_WANTED_FOR_USE)

    @classmethod
    def advertised_in(cls, machine: ClassAd) -> "Grants":
        return cls._read(machine, *cls().attributes())

    @classmethod
    def _read(cls, ad: ClassAd, *names: str) -> "Grants":
        network, readable, writable = (ad.evaluate(name, now=0) for name in names)
        return cls(network is True, _paths(readable), _paths(writable))

    def attributes(self) -> dict[str, object]:
        return {
            "HasJobNetworking": self.network,
            "ReadableFolders": list(self.readable),
            "WritableFolders": list(self.writable),
        }

    def lacks(self, asked: "Grants") -> str | None:
        """The first thing asked for that is not granted, in words."""
        if asked.network and not self.network:
            return "the network"
        for verb, wanted, granted in (
            ("reading", asked.readable, self.readable + self.writable),
            ("writing", asked.writable, self.writable),
        ):
            for folder in wanted:
                if not _covering(granted, (folder,)):
                    return f"{verb} {folder}"
        return None

    def narrowed_to(self, asked: "Grants") -> "Grants":
        """Always the owner's own paths: one that a job names could be a link out of a granted folder."""
        writable = _covering(self.writable, asked.writable)
        readable = _covering(self.readable + self.writable, asked.readable)
        return Grants(
            self.network and asked.network, tuple(each for each in readable if each not in writable), writable
        )


def _paths(value: object) -> tuple[str, ...]:
    return tuple(each for each in value if isinstance(each, str)) if isinstance(value, list | tuple) else ()


def _covering(granted: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[str, ...]:
    paths = [path for path in map(PurePath, wanted) if ".." not in path.parts]
    return tuple(folder for folder in granted if any(path.is_relative_to(folder) for path in paths))
