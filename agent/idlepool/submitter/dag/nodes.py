"""Preparing a node's jobs: in the folder and with the variables of `dag submit`, which are not the shadow's.

Resolving software reads the folder and variables of its process, as do the tools that it starts. So a node that asks
for software is prepared by a process of its own, which queues nothing and is therefore harmless as an orphan.
"""

import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from itertools import count
from pathlib import Path
from typing import NamedTuple

import msgspec

from idlepool.errors import UserError
from idlepool.formats.submit import Cluster
from idlepool.formats.submit.command_line import CommandLine
from idlepool.home import Home
from idlepool.protocol.https import Refused, Unreachable
from idlepool.protocol.pool_client import PoolClient
from idlepool.relaunch import module_command
from idlepool.submitter import inputs, submitting
from idlepool.submitter.parcels import Parcel

_GLANCE_SECONDS = 0.5


class Order(NamedTuple):
    key: str
    path: str
    folder: str
    first: list[tuple[str, str]]
    last: list[tuple[str, str]]
    content: bytes | None
    ties: dict[str, bool | int | str]
    """The attributes that make its jobs a node of the DAG."""


class _Answer(NamedTuple):
    parcel: Parcel | None
    warnings: list[str]
    trouble: str = ""
    may_pass: bool = False
    is_over_quota: bool = False


class CalledOff(Exception):
    pass


class OverQuota(UserError):
    pass


def prepare(
    home: Home, client: PoolClient, order: Order, environ: dict[str, str], called_off: threading.Event
) -> tuple[Parcel, list[str]]:
    """With the submit file's warnings."""

    def check(_: int) -> None:
        if called_off.is_set():
            raise CalledOff

    @contextmanager
    def bar(label: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        yield check

    try:
        return _prepare(home, client, order, environ, bar)
    except submitting.NeedsOwnProcess:
        return _prepare_apart(home, order, environ, called_off)


def _prepare(
    home: Home, client: PoolClient, order: Order, environ: dict[str, str] | None, bar: inputs.Progress
) -> tuple[Parcel, list[str]]:
    names = {name.lower() for name in order.ties} | {"dagisfinal"}

    def tie(clusters: list[Cluster]) -> None:
        for cluster in clusters:
            for attributes in (cluster.ad, *cluster.differences):
                for name in [name for name in attributes if name.lower() in names]:
                    del attributes[name]
            cluster.ad.update(order.ties)

    command_line = CommandLine(first=order.first, last=order.last)
    source = submitting.Source(Path(order.path), command_line, order.content, Path(order.folder), environ)
    keys = (f"{order.key}/{number}" for number in count())
    warnings: list[str] = []
    try:
        return submitting.prepare(home, source, client, warnings.append, bar=bar, keys=keys, on_expanded=tie), warnings
    except Refused as refusal:
        if refusal.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise OverQuota(refusal.cause, file=refusal.file, fix=refusal.fix) from None
        raise


def _prepare_apart(
    home: Home, order: Order, environ: dict[str, str], called_off: threading.Event
) -> tuple[Parcel, list[str]]:
    command, flags = module_command(__name__, home.state), getattr(subprocess, "CREATE_NO_WINDOW", 0)
    pipe, question, said = subprocess.PIPE, msgspec.json.encode(order), None
    with subprocess.Popen(
        command, cwd=order.folder, env=environ, stdin=pipe, stdout=pipe, creationflags=flags
    ) as child:
        with suppress(subprocess.TimeoutExpired):
            said = child.communicate(question, _GLANCE_SECONDS)[0]
        while said is None:
            if called_off.is_set():
                child.kill()
                raise CalledOff
            with suppress(subprocess.TimeoutExpired):
                said = child.communicate(timeout=_GLANCE_SECONDS)[0]
    if child.returncode:
        raise UserError("resolving its software was cut short", fix="shadow.log may say why.")
    answer = msgspec.json.decode(said, type=_Answer)
    if answer.parcel is None:
        raise (Unreachable if answer.may_pass else OverQuota if answer.is_over_quota else UserError)(answer.trouble)
    return answer.parcel, answer.warnings


def _answer(home: Home, order: Order) -> _Answer:
    try:
        with closing(PoolClient(home)) as client:
            return _Answer(*_prepare(home, client, order, None, inputs.unshown))
    except (UserError, OSError) as trouble:
        return _Answer(None, [], str(trouble), isinstance(trouble, Unreachable), isinstance(trouble, OverQuota))


if __name__ == "__main__":
    asked = msgspec.json.decode(sys.stdin.buffer.read(), type=Order)
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as stream:
        stream.write(msgspec.json.encode(_answer(Home.at(Path(sys.argv[1])), asked)))
