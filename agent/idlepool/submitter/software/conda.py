"""Solving conda packages for any platform, and taking the installer out of its own package."""

import asyncio
import posixpath
from collections.abc import Sequence
from datetime import timedelta

import rattler
from rattler import exceptions

from idlepool.protocol.files import FileEntry
from idlepool.submitter.software import archives
from idlepool.submitter.software.downloads import Download, Downloader
from idlepool.submitter.software.messages import Request
from idlepool.submitter.software.reasons import Unresolved, from_tool

_FORGE = "conda-forge"
_SOLVING_TIME = timedelta(minutes=5)
_INDEX_SECONDS = 900
_IN_WINDOWS_ITSELF = ("ucrt",)


class Conda:
    def __init__(self, request: Request, downloader: Downloader) -> None:
        self._request, self._downloader = request, downloader
        self._gateway = rattler.Gateway(cache_dir=downloader.cache.tool_folder("conda"), client=downloader.client())

    def solve(self, specs: Sequence[str]) -> list[rattler.RepoDataRecord]:
        """Each package comes after those that it needs."""
        named = [spec.partition("::")[0] for spec in specs if "::" in spec]
        return self._solve(specs, [*self._request.wants.channels, *named, _FORGE])

    def fetch(self, records: Sequence[rattler.RepoDataRecord]) -> list[FileEntry]:
        downloads = []
        for record in records:
            method, digest = ("sha256", record.sha256) if record.sha256 else ("md5", record.md5)
            hashes = {method: digest.hex()} if digest else {}
            downloads.append(Download(record.file_name, record.url, hashes, record.size or 0))
        return self._downloader.fetch(downloads)

    def tool(self, spec: str) -> list[FileEntry]:
        """The packages of something that only the build needs."""
        return self.fetch([each for each in self._solve([spec], [_FORGE]) if name_of(each) not in _IN_WINDOWS_ITSELF])

    def installer(self) -> list[FileEntry]:
        """micromamba, then the libraries that it loads, each named for the place where it is looked for."""
        program = "bin/micromamba"
        files, links = {}, {}
        for package in self.tool("micromamba"):
            for archive, member in archives.members(self._downloader.cache.path(package.sha256)):
                if member.name == program or _is_library(member.name):
                    if member.issym():
                        links[member.name] = posixpath.join(posixpath.dirname(member.name), member.linkname)
                    elif member.isfile():
                        files[member.name] = archives.read(archive, member)
        for _ in range(3):  # A link may lead to a link.
            files |= {name: files[target] for name, target in links.items() if target in files}
        if program not in files:
            raise Unresolved(f"the package micromamba holds no {program}")
        add = self._downloader.cache.add
        return [add(name, files[name], executable=True) for name in archives.loaded_by(program, files)]

    def _solve(self, specs: Sequence[str], channels: Sequence[str]) -> list[rattler.RepoDataRecord]:
        platform = self._request.platform
        try:
            solving = rattler.solve(
                [self._channel(name) for name in dict.fromkeys(channels)],
                [self._spec(spec) for spec in specs],
                gateway=self._gateway,
                platforms=[rattler.Subdir(platform.conda_subdir), rattler.Subdir("noarch")],
                virtual_packages=[
                    rattler.GenericVirtualPackage(
                        rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
                    )
                    for name, version in platform.virtual_packages.items()
                ],
                channel_priority=rattler.ChannelPriority.Flexible,
                timeout=_SOLVING_TIME,
            )
            records = asyncio.run(asyncio.wait_for(solving, _INDEX_SECONDS))
        except TimeoutError:
            raise from_tool("timed out") from None
        except exceptions.SolverError as failure:
            raise from_tool(str(failure).removeprefix("Cannot solve the request because of: ")) from None
        except (exceptions.InvalidMatchSpecError, exceptions.InvalidChannelError) as failure:
            raise from_tool(str(failure), "conda cannot read a package or channel: ") from None
        except exceptions.GatewayError as failure:
            raise from_tool(_with_causes(failure), "cannot read a channel: ", is_passing=True) from None
        by_name = {name_of(record): record for record in records}
        ordered = rattler.PackageRecord.sort_topologically([by_name[name] for name in sorted(by_name)])
        return [by_name[name_of(record)] for record in ordered]

    def _channel(self, name: str) -> rattler.Channel:
        settings = self._request.settings
        if name in settings.channel_addresses:
            name = settings.channel_addresses[name]
        elif settings.channel_alias and "://" not in name and name[:1].isalnum() and name[1:2] != ":":
            name = f"{settings.channel_alias.rstrip('/')}/{name}"
        return rattler.Channel(name)

    def _spec(self, spec: str) -> rattler.MatchSpec:
        channel, marker, rest = spec.rpartition("::")
        return rattler.MatchSpec(f"{self._channel(channel).base_url.rstrip('/')}::{rest}" if marker else spec)


def name_of(record: rattler.PackageRecord) -> str:
    return record.name.normalized


def _is_library(name: str) -> bool:
    folder, file = posixpath.split(name)
    return folder == "lib" and (file.endswith((".dylib", ".so")) or ".so." in file)


def _with_causes(failure: BaseException) -> str:
    return f"{failure}: {_with_causes(failure.__cause__)}" if failure.__cause__ else str(failure)
