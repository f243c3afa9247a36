"""HTCondor's submit language: from a submit file to clusters of job ads.

    submit_file = read_submit_file(path, folder=Path.cwd(), environ=os.environ)
    clusters = submit_file.expand(next_cluster)     # a mistake raises UserError
    submit_file.warnings, submit_file.unsupported   # a file with anything unsupported must not be queued

The language loads on first use, so that `file_lists` is cheap to import.
"""

from typing import TYPE_CHECKING

from idlepool.formats.submit.limits import MAX_JOBS

if TYPE_CHECKING:
    from idlepool.formats.submit.cluster import Cluster
    from idlepool.formats.submit.submit_file import SubmitFile, read_submit_file

__all__ = ["MAX_JOBS", "Cluster", "SubmitFile", "read_submit_file"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from idlepool.formats.submit import submit_file

    return getattr(submit_file, name)
