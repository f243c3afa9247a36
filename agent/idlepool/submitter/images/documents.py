"""The JSON that describes an image, as far as a job needs it: https://github.com/opencontainers/image-spec"""

from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from idlepool.errors import UserError
from idlepool.text import printable

MAX_DOCUMENT_BYTES = 16 << 20
_MAX_LAYERS = 500
_T = TypeVar("_T")

Digest = Annotated[str, Meta(pattern=r"\Asha256:[0-9a-f]{64}\Z")]


class Platform(Struct, frozen=True):
    os: str = ""
    architecture: str = ""
    variant: str = ""


class Descriptor(Struct, frozen=True, rename="camel"):
    digest: Digest
    media_type: str = ""
    size: int = 0
    platform: Platform | None = None
    urls: tuple[str, ...] | None = None


class Manifest(Struct, frozen=True, rename="camel"):
    """Of one image, or else an index of `manifests`. Docker's have the same fields."""

    schema_version: int = 2
    manifests: Annotated[tuple[Descriptor, ...], Meta(max_length=1000)] | None = None
    config: Descriptor | None = None
    layers: Annotated[tuple[Descriptor, ...], Meta(max_length=_MAX_LAYERS)] | None = None


class Start(Struct, frozen=True, rename="pascal"):
    env: tuple[str, ...] | None = None
    entrypoint: tuple[str, ...] | None = None
    cmd: tuple[str, ...] | None = None


class Contents(Struct, frozen=True):
    diff_ids: tuple[Digest, ...] | None = None
    """Of each layer once it is decompressed."""


class Configuration(Platform, frozen=True):
    config: Start | None = None
    rootfs: Contents = field(default_factory=Contents)


class Saved(Struct, frozen=True, rename="pascal"):
    """One image in the manifest.json of `docker save`, by the names of its files."""

    config: str
    layers: Annotated[tuple[str, ...], Meta(max_length=_MAX_LAYERS)] | None = None


def parse(content: bytes, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise damaged(f"its description cannot be read ({error})") from None


def damaged(how: str) -> UserError:
    return UserError(f"the image is damaged: {printable(how)}", fix="Save or push it again.")


def refuse_odd_layers(manifest: Manifest) -> None:
    for layer in manifest.layers or ():
        if layer.media_type.endswith("+encrypted"):
            raise UserError("encrypted layers are not supported", fix="Decrypt the image with `skopeo copy`.")
        if layer.urls or ".foreign." in layer.media_type or ".nondistributable." in layer.media_type:
            raise UserError("foreign layers, which are kept outside the image, are not supported")
        if ".sif" in layer.media_type:
            raise UserError("this holds a Singularity image (SIF), which is not supported")
        if layer.media_type and not layer.media_type.endswith(("tar", "tar+gzip", "tar+zstd", "tar.gzip", "tar.zstd")):
            raise UserError(f"layers of the type {printable(layer.media_type)} are not supported")
