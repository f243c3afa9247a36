"""Fetching packages into the cache, checked against the hash that their index gave."""

import asyncio
import base64
import hashlib
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from rattler import Client
from rattler.networking.middleware import AddHeadersMiddleware, AuthenticationMiddleware, RetryMiddleware
from rattler.package_streaming import download_to_writer

from idlepool.protocol.files import FileEntry, is_contained
from idlepool.submitter.software.cache import Cache
from idlepool.submitter.software.messages import Advance
from idlepool.submitter.software.reasons import Unresolved, from_tool

_AT_ONCE = 6
_SILENCE_SECONDS = 120
_TOLD_BYTES = 1 << 18


@dataclass(frozen=True)
class Download:
    name: str
    url: str
    hashes: dict[str, str]
    """By hashlib's name for the method."""
    size: int = 0
    """0 if it is not known."""


def local_path(url: str) -> Path | None:
    return Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None


class Downloader:
    def __init__(self, cache: Cache, texts: Iterable[str], tell: Callable[[Advance], None]) -> None:
        """`texts` may hold addresses with passwords, which the solvers leave out of their answers."""
        self.cache, self._tell = cache, tell
        self._logins: dict[str, str] = {
            f"{scheme}://{place.lower()}": login
            for scheme, login, place in re.findall(r"(https?)://([^/\s]+)@([^/\s]+)", " ".join(texts))
        }

    def client(self, url: str = "") -> Client:
        """It knows .netrc, and the logins that conda's tools have stored."""
        address = urlsplit(url)
        user, _, password = self._login(url).partition(":")
        basic = base64.b64encode(f"{unquote(user)}:{unquote(password)}".encode()).decode()

        def headers(host: str, path: str) -> dict[str, str] | None:
            return {"Authorization": f"Basic {basic}"} if (user or password) and host == address.hostname else None

        return Client([RetryMiddleware(2), AddHeadersMiddleware(headers), AuthenticationMiddleware()])

    def with_login(self, url: str) -> str:
        login = self._login(url)
        return url.replace("://", f"://{login}@", 1) if login else url

    def _login(self, url: str) -> str:
        address = urlsplit(url)
        return self._logins.get(f"{address.scheme}://{address.netloc.lower()}", "")

    def fetch(self, downloads: Sequence[Download]) -> list[FileEntry]:
        return asyncio.run(self._fetch_all(downloads))

    async def _fetch_all(self, downloads: Sequence[Download]) -> list[FileEntry]:
        for download in downloads:
            if not is_contained(download.name) or re.search(r"[/\\\s]", download.name):
                raise Unresolved(f"{download.name!r} is not a package's file name")
        if expected := sum(download.size for download in downloads if not self._held(download)):
            self._tell(Advance(expected_bytes=expected))
        turns = asyncio.Semaphore(_AT_ONCE)
        clients = {urlsplit(download.url)[:2]: download.url for download in downloads}
        by_server = {server: self.client(url) for server, url in clients.items()}

        async def fetch(download: Download) -> FileEntry:
            async with turns:
                sha256 = self._held(download) or await self._fetch(download, by_server[urlsplit(download.url)[:2]])
            return self.cache.entry(sha256, download.name)

        return await asyncio.gather(*map(fetch, downloads))

    def _held(self, download: Download) -> str | None:
        sha256 = download.hashes.get("sha256", "")
        return sha256 if re.fullmatch("[0-9a-f]{64}", sha256) and self.cache.use(sha256) else None

    async def _fetch(self, download: Download, client: Client) -> str:
        with self.cache.workshop() as folder:
            with (folder / "draft").open("w+b") as file:
                writer = _Writer(file, self._tell if download.size else lambda advance: None)
                if path := local_path(download.url):
                    with path.open("rb") as source:
                        shutil.copyfileobj(source, writer)
                else:
                    await _receive(client, download, writer)
                writer.tell_rest()
                for method in download.hashes.keys() & hashlib.algorithms_guaranteed:
                    file.seek(0)
                    if hashlib.file_digest(file, method).hexdigest() != download.hashes[method].lower():
                        cause = f"{download.name} does not have the hash that its index gives. It was not used"
                        raise Unresolved(cause, is_passing=True)
            return self.cache.adopt(folder / "draft")


class _Writer:
    def __init__(self, file: BinaryIO, tell: Callable[[Advance], None]) -> None:
        self._file, self._tell = file, tell
        self.written = self._told = 0

    def write(self, piece: bytes) -> int:
        self.written += self._file.write(piece)
        if self.written - self._told >= _TOLD_BYTES:
            self.tell_rest()
        return len(piece)

    def tell_rest(self) -> None:
        self._tell(Advance(arrived_bytes=self.written - self._told))
        self._told = self.written


async def _receive(client: Client, download: Download, writer: _Writer) -> None:
    """A large package may take any time, as long as it keeps coming."""
    transfer = asyncio.ensure_future(download_to_writer(client, download.url, writer))
    before = -1
    try:
        while not transfer.done():
            if writer.written == before:
                raise TimeoutError(f"{download.url} timed out")
            before = writer.written
            await asyncio.wait([transfer], timeout=_SILENCE_SECONDS)
        transfer.result()
    except Exception as failure:  # The library's have no common base.
        raise from_tool(str(failure), f"cannot download {download.name}: ", is_passing=True) from None
    finally:
        transfer.cancel()
