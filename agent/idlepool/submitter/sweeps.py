"""The destinations of all a cluster's jobs, made a field at a time: an ad for each job would take far longer."""

import os
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any

from idlepool.formats.submit import Cluster
from idlepool.formats.submit.file_lists import parse_remaps, split_file_list
from idlepool.protocol.ad_limits import is_expression
from idlepool.protocol.files import stream_path
from idlepool.submitter.destination import Destination

_STREAMS = {"Out": "stdout", "Err": "stderr", "UserLog": "log"}
_LISTS: dict[str, tuple[str, Callable[[str], object]]] = {
    "TransferOutput": ("wanted", split_file_list),
    "TransferOutputRemaps": ("remaps", parse_remaps),
}
_RARELY_VARIED = {"jobuniverse", "cmd", "preserverelativepaths", "in"}
"""With the above and `Iwd`, all that `Destination.of` reads, but for the inputs of a job that has a use for them."""


def destinations_of(cluster: Cluster, submit_file: str) -> list[Destination]:
    """As `Destination.of` gives for each job."""
    shared, varying = cluster.ad.to_json(), cluster.varying()
    first = Destination.of(next(cluster.jobs()), submit_file)
    if len(cluster.differences) == 1:
        return [first]
    columns: dict[str, list[Any]] = {
        name: [each.get(name, shared.get(name)) for each in cluster.differences]
        for name in varying & {"Iwd", *_STREAMS, *_LISTS}
    }
    reads_inputs = first.is_served or stream_path("", shared.get("In"))
    if (
        not _RARELY_VARIED.isdisjoint(map(str.lower, varying))
        or (reads_inputs and not varying.isdisjoint(("TransferInput", "Iwd")))
        or any(is_expression(shared.get(name)) for name in ("In", "Iwd", *_STREAMS))
        or not all(map(_are_texts, columns.values()))
    ):
        return [Destination.of(job, submit_file) for job in cluster.jobs()]

    count = len(cluster.differences)
    fields: dict[str, Iterable[Any]] = {name: repeat(getattr(first, name), count) for name in first.__struct_fields__}
    fields["folder"] = folders = columns.get("Iwd") or [first.folder] * count
    for name, field in _STREAMS.items():
        if name in columns or "Iwd" in columns:
            fields[field] = _stream_paths(folders, columns.get(name) or [shared.get(name, "")] * count)
    for name, (field, read) in _LISTS.items():
        if name in columns:
            fields[field] = map(read, columns[name])
    return list(map(Destination, *fields.values()))


def _are_texts(column: list[Any]) -> bool:
    return set(map(type, column)) == {str} and "/Expr(" not in "".join(column)


def _stream_paths(folders: list[str], names: list[str]) -> list[str | None]:
    together = "\n".join(names)
    are_bare = not any(mark in together for mark in "/\\:") and {"", ".", ".."}.isdisjoint(names)
    if not are_bare:
        return list(map(stream_path, folders, names))
    tops = {folder: os.path.join(os.path.normpath(folder), "") for folder in set(folders)}
    return [tops[folder] + name for folder, name in zip(folders, names, strict=True)]
