"""What the value of `container_image` or `docker_image` names."""

import os
import re
from pathlib import Path

from idlepool.errors import UserError

SAVE_IT = "Name an image in a registry, or an archive from `docker save` or `podman save`."
NO_SINGULARITY = "Singularity and Apptainer images (SIF) are not supported"

_REGISTRY_SCHEMES = ("docker", "oci")
_SINGULARITY_SCHEMES = ("library", "oras", "shub")
_FILE_SCHEME = re.compile(r"(?:file|docker-archive|oci-archive):(?://)?")
_LIKE_A_FILE = re.compile(r"^[./~\\]|^[A-Za-z]:[/\\]|[/\\]$|^[^:]*\.(tar|tgz|gz|zst|xz|bz2|zip|oci)$")
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_HOST = r"(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?"
_IN_A_REGISTRY = re.compile(
    rf"(?P<name>(?:{_HOST}/)?{_PART}(?:/{_PART})*)(?P<tag>:\w[\w.-]{{0,127}})?(?P<digest>@sha256:[0-9a-f]{{64}})?", re.A
)
_LONGEST = 500


def locate(reference: str, folder: Path) -> Path | tuple[str, str]:
    """A file or folder that exists; or a repository's name, and `:tag` or `@digest`."""
    scheme, is_url, rest = reference.partition("://")
    if is_url and scheme in _REGISTRY_SCHEMES:
        return _in_registry(rest)
    if prefix := _FILE_SCHEME.match(reference):
        reference = reference[prefix.end() :]
    elif is_url and scheme in _SINGULARITY_SCHEMES:
        raise UserError(f"{scheme}:// holds Singularity images, which are not supported", fix=SAVE_IT)
    if reference.lower().endswith((".sif", ".simg", ".img", ".sqsh", ".sqfs")):
        raise UserError(NO_SINGULARITY, fix=SAVE_IT)
    if is_url and not prefix:
        raise UserError(f"an image cannot be fetched by {scheme}://", fix="Download it, and name the file.")
    if reference and os.path.exists(folder / reference):
        return folder / reference
    if prefix or _LIKE_A_FILE.search(reference):  # A mistyped file's name must not be asked of a public registry.
        raise UserError("there is no such file or folder", fix="For an image in a registry, put docker:// before it.")
    return _in_registry(reference)


def _in_registry(reference: str) -> tuple[str, str]:
    if len(reference) > _LONGEST or not (parts := _IN_A_REGISTRY.fullmatch(reference)):
        raise UserError("this is not the name of an image", fix="Write [REGISTRY/]NAME[:TAG], the name in lower case.")
    return parts["name"], parts["digest"] or parts["tag"] or ":latest"
