"""The process that holds the HTCondor bindings, whose calls block and may crash. It runs one errand at a time.

Errands come as lines on its standard input, and it ends when that does. Its current folder is its own.
"""

import errno
import math
import os
import resource
import shutil
import signal
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

assert sys.platform == "linux"

from idlepool.classad.analysis import quote
from idlepool.manager.overflow import errands, parcels
from idlepool.manager.overflow.confinement import write_only_here
from idlepool.manager.overflow.errands import Answer, Errand, RemoteJob

_POOL_TAG, _ATTEMPT_TAG, _REQUIREMENTS = "IdlepoolPool", "IdlepoolAttempt", "IdlepoolRequirements"
_HERE = Path("/proc/self/cwd")
"""A schedd remembers the folder of a submit, and fetching writes there. This one is right for any later envoy too."""
_LONGEST_TEXT = 1000
_AMOUNTS = ("RemoteUserCpu", "RemoteSysCpu", "ResidentSetSize", "DiskUsage")
_READ = (
    *("ClusterId", _ATTEMPT_TAG, "JobStatus", "ServerTime", "JobCurrentStartDate", "CompletionDate", *_AMOUNTS),
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "ExitBySignal", "ExitCode", "ExitSignal"),
)


class Envoy:
    def __init__(self) -> None:
        self._is_confined = write_only_here()
        self._htcondor: Any = None
        self._located: tuple[tuple[str, str], Any] | None = None
        self._submitted: Any = None

    def run(self, errand: Errand) -> Answer:
        try:
            self._htcondor = import_module(errands.BINDINGS)
            return self._run(errand, self._schedd(errand))
        except parcels.DamagedInput as damage:
            return errands.Unfit(str(damage), errno.ENOENT)
        except Exception as failure:  # The bindings raise all kinds.
            self._located = None
            is_too_large = os.strerror(errno.EFBIG) in (reason := str(failure) or type(failure).__name__)
            return errands.Failed("the manager's disk has too little room for it" if is_too_large else _plain(reason))

    def _schedd(self, errand: Errand) -> Any:
        if self._located is None or self._located[0] != (errand.collector, errand.schedd):
            htcondor = self._htcondor
            try:
                ad = htcondor.Collector(errand.collector).locate(htcondor.DaemonType.Schedd, errand.schedd)
            except htcondor.HTCondorException as failure:
                cause = f"the collector {errand.collector} does not answer, or does not let this manager in"
                raise ConnectionError(f"{cause} ({failure})") from None
            if ad is None:
                raise LookupError(f"the collector {errand.collector} knows no schedd named {errand.schedd}")
            try:
                # Most pools let anyone list their jobs, which says nothing of submitting, fetching or removing.
                htcondor.ping(ad, "WRITE")
            except htcondor.HTCondorException as failure:
                cause = f"{errand.schedd} does not answer, or this manager has no token with which to submit there"
                raise ConnectionError(f"{cause} ({failure})") from None
            self._located = (errand.collector, errand.schedd), htcondor.Schedd(ad)
        return self._located[1]

    def _run(self, errand: Errand, schedd: Any) -> Answer:
        ours = f"{_POOL_TAG} =?= {quote(errand.pool_tag)}"
        match errand.task:
            case errands.List():
                _empty_folder()
                return errands.Listing(list(map(_described, schedd.query(ours, list(_READ)))), self._is_confined)
            case errands.Remove(clusters):
                these = f"{ours} && member(ClusterId, {{{', '.join(map(str, clusters))}}})"
                schedd.act(self._htcondor.JobAction.Remove, these, "idlepool has no more need of it")
            case errands.Submit(attempt, shipment, files):
                _empty_folder()
                parcels.pack(shipment, files, _HERE, time.time())
                description = self._htcondor.Submit(_description(errand.pool_tag, attempt, shipment))
                self._submitted = schedd.submit(description, spool=True)
                # As a value, and not in the description, where `$ENV()` and the like would be expanded.
                requirements = self._htcondor.classad.ExprTree(shipment.requirements)
                schedd.edit([f"{self._submitted.cluster()}.0"], _REQUIREMENTS, requirements)
                return errands.Submitted(self._submitted.cluster())
            case errands.Spool():
                schedd.spool(self._submitted)
            case errands.Fetch(cluster) as fetch:
                _empty_folder()
                schedd.retrieve(f"{ours} && ClusterId == {cluster}")
                if not (_HERE / parcels.OUTPUTS).exists():
                    raise FileNotFoundError("the schedd sent no outputs")
                return parcels.unpack(fetch, _HERE)
        return errands.Done()


def _description(pool_tag: str, attempt: str, shipment: errands.Shipment) -> dict[str, object]:
    """Nothing here is a user's but numbers."""
    cpus, memory_mib, disk_kib, gpus = shipment.claim
    return {
        "universe": "vanilla",
        "initialdir": _HERE,
        "executable": _HERE / parcels.START,
        "MY.PostCmd": quote("/bin/sh"),
        "MY.PostArguments": quote(parcels.PACK),
        "should_transfer_files": "YES",
        "when_to_transfer_output": "ON_EXIT",
        "transfer_input_files": f"{parcels.INPUTS}, {parcels.PACK}",
        "transfer_output_files": parcels.OUTPUTS,
        "request_cpus": cpus,
        "request_memory": memory_mib,
        "request_disk": 2 * max(disk_kib, 1024),  # Its files are there twice, packed and not.
        **({"request_gpus": gpus} if gpus else {}),
        # Naming Arch keeps submit from asking for the manager's own.
        "requirements": f'MY.{_REQUIREMENTS} && TARGET.OpSys == "LINUX" && TARGET.Arch =!= undefined',
        "batch_name": f"idlepool-{pool_tag}",
        f"MY.{_POOL_TAG}": quote(pool_tag),
        f"MY.{_ATTEMPT_TAG}": quote(attempt),
    }


def _described(ad: Any) -> RemoteJob:
    def whole(name: str) -> int | None:
        return value if type(value := ad.get(name)) is int else None

    def amount(value: object) -> float:
        return min(max(value, 0), 1e15) if isinstance(value, int | float) and math.isfinite(value) else 0

    def seconds_since(name: str) -> float:
        return amount((whole("ServerTime") or time.time()) - at) if (at := whole(name)) else 0

    by_signal = ad.get("ExitBySignal") is True
    return RemoteJob(
        whole("ClusterId") or 0,
        _plain(str(ad.get(_ATTEMPT_TAG))),
        whole("JobStatus") or 0,
        seconds_since("JobCurrentStartDate"),
        seconds_since("CompletionDate"),
        _plain(_hold_reason(ad)),
        whole("HoldReasonCode") or 0,
        whole("HoldReasonSubCode") or 0,
        None if by_signal else whole("ExitCode"),
        whole("ExitSignal") if by_signal else None,
        *(amount(ad.get(name)) for name in _AMOUNTS),
    )


def _hold_reason(ad: Any) -> str:
    try:
        return str(ad.get("HoldReason", ""))
    except UnicodeError:  # It may quote a file's name.
        return "its reason is not UTF-8 text"


def _plain(text: str) -> str:
    return " ".join(text[:_LONGEST_TEXT].encode(errors="replace").decode().split())


def _empty_folder() -> None:
    for path in _HERE.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The bindings print.
    envoy = Envoy()
    for line in sys.stdin.buffer:
        errand = msgspec.json.decode(line, type=Errand)
        # No handler, for a call that is stuck holds the interpreter's lock.
        signal.alarm(errand.seconds)
        most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        resource.setrlimit(resource.RLIMIT_FSIZE, (errand.room if most < 0 else min(errand.room, most), most))
        answer = envoy.run(errand)
        signal.alarm(0)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # If the manager is gone, there is nothing to say.
        answers.write(msgspec.json.encode(answer) + b"\n")
        answers.flush()
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)


if __name__ == "__main__":
    main()
