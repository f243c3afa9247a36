"""The process that resolves for one platform. It reads an `Errand`, and writes lines of `Advance` and one `Answer`."""

import os
import re
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from idlepool.formats.systems import WINDOWS
from idlepool.submitter.software.archives import Contents
from idlepool.submitter.software.cache import Cache
from idlepool.submitter.software.conda import Conda, name_of
from idlepool.submitter.software.downloads import Downloader, local_path
from idlepool.submitter.software.messages import Advance, Answer, Errand, Request, state_of
from idlepool.submitter.software.pypi import PyPI
from idlepool.submitter.software.reasons import Unresolved, from_tool
from idlepool.submitter.software.recipe import Ingredients, environment_of
from idlepool.submitter.software.windows_linking import windows_installer

_PYTHONS_TRIED = 6
_telling = threading.Lock()


def _answer(errand: Errand, tell: Callable[[Advance], None]) -> Answer:
    request, earlier = errand.request, errand.earlier
    wants, settings = request.wants, request.settings
    if not request.platform.is_known:
        raise Unresolved(f"conda-forge has no packages for the processor {request.platform.processor}")
    cache = Cache(Path(request.cache))
    addresses = [*wants.channels, *wants.conda, *wants.pypi, *wants.pip_options, *settings.uv_addresses]
    addresses += [*settings.pip.values(), *settings.channel_addresses.values(), settings.channel_alias]
    downloader = Downloader(cache, addresses, tell)
    with cache.workshop() as folder:
        pypi = PyPI(request, downloader, folder)
        if earlier and earlier.own_wheels:
            renewed = earlier.with_states()
            if renewed.state_of_the_rest == earlier.state_of_the_rest and pypi.builds_the_same(earlier.own_wheels):
                return renewed
        try:
            ingredients = _gather(request, Conda(request, downloader), pypi, cache)
            answer = Answer(environment_of(request, ingredients, cache), own_wheels=pypi.own_wheels)
        except Unresolved as failure:
            answer = Answer(failure=str(failure), is_passing=failure.is_passing)
    # A failure too is forgotten once the user's own files change: they may have mended it.
    places = re.findall(r"\bfile:[^\s\[]+", " ".join([*wants.channels, *wants.pypi]))
    named = (os.path.realpath(path) for place in places if (path := local_path(place)))
    local = tuple(sorted({*named, *(pypi.local_sources if wants.pypi else ())}))
    return replace(answer, local_sources=local).with_states()


def _gather(request: Request, conda: Conda, pypi: PyPI, cache: Cache) -> Ingredients:
    """With the newest Python for which there are wheels: pinned requirements are often older than the newest of all."""
    wants = request.wants
    specs = list(wants.conda)
    if wants.python or wants.pypi or not specs:
        specs.append(f"python {wants.python.replace(' ', '')}".strip())
    failures: list[Unresolved] = []
    older: list[str] = []
    while len(failures) < _PYTHONS_TRIED:
        try:
            records = conda.solve([*specs, *older])
        except Unresolved as failure:
            raise failure if failure.is_passing or not failures else failures[0] from None
        python = next((str(record.version) for record in records if name_of(record) == "python"), "")
        contents = Contents()
        # With no conda packages to keep, nothing is downloaded for a Python that will not do.
        for package in conda.fetch(records) if wants.conda else ():
            contents.add(cache.path(package.sha256))
        try:
            wheels = pypi.wheels(python, contents.distributions) if wants.pypi else []
        except Unresolved as failure:
            if failure.is_passing or not any(word in str(failure).lower() for word in ("python", "wheel")):
                raise failure if failure.is_passing or not failures else failures[0] from None
            failures.append(failure)
            older = [f"python <{'.'.join(python.split('.')[:2])}.0a0"]
            continue
        packages = conda.fetch(records)
        for package in () if wants.conda else packages:
            contents.add(cache.path(package.sha256))
        if request.platform.system == WINDOWS:
            installer = windows_installer(conda, records, request.platform.conda_subdir, cache)
        else:
            installer = conda.installer()
        return Ingredients(installer, packages, contents, wheels, has_python=bool(python))
    raise failures[0]


def _tell(message: Advance | Answer) -> None:
    with _telling:
        try:
            sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
            sys.stdout.buffer.flush()
        except OSError:
            os._exit(1)  # The submit has gone.


def _main() -> None:
    try:
        answer = _answer(msgspec.json.decode(sys.stdin.buffer.read(), type=Errand), _tell)
    except Unresolved as failure:
        answer = Answer(failure=str(failure), is_passing=failure.is_passing, local_state=state_of(()))
    except Exception as failure:  # A full disk, or a package that is not what its name says.
        answer = Answer(failure=str(from_tool(str(failure) or type(failure).__name__)), is_passing=True)
    _tell(answer)
    os._exit(0)  # The solver's threads can crash a Python that shuts down in order.


if __name__ == "__main__":
    _main()
