"""Images on the submitter's disk: an OCI layout, or what `docker save` writes, as an archive or a folder."""

import io
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from idlepool.errors import UserError
from idlepool.formats import layers
from idlepool.submitter.images.blobs import Blobs, counted
from idlepool.submitter.images.documents import MAX_DOCUMENT_BYTES, Descriptor, Manifest, Saved, damaged, parse
from idlepool.submitter.images.references import NO_SINGULARITY, SAVE_IT
from idlepool.submitter.images.source import MAX_IMAGE_KIB
from idlepool.submitter.inputs import Progress

_INDEX, _SAVED = "index.json", "manifest.json"
_OF_AN_IMAGE = re.compile(r"(index|manifest)\.json|(blobs/sha256/|sha256:)?([0-9a-f]{64})(\.json|\.tar.*|/layer\.tar)?")
_MOST_MEMBERS = 10_000
_OTHER_PACKINGS = {b"\xfd7zXZ": "xz", b"BZh": "bzip2", b"PK\x03\x04": "zip"}


class _Local:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs

    def _fetch(self, digest: str) -> bool:
        return self._blobs.has(digest)

    def fetch_manifest(self, digest: str) -> bool:
        return self._fetch(digest)

    def fetch_configuration(self, digest: str, of_manifest: str) -> None:
        self._insist_on(digest)

    def fetch_layers(self, manifest: Manifest, digest: str) -> None:
        for layer in manifest.layers or ():
            self._insist_on(layer.digest)

    def _insist_on(self, digest: str) -> None:
        if not self._fetch(digest):
            raise damaged(f"{digest[:19]} is missing")


class Layout(_Local):
    def __init__(self, folder: Path, blobs: Blobs, bar: Progress) -> None:
        super().__init__(blobs)
        self._folder, self._bar = folder, bar

    def top(self) -> tuple[Descriptor, ...]:
        if not (self._folder / _INDEX).is_file():
            cause = "this folder is no OCI layout, and an unpacked image (a Singularity sandbox) is not supported"
            raise UserError(cause, fix=SAVE_IT)
        with (self._folder / _INDEX).open("rb") as file:
            return parse(file.read(MAX_DOCUMENT_BYTES), Manifest).manifests or ()

    def _fetch(self, digest: str) -> bool:
        path = self._folder / "blobs" / digest.replace(":", "/")
        if not self._blobs.has(digest) and path.is_file():
            with path.open("rb") as file, self._bar("Reading the image", path.stat().st_size, "B") as advance:
                self._blobs.add(counted(file, advance), digest)
        return self._blobs.has(digest)


class Archive(_Local):
    """It is read once, from start to end, since it may be compressed. After that the cache has all that it holds."""

    def __init__(self, path: Path, blobs: Blobs, bar: Progress) -> None:
        super().__init__(blobs)
        self._path, self._bar = path, bar

    def top(self) -> tuple[Descriptor, ...]:
        members = self._members()
        if _INDEX in members:
            return parse(self._blobs.document(members[_INDEX]), Manifest).manifests or ()
        if _SAVED in members:
            saved = parse(self._blobs.document(members[_SAVED]), tuple[Saved, ...])
            return tuple(self._manifest_for(each, members) for each in saved)
        if members:
            raise damaged("the archive ends before its list of images")
        cause = "this archive describes no image. One from `docker export`, which holds only files, is not supported"
        raise UserError(cause, fix="Turn it into an image with `docker import`, and write that with `docker save`.")

    def _manifest_for(self, saved: Saved, members: Mapping[str, str]) -> Descriptor:
        try:
            config, *rest = (Descriptor(members[posixpath.normpath(n)]) for n in (saved.config, *(saved.layers or ())))
        except KeyError as name:
            raise damaged(f"{name} is missing") from None
        manifest = msgspec.json.encode(Manifest(config=config, layers=tuple(rest)))
        return Descriptor(self._blobs.add(io.BytesIO(manifest)))

    def _members(self) -> dict[str, str]:
        """The digest of each, by name."""
        details = self._path.stat()
        about = f"{self._path.resolve()} {details.st_ino} {details.st_size} {details.st_mtime_ns} {details.st_ctime_ns}"
        members = self._blobs.recall(about, dict[str, str])
        if members is not None and all(map(self._blobs.has, members.values())):
            return members
        with self._path.open("rb") as file, self._bar(f"Reading {self._path.name}", details.st_size, "B") as advance:
            _refuse_other_formats(file.peek(64)[:64])
            try:
                members = self._read(layers.decompressed(counted(file, advance)))
            except layers.DAMAGE as error:
                raise UserError(f"this is not a whole tar archive ({error})", fix=SAVE_IT) from None
        self._blobs.remember(about, members)
        return members

    def _read(self, stream: io.BufferedReader) -> dict[str, str]:
        members, links, kib = dict[str, str](), dict[str, str](), 0
        for count, (entry, content) in enumerate(layers.entries(stream)):
            if count > _MOST_MEMBERS:  # A whole file system, then.
                return {}
            if (kib := kib + layers.kib_of(entry)) > MAX_IMAGE_KIB:
                raise UserError(f"an image may hold at most {MAX_IMAGE_KIB >> 20} GiB")
            name = posixpath.normpath(entry.name)
            if not (parts := _OF_AN_IMAGE.fullmatch(name)):
                continue
            if content:
                is_named_by_digest = parts[3] and (parts[2] or parts[4] == ".json")
                members[name] = self._blobs.add(content, f"sha256:{parts[3]}" if is_named_by_digest else "")
            elif entry.issym() or entry.islnk():  # A layer that comes twice is stored once.
                folder = posixpath.dirname(name) if entry.issym() else ""
                links[name] = posixpath.normpath(posixpath.join(folder, entry.linkname))
        return members | {name: members[target] for name, target in links.items() if target in members}


def _refuse_other_formats(start: bytes) -> None:
    if b"SIF_MAGIC" in start or b"run-singularity" in start or start.startswith(b"hsqs"):
        raise UserError(NO_SINGULARITY, fix=SAVE_IT)
    for magic, packing in _OTHER_PACKINGS.items():
        if start.startswith(magic):
            raise UserError(f"{packing} is not supported", fix="Give a tar archive that is plain, or in gzip or zstd.")
