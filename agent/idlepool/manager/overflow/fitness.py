"""Whether a job could run in an HTCondor pool, and what of it would go there."""

import re

from idlepool.classad import ClassAd, Expr, parse
from idlepool.classad.analysis import clauses, functions_called, is_true, references, settle
from idlepool.classad.limits import MAX_POLICY_STEPS
from idlepool.classad.metering import Meter
from idlepool.formats.arguments import split_arguments, split_environment
from idlepool.formats.systems import LINUX
from idlepool.manager.overflow.errands import Expected, Fetch, RemoteJob, Shipment
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.records import Job
from idlepool.protocol.files import stream_name
from idlepool.protocol.grants import Grants
from idlepool.protocol.ids import UNIVERSE_NAMES
from idlepool.protocol.output_routes import OutputRoutes
from idlepool.protocol.resources import REQUEST_NAMES, requested

_VANILLA = 5
_LONGEST_REQUIREMENTS = 2000
_ON_LINUX = ClassAd({"OpSys": LINUX})
_NEEDS_AN_INTERPRETER = re.compile(r'stringListMember\("\w+", ?TARGET\.Interpreters\)')
"""Submit adds this. No machine there says which it has, so the job looks when it arrives."""
_ONLY_ADVERTISED_HERE = {
    *("interpreters", "cpufeatures", "hasmpich", "hassoftware", "glibcversion", "expectedfreeseconds"),
    *("sandbox", "readablefolders", "writablefolders"),
}
_TRAVEL = frozenset(map(str.lower, REQUEST_NAMES))


class Stays(Exception):
    """Why."""


def shipment_of(cluster: Cluster, job: Job, meter: Meter) -> Shipment:
    """Raises Stays."""
    ad = meter.watching(cluster.ad_of(job))
    _check_kind(cluster, job, ad)
    if (claim := requested(ad, ClassAd(), meter.now)) is None:
        raise Stays("its request for cores, memory or disk depends on the machine")
    inputs = cluster.record.input_sets[job.input_set]
    try:
        shipment = Shipment(
            claim,
            _requirements(ad, meter),
            f"./{inputs.executable.name}" if inputs.executable else _text(ad, "Cmd"),
            split_arguments(_text(ad, "Arguments")),
            split_environment(_text(ad, "Environment")),
            inputs,
            _expected(ad),
        )
    except ValueError as fault:
        raise Stays(f"it cannot be read: {fault}") from None
    if meter.is_spent:
        raise Stays("its expressions take too long to evaluate")
    return shipment


def fetching(cluster: Cluster, job: Job, seen: RemoteJob, now: float) -> Fetch:
    """Raises ValueError for a job whose outputs have since been edited into nonsense."""
    ad = Meter(now, MAX_POLICY_STEPS).watching(cluster.ad_of(job))
    is_choosy = str(ad.get("WhenToTransferOutput")).upper() == "ON_SUCCESS"
    with_files = not is_choosy or seen.exit_code == ad.get("JobSuccessExitCode", 0)
    return Fetch(seen.cluster, _expected(ad), cluster.record.input_sets[job.input_set], with_files)


def _expected(ad: ClassAd) -> Expected:
    stdout, stderr, routes = stream_name(ad, "Out"), stream_name(ad, "Err"), OutputRoutes.of(ad)
    _check_text("the name of an output", "".join([*(routes.wanted or ()), *routes.remaps, *routes.remaps.values()]))
    return Expected(stdout is not None, "dropped" if not stderr else "merged" if stderr == stdout else "kept", routes)


def _check_kind(cluster: Cluster, job: Job, ad: ClassAd) -> None:
    if ad.evaluate("WantOverflow", now=0) is False:
        raise Stays("its WantOverflow is false")
    universe = ad.get("JobUniverse", _VANILLA)
    if universe != _VANILLA:
        name = UNIVERSE_NAMES.get(universe) if type(universe) is int else None
        raise Stays(f"only vanilla jobs run there, and this is {f'a {name} job' if name else 'not one'}")
    if (baggage := cluster.baggage_of(job)) and baggage.editions.each:
        raise Stays("it brings software or an image, which only this pool's workstations can install")
    grants = Grants.for_use_by(ad)
    if grants.readable or grants.writable or str(ad.get("ShouldTransferFiles")).upper() == "NO":
        raise Stays("it needs shared folders")
    if ad.evaluate("WantUrlTransfers", now=0) is True:
        raise Stays("it moves files by URL")
    if "SuccessCheckpointExitCode" in ad or str(ad.get("WhenToTransferOutput")).upper() == "ON_EXIT_OR_EVICT":
        raise Stays("it keeps checkpoints, which would not come back from there")
    if ad.get("ConcurrencyLimits"):
        raise Stays("it counts against this pool's concurrency limits")


def _text(ad: ClassAd, name: str) -> str:
    value = _check_text(name, ad.evaluate(name, now=0) if name in ad else "")
    if "$$(" in value:
        raise Stays(f"its {name} has a $$() that only this pool's machines fill in")
    return value


def _check_text(what: str, value: object) -> str:
    if not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value):
        raise ValueError(f"{what} is not a string of text")
    return value


def _requirements(ad: ClassAd, meter: Meter) -> str:
    own = ad.get("Requirements", True)
    if not isinstance(own, Expr):
        own = parse(str(is_true(own)).lower())
    meter.evaluate(own, ad, _ON_LINUX)
    if meter.is_spent or len(str(own)) > _LONGEST_REQUIREMENTS:
        raise Stays("its requirements are too long, or take too long to evaluate")
    kept = [each for each in clauses(settle(own, ad, now=meter.now)) if not _NEEDS_AN_INTERPRETER.fullmatch(str(each))]
    for clause in kept:
        _check_clause(clause, ad, meter)
    text = " && ".join(f"({clause})" for clause in kept) or "true"
    if len(text) > _LONGEST_REQUIREMENTS or "$$" in text or not text.isprintable():
        raise Stays("its requirements are too long, or hold $$ or a control character")
    return text


def _check_clause(clause: Expr, ad: ClassAd, meter: Meter) -> None:
    read = references(clause)
    if {name.lower() for _, name in read} <= {"opsys"} and not is_true(meter.evaluate(clause, ad, _ON_LINUX)):
        raise Stays("its requirements rule out Linux, and jobs run there only on Linux")
    if "eval" in map(str.lower, functions_called(clause)):
        raise Stays("its requirements use eval()")
    for side, name in sorted(read):
        if side != "target" and name in ad and name.lower() not in _TRAVEL:
            raise Stays(f"its requirements read its own {name}, which does not go with it")
        if name.lower() in _ONLY_ADVERTISED_HERE:
            raise Stays(f"its requirements read {name}, which only this pool's machines advertise")
