"""Which of a job's files come from URLs and go to them, and moving those."""

import errno
import posixpath
from collections.abc import Callable
from pathlib import PurePosixPath, PureWindowsPath
from typing import IO

from msgspec.structs import replace

from idlepool.formats.submit.file_lists import is_no_file, is_url
from idlepool.protocol.files import FileEntry, is_contained
from idlepool.protocol.inputs import Inputs
from idlepool.workstation.starter.job_spec import JobSpec
from idlepool.workstation.starter.web import Web
from idlepool.workstation.starter.web_address import Hopeless, WebAddress
from idlepool.workstation.starter.workspace import Workspace


class UrlFiles:
    """Its methods raise Hopeless, with the reason for the job's hold."""

    def __init__(self, spec: JobSpec, web: Web, *, is_granted: bool) -> None:
        self._spec, self._web, self._is_granted = spec, web, is_granted

    def stage(
        self, workspace: Workspace, inputs: Inputs, from_store: Callable[[FileEntry, IO[bytes]], None], disk_kib: int
    ) -> None:
        """Lays out all the inputs."""
        taken = {entry.name.partition("/")[0] for entry in (*inputs.files, inputs.executable) if entry}
        sources: dict[FileEntry, WebAddress] = {}
        for address in map(self._address, dict.fromkeys(self._spec.input_urls)):
            name = address.file_name
            if "/" in name or not is_contained(name):
                raise Hopeless(f"{address} does not end in the name of a file", errno.EINVAL)
            if name in taken:
                raise Hopeless(f"{address} and another input would both be called {name}", errno.EEXIST)
            taken.add(name)
            sources[FileEntry(name)] = address
        room = (disk_kib << 10) - sum(entry.size for entry in inputs.staged())

        def fetch(entry: FileEntry, into: IO[bytes]) -> None:
            if entry in sources and entry is not inputs.stdin:
                self._web.fetch(sources[entry], into, room - self._web.bytes_received)
            else:
                from_store(entry, into)

        workspace.stage(replace(inputs, files=(*inputs.files, *sources)), fetch)

    def takes(self, name: str) -> bool:
        """Whether this output goes to a URL, and so does not come home."""
        return self._bound_for(name) is not None

    def send(self, workspace: Workspace, outputs: list[str]) -> None:
        """Sends those that it takes. An output destination also gets a copy of the streams."""
        for output in outputs:
            if (bound := self._bound_for(output)) and workspace.path_of(output).is_file():
                self._web.send(workspace.path_of(output), self._address(bound[0]).below(bound[1]))
        for name, path in zip(self._spec.stream_names, (workspace.stdout, workspace.stderr), strict=True):
            if name and self._spec.output_destination:
                address = self._address(self._spec.output_destination)
                self._web.send(path, address.below((PureWindowsPath(name).name,)))

    def _bound_for(self, name: str) -> tuple[str, tuple[str, ...]] | None:
        route = self._spec.routes.route(name)
        if route is None or is_url(route.named):
            return route
        if not self._spec.output_destination or is_no_file(route.named) or PureWindowsPath(route.named).root:
            return None
        return self._spec.output_destination, (*PurePosixPath(posixpath.normpath(route.named)).parts, *route.below)

    def _address(self, url: str) -> WebAddress:
        try:
            address = WebAddress.parse(url)
        except Hopeless as flaw:
            raise Hopeless(f"cannot use the job's {url.partition(':')[0][:20]} URL: {flaw}", errno.EINVAL) from None
        if not self._is_granted:
            raise Hopeless(f"cannot use {address}: the job was not granted the network for its files", errno.EACCES)
        return address
