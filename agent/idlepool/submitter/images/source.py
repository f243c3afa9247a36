"""What is asked of any place that holds an image."""

from typing import Protocol

from idlepool.submitter.images.documents import Descriptor, Manifest

MAX_IMAGE_KIB = 200 << 20


class Source(Protocol):
    """Whatever it fetches goes into the cache, checked against its digest."""

    def top(self) -> tuple[Descriptor, ...]:
        """One for each image or index that it holds."""

    def fetch_manifest(self, digest: str) -> bool:
        """False if it is absent, as those of other platforms may be in an archive."""

    def fetch_configuration(self, digest: str, of_manifest: str) -> None: ...

    def fetch_layers(self, manifest: Manifest, digest: str) -> None: ...
