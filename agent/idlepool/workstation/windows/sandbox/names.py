"""The names and security identifiers (SIDs) that jobs get. Each follows from a path, so none needs to be stored."""

import hashlib
import struct
from pathlib import PurePath, PureWindowsPath
from typing import NamedTuple

from idlepool.protocol.grants import Grants

_INTERNET_CLIENT, _PRIVATE_NETWORK = "S-1-15-3-1", "S-1-15-3-3"


def job_name(attempt: PurePath) -> str:
    """Of its desktop and its AppContainer."""
    return f"idlepool.{_digest(str(attempt)).hex()[:32]}"


def restricting_sid(attempt: PurePath) -> str:
    return _sid("S-1-0", _digest(str(attempt))[:16])


def folder_capability(folder: str, *, writable: bool) -> str:
    """A job that holds it can use a folder whose permissions name it."""
    return _sid("S-1-15-3-1024", _digest(f"idlepool {'writes' if writable else 'reads'} {PureWindowsPath(folder)}"))


class SoftwareSids(NamedTuple):
    """The same right, in the form that each level's token can hold."""

    capability: str
    restricting: str


def software_sids(folder: PurePath, *, writable: bool) -> SoftwareSids:
    digest = _digest(f"idlepool {'builds' if writable else 'runs'} {PureWindowsPath(folder)}")
    return SoftwareSids(_sid("S-1-15-3-1024", digest), _sid("S-1-0", digest[:16]))


def capabilities(grants: Grants) -> list[str]:
    return [
        *((_INTERNET_CLIENT, _PRIVATE_NETWORK) if grants.network else ()),
        *(folder_capability(folder, writable=False) for folder in grants.readable),
        *(folder_capability(folder, writable=True) for folder in grants.writable),
    ]


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.lower().encode(errors="surrogatepass")).digest()


def _sid(prefix: str, digest: bytes) -> str:
    return prefix + "".join(f"-{number}" for (number,) in struct.iter_unpack("<I", digest))
