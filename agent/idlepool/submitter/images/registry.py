"""Images in a registry. skopeo does the talking, so the user's logins, mirrors and certificates apply."""

import io
import re
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from idlepool.errors import UserError
from idlepool.submitter.images.blobs import Blobs
from idlepool.submitter.images.documents import Descriptor, Manifest, damaged
from idlepool.submitter.inputs import Progress
from idlepool.text import printable

_PATIENCE = "--command-timeout=120s"  # For descriptions. Layers take as long as they take.
_LOOK_SECONDS = 0.2
_FIXES = {
    "unauthorized|denied|authentication required": "Check the name. If the image is private, run `skopeo login`.",
    "manifest unknown|name unknown|not found": "Check the name and the tag.",
    "HTTP response to HTTPS": "A registry without TLS needs `insecure = true` in registries.conf.",
}


class Registry:
    def __init__(self, name: str, version: str, blobs: Blobs, bar: Progress) -> None:
        self._name, self._version, self._blobs, self._bar = f"docker://{name}", version, blobs, bar

    def top(self) -> tuple[Descriptor, ...]:
        """A tag is looked up every time, since it can move."""
        if self._version.startswith("@"):
            return (Descriptor(self._version[1:]),)
        return (Descriptor(self._inspect(self._version, "")),)

    def fetch_manifest(self, digest: str) -> bool:
        if not self._blobs.has(digest):
            self._inspect(f"@{digest}", digest)
        return True

    def fetch_configuration(self, digest: str, of_manifest: str) -> None:
        if not self._blobs.has(digest):
            self._inspect(f"@{of_manifest}", digest, "--config")

    def fetch_layers(self, manifest: Manifest, digest: str) -> None:
        sizes = {layer.digest: layer.size for layer in manifest.layers or ()}
        missing = [each for each in sizes if not self._blobs.has(each)]
        if not missing:
            return
        with self._blobs.cache.workshop() as folder:
            landing = folder / "layout" / "blobs" / "sha256"
            landing.mkdir(parents=True)
            for known in map(self._blobs.path, sizes.keys() - missing):
                with suppress(OSError):  # skopeo skips a layer that is there already.
                    (landing / known.name).hardlink_to(known)
            with self._bar("Pulling the image", sum(sizes.values()), "B") as advance:
                options = "--quiet", "--remove-signatures", "--dest-oci-accept-uncompressed-layers", "--retry-times=3"
                _skopeo(["copy", *options, f"{self._name}@{digest}", "oci:layout"], folder, _gauge(folder, advance))
            for each in missing:
                if not (path := landing / self._blobs.path(each).name).exists():
                    raise damaged(f"{each[:19]} did not arrive")
                self._blobs.adopt(path, each)

    def _inspect(self, version: str, expected: str, *options: str) -> str:
        content = _skopeo([_PATIENCE, "inspect", "--raw", *options, self._name + version])
        return self._blobs.add(io.BytesIO(content), expected)


def _gauge(folder: Path, advance: Callable[[int], None]) -> Callable[[], None]:
    told = 0

    def look() -> None:
        nonlocal told
        with suppress(OSError):
            size = sum(path.stat().st_size for path in folder.rglob("*"))
            advance(size - told)
            told = size

    return look


def _skopeo(arguments: list[str], folder: Path | None = None, meanwhile: Callable[[], None] = lambda: None) -> bytes:
    if not (program := shutil.which("skopeo")):
        fix = "Install it (`apt install skopeo`, `dnf install skopeo`, `brew install skopeo`), or name an archive."
        raise UserError("pulling an image needs skopeo, which is not installed here", fix=fix)
    pipe = subprocess.PIPE
    with subprocess.Popen([program, *arguments], cwd=folder, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as run:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    output, complaint = run.communicate(timeout=_LOOK_SECONDS)
                    break
                meanwhile()
        finally:
            run.kill()
    if run.returncode:
        raise _failure(complaint.decode(errors="replace").strip() or f"skopeo ended with {run.returncode}")
    return output


def _failure(complaint: str) -> UserError:
    last = complaint.splitlines()[-1]
    words = logged[1].replace('\\"', '"') if (logged := re.search(r'msg="(.*)"', last)) else last
    fix = next((fix for pattern, fix in _FIXES.items() if re.search(pattern, words)), "")
    return UserError(f"cannot pull the image: {printable(words[:1000])}", fix=fix)
