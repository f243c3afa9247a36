"""Container images, from an archive, a folder or a registry. docs/containers.md says which are taken."""

from idlepool.submitter.images.describing import image_of

__all__ = ["image_of"]
