"""A test run's software: resolved for this machine, and built by the code that a workstation builds it with."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import IO, cast

from idlepool.classad import ClassAd
from idlepool.errors import UserError
from idlepool.formats.submit import Cluster
from idlepool.formats.systems import LINUX, THIS_SYSTEM
from idlepool.home import Home
from idlepool.protocol.channel import Offer
from idlepool.protocol.files import FileEntry
from idlepool.protocol.grants import Grants
from idlepool.protocol.https import ManagerConnection
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.platforms import this_platform
from idlepool.protocol.software import Image
from idlepool.submitter.inputs import InputFinder, Progress, image_named_by
from idlepool.submitter.software.asking import SoftwareFinder
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.sandbox.interface import Level, Sandbox
from idlepool.workstation.software.library import Library
from idlepool.workstation.software.provision import Provision
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.starter.ledger import Ledger
from idlepool.workstation.starter.transfers import Conduit

Copy = Callable[[FileEntry, IO[bytes]], None]

_NO_IMAGES_HERE = "a job in an image can be tested only on Linux with the full sandbox"


def inputs_with_software(
    job: ClassAd, finder: InputFinder, home: Home, bar: Progress, say: Callable[[str], None]
) -> Inputs:
    if image_named_by(job) and THIS_SYSTEM != LINUX:
        raise UserError(_NO_IMAGES_HERE)
    here = ClassAd({**this_platform(), "HasSoftware": True, "HasContainer": True})
    alone = Cluster(1, ClassAd.from_json(job.to_json() | {"Requirements": True}), [{}])
    software = SoftwareFinder(home, [here], finder, bar, say)
    software.provide(alone)
    if versions := alone.ad.get("SoftwareVersions"):
        say(f"Its software: {versions}")
    return software.inputs_of(alone.ad)


class _OwnFiles:
    """All that a build asks of a manager."""

    def __init__(self, copy: Copy) -> None:
        self._copy = copy

    def download(self, entry: FileEntry, into: IO[bytes], **_: object) -> None:
        self._copy(entry, into)


@asynccontextmanager
async def provision_for(offer: Offer, sandbox: Sandbox, copy: Copy) -> AsyncIterator[Provision]:
    """Not yet built. What it builds is thrown away afterwards."""
    if isinstance(offer.inputs.software[0], Image) and sandbox.level is not Level.FULL:
        raise UserError(_NO_IMAGES_HERE, fix="`idlepool doctor` says what this one lacks.")
    ledger = Ledger(sandbox.scratch_root, lambda: "", lambda _: None)
    library = Library(sandbox.scratch_root / "software", ledger, sandbox.level)
    wipe(library.folder)
    conduit = Conduit(lambda: cast(ManagerConnection, _OwnFiles(copy)))
    provision = Provision(Stage(offer, Grants(), 0), sandbox, conduit, library)
    try:
        yield provision
    finally:
        await provision.release()
        ledger.close()
        await asyncio.to_thread(library.finish_clearing)
        wipe(library.folder)
