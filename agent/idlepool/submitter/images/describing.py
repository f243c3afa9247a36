"""From a reference to an `Image` for each processor, with every layer checked and measured."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from idlepool.errors import UserError
from idlepool.formats import layers
from idlepool.formats.systems import ARM64, LINUX, X86, X86_64
from idlepool.home import Home
from idlepool.protocol.files import FileEntry
from idlepool.protocol.software import Image
from idlepool.submitter.images.blobs import Blobs, counted, tapped
from idlepool.submitter.images.documents import (
    Configuration,
    Descriptor,
    Manifest,
    Platform,
    Start,
    damaged,
    parse,
    refuse_odd_layers,
)
from idlepool.submitter.images.local import Archive, Layout
from idlepool.submitter.images.references import SAVE_IT, locate
from idlepool.submitter.images.registry import Registry
from idlepool.submitter.images.source import MAX_IMAGE_KIB, Source
from idlepool.submitter.inputs import Progress
from idlepool.submitter.software.cache import Cache
from idlepool.text import printable

_PROCESSORS = {"amd64": X86_64, "arm64": ARM64, "386": X86}
_PLAIN_VARIANTS = ("", "v1", "v8")  # Any other, such as amd64/v3, may use instructions that a workstation lacks.
_MOST_MANIFESTS = 100
_SPARE_KIB = 4096
_MOST_PADDING_BYTES = 16 << 20


class _Measure(Struct, frozen=True):
    diff_id: str
    kib: int
    entries: int


class _Found(NamedTuple):
    digest: str
    manifest: Manifest
    configuration: Configuration
    id: str
    """The configuration's digest."""
    top: str = ""
    """The digest of the index that it is in, or else its own."""


class Pulled(NamedTuple):
    images: list[Image]
    """One for each processor that has one, and at least one."""
    sources: dict[str, Path]
    """Each part's file, by its SHA-256."""
    digests: dict[str, str]
    """By processor: what names the image in its registry or, for one from a file, its ID."""


def image_of(reference: str, folder: Path, home: Home, bar: Progress, processors: Collection[str]) -> Pulled:
    """A file's name is taken from `folder`. With no `processors`, the image is for X86_64."""
    try:
        place, blobs = locate(reference, folder), Blobs(Cache(home.cache_folder / "images"))
        source: Source
        if isinstance(place, Path):
            source = (Layout if place.is_dir() else Archive)(place, blobs, bar)
        else:
            source = Registry(*place, blobs, bar)
        try:
            chosen = _Search(source, blobs, sorted(processors or [X86_64])).choose()
            images = [_described(found, processor, source, blobs, bar) for processor, found in chosen.items()]
        finally:
            blobs.cache.trim()
    except UserError as error:
        error.file = error.file or printable(reference)
        raise
    except OSError as error:
        raise UserError(error.strerror or str(error), file=error.filename or reference) from error
    return Pulled(
        images,
        {part.sha256: blobs.path(part.sha256) for image in images for part in image.parts},
        {processor: found.id if isinstance(place, Path) else found.top for processor, found in chosen.items()},
    )


class _Search:
    def __init__(self, source: Source, blobs: Blobs, processors: list[str]) -> None:
        self._source, self._blobs, self._processors = source, blobs, processors
        self._others: set[str] = set()
        self._looks = 0

    def choose(self) -> dict[str, _Found]:
        """Within an index the first that suits is meant. An archive's own list has no such order."""
        chosen: dict[str, _Found] = {}
        for top in _plain_first(self._source.top()):
            firsts: dict[str, _Found] = {}
            for found in self._beneath(top):
                firsts.setdefault(_processor_of(found.configuration), found._replace(top=top.digest))
            for processor, found in firsts.items():
                first = chosen.setdefault(processor, found).configuration
                if first != found.configuration and first.variant == found.configuration.variant:
                    raise UserError("this holds more than one image", fix="Save only the one that the job needs.")
        if chosen:
            return dict(sorted(chosen.items()))
        if self._others and all(other.startswith("windows/") for other in self._others):
            raise UserError("Windows images are not supported", fix="Name an image for Linux.")
        if self._others:
            cause = f"the image is for {printable(', '.join(sorted(self._others)))}"
            fix = "Build it for these, as `docker build --platform linux/amd64` does."
            raise UserError(f"{cause}, and the pool's Linux machines are {', '.join(self._processors)}", fix=fix)
        raise UserError("this holds no container image", fix=SAVE_IT)

    def _beneath(self, descriptor: Descriptor) -> Iterator[_Found]:
        if descriptor.platform and not self._suits(descriptor.platform):
            return
        self._looks += 1
        if self._looks > _MOST_MANIFESTS:
            raise UserError(f"this holds more than {_MOST_MANIFESTS} images", fix="Name only one.")
        if not self._source.fetch_manifest(descriptor.digest):
            return
        manifest = parse(self._blobs.document(descriptor.digest), Manifest)
        if manifest.schema_version == 1:
            raise UserError("Docker's first image format (schema 1) is not supported", fix="Build the image again.")
        for inner in _plain_first(manifest.manifests or ()):
            yield from self._beneath(inner)
        if not manifest.config:
            return
        if (kind := manifest.config.media_type) and ".image." not in kind:  # A signature, a chart or the like.
            if ".sif." in kind:
                refuse_odd_layers(manifest)
            return
        self._source.fetch_configuration(manifest.config.digest, descriptor.digest)
        configuration = parse(self._blobs.document(manifest.config.digest), Configuration)
        if self._suits(configuration):
            yield _Found(descriptor.digest, manifest, configuration, manifest.config.digest)

    def _suits(self, platform: Platform) -> bool:
        suits = platform.os == "linux" and _processor_of(platform) in self._processors
        if not suits and platform.os not in ("", "unknown"):
            self._others.add(f"{platform.os}/{platform.architecture}")
        return suits


def _processor_of(platform: Platform) -> str:
    return _PROCESSORS.get(platform.architecture, platform.architecture)


def _plain_first(descriptors: tuple[Descriptor, ...]) -> list[Descriptor]:
    return sorted(descriptors, key=lambda each: (each.platform or Platform()).variant not in _PLAIN_VARIANTS)


def _described(found: _Found, processor: str, source: Source, blobs: Blobs, bar: Progress) -> Image:
    refuse_odd_layers(found.manifest)
    listed, diff_ids = found.manifest.layers or (), found.configuration.rootfs.diff_ids or ()
    if len(listed) != len(diff_ids):
        raise damaged("its manifest and its configuration list different layers")
    _check_bounds(sum(layer.size for layer in listed) >> 10, 0)
    source.fetch_layers(found.manifest, found.digest)
    parts, kib, entries = [], 0, 0
    for number, (layer, diff_id) in enumerate(zip(listed, diff_ids, strict=True), 1):
        path = blobs.path(layer.digest)
        if not (measure := blobs.recall(layer.digest, _Measure)):
            blobs.remember(layer.digest, measure := _measured(path, number, bar))
        if measure.diff_id != diff_id:
            raise damaged(f"layer {number} does not match its digest")
        parts.append(FileEntry(f"layer-{number}", path.name, path.stat().st_size))
        kib, entries = kib + measure.kib, entries + measure.entries
        _check_bounds(kib, entries)
    start = found.configuration.config or Start()
    assignments = (line.partition("=") for line in start.env or ())
    return Image(
        system=LINUX,
        processor=processor,
        parts=tuple(parts),
        disk_kib=(kib + sum(part.size >> 10 for part in parts)) * 11 // 10 + _SPARE_KIB,
        entrypoint=() if start.entrypoint == ("",) else start.entrypoint or (),  # Docker's way to clear one.
        command=start.cmd or (),
        variables=tuple((name, text) for name, equals, text in assignments if name and equals),
    )


def _measured(path: Path, number: int, bar: Progress) -> _Measure:
    kib, entries, plain = 0, 0, hashlib.sha256()
    with path.open("rb") as file, bar(f"Checking layer {number}", path.stat().st_size, "B") as advance:
        try:
            stream = tapped(layers.decompressed(counted(file, advance)), plain.update)
            for entry, _ in layers.entries(stream):
                kib, entries = kib + layers.kib_of(entry), entries + 1
                _check_bounds(kib, entries)
            if len(stream.read(_MOST_PADDING_BYTES)) == _MOST_PADDING_BYTES:
                raise damaged(f"layer {number} goes on past its end")
            return _Measure(f"sha256:{plain.hexdigest()}", kib, entries)
        except layers.DAMAGE as error:
            raise damaged(f"layer {number} is no tar archive ({error})") from None


def _check_bounds(kib: int, entries: int) -> None:
    if kib > MAX_IMAGE_KIB or entries > layers.MAX_ENTRIES:
        raise UserError(f"an image may hold at most {MAX_IMAGE_KIB >> 20} GiB and {layers.MAX_ENTRIES:,} files")
