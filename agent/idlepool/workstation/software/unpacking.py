"""The launch that unpacks an image. The work is done in the sandbox, by `unpacker`."""

from pathlib import Path

from idlepool.protocol.software import Image
from idlepool.workstation.sandbox.interface import Launch, SoftwareFolder

_MEMORY_MIB = 1024  # Mostly for the names in one layer. Usual images take under a tenth of it.


def unpacking(image: Image, *, parts: Path, folder: Path, log: Path) -> Launch:
    """For Linux's full sandbox. `parts` is the launch's scratch, and holds the image's parts under their names.

    `folder` is empty. If the exit code is 0 it is then fit to be a job's root. If not, the log's last line says why.
    """
    return Launch(
        scratch=parts,
        argv=["unpack", str(image.disk_kib), *(part.name for part in image.parts)],
        environment={},
        stdin=None,
        stdout=log,
        stderr=log,
        cpus=1,
        memory_mib=_MEMORY_MIB,
        disk_kib=image.disk_kib,
        software=SoftwareFolder(folder, is_writable=True),
        errand=f"{__package__}.unpacker",
    )
