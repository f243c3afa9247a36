"""Routes for the Pool view. Of a machine's owner they tell only what `status` does: the present state, and why."""

import time
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from typing import NamedTuple, get_args

from idlepool.manager.api.releases import RELEASES
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.manager.batches import UNFINISHED
from idlepool.manager.collector import Machine
from idlepool.manager.trends.census import count_cores
from idlepool.manager.trends.monitor import MONITOR
from idlepool.protocol.api import Role
from idlepool.protocol.channel import NO_POLICY, NO_SENSOR, Advert
from idlepool.protocol.overview import MachineQuery, MachineRow, Machines, MachineState, Me, Trouble
from idlepool.protocol.resources import Resources

_LONGEST_TEXT = 1000
_ASK_THE_DOCTOR = "Run `idlepool doctor` there."
_TROUBLE_BEHIND = {
    NO_SENSOR: Trouble("sensor", f"It cannot tell whether its owner is there, so it runs nothing. {_ASK_THE_DOCTOR}"),
    NO_POLICY: Trouble(
        "policy", "Its policy file has a mistake, so it runs nothing. Run `idlepool policy check` there."
    ),
}
_UNWELL = "The manager cannot save, so it takes no jobs or results. Its disk may be full: see its log."


class _Seen(NamedTuple):
    name: str
    id: str
    state: MachineState
    advert: Advert
    troubles: list[Trouble]


@cache
def _version() -> str:
    return metadata.version("idlepool")


async def _me(call: Call) -> Me:
    pool, caller, notices = call.pool, call.caller, []
    if caller.role is Role.ADMIN:
        notices = [_UNWELL * (not call.request.app[MONITOR].health.is_good()), pool.site.problem]
    return Me(caller.name, caller.role, pool.addresses[0], _version(), time.time(), list(filter(None, notices)))


async def _machines(call: Call) -> Machines:
    query, core = await call.body(MachineQuery), call.pool.hub.core
    states: dict[MachineState, int] = dict.fromkeys(get_args(MachineState), 0)
    matching, troubled, text = [], 0, query.text.strip().casefold()
    for each in every_machine(call):
        states[each.state] += 1
        troubled += bool(each.troubles)
        if query.state in (None, each.state) and (each.troubles or not query.troubled) and text in each.name.casefold():
            matching.append(each)
    matching.sort(key=lambda each: (each.name.casefold(), each.id))
    rows = [_row(call, each) for each in matching[query.offset : query.offset + query.limit]]
    cores, jobs = count_cores(core), {state: core.batches.totals[state] for state in UNFINISHED}
    return Machines(states, troubled, sum(cores), cores.working, cores.free, jobs, len(matching), rows)


def every_machine(call: Call) -> Iterator[_Seen]:
    core, turned_away = call.pool.hub.core, call.request.app[RELEASES].turned_away()
    connected = core.collector.machines
    for machine in connected.values():
        yield _Seen(machine.name, machine.id, _state(call, machine), machine.advert, _troubles(call, machine))
    for machine_id in turned_away.keys() - connected.keys():
        ad = turned_away[machine_id]
        yield _Seen(ad["Name"], machine_id, "incompatible", Advert(ad, Resources()), [Trouble("release", ad["Reason"])])
    for machine_id in core.roster.entries.keys() - connected.keys() - turned_away.keys():
        entry = core.roster.entries[machine_id]
        yield _Seen(entry.name, machine_id, "offline", entry.advert, [])


def _state(call: Call, machine: Machine) -> MachineState:
    core = call.pool.hub.core
    if core.roster.drain_of(machine.id):
        return "drained"
    if core.bench_reason(machine.id):
        return "benched"
    if machine.id in core.ledger.usage.working_on:
        return "working"
    if machine.id in core.queue.placed:
        return "suspended"
    return "free" if machine.is_available else "owner"


def _troubles(call: Call, machine: Machine) -> list[Trouble]:
    found, ad = [], machine.advert.ad
    if benched := call.pool.hub.core.bench_reason(machine.id):
        found.append(Trouble("benched", f"It is {benched}."))
    if isinstance(reason := ad.get("Reason"), str) and reason in _TROUBLE_BEHIND:
        found.append(_TROUBLE_BEHIND[reason])
    if (level := ad.get("Sandbox")) in ("reduced", "none"):
        lack = "It has no sandbox" if level == "none" else "It has only the reduced sandbox"
        whose = "which its owner accepts" if ad.get("AcceptsOthersJobs") else "so it runs only its owner's jobs"
        advice = machine.advert.sandbox_advice[:_LONGEST_TEXT] if call.caller.role is Role.ADMIN else ""
        found.append(Trouble("sandbox", f"{lack}, {whose}. {advice or _ASK_THE_DOCTOR}"))
    if (connection := call.pool.connections.get(machine.id)) and connection.twin:
        fix = "Run `idlepool join` there with a new invite."
        found.append(Trouble("token", f"Its token is also in use at {connection.twin}. {fix}"))
    return found


def _row(call: Call, seen: _Seen) -> MachineRow:
    core, ad, total = call.pool.hub.core, seen.advert.ad, seen.advert.total
    machine, drain = core.collector.machines.get(seen.id), core.roster.drain_of(seen.id)
    if machine:
        reason = machine.ad.get("Reason", "")
    else:
        reason = f"offline{f', and {drain.reason}' if drain else ''}" if seen.state == "offline" else ad["Reason"]
    claimed = core.queue.claimed.get(seen.id, Resources()).cpus
    return MachineRow(
        name=seen.name,
        state=seen.state,
        reason=_text(reason),
        platform=" ".join(filter(None, (_text(ad.get("OpSys")), _text(ad.get("Arch"))))),
        sandbox=_text(ad.get("Sandbox")),
        cores=total.cpus,
        cores_working=core.ledger.usage.working_on.get(seen.id, 0),
        cores_free=max(total.cpus - machine.resting_cpus - claimed, 0) if machine and machine.is_available else 0,
        memory_mib=total.memory_mib,
        gpus=total.gpus,
        jobs=len(core.queue.placed.get(seen.id, ())),
        drained=drain is not None,
        troubles=seen.troubles,
    )


def _text(advertised: object) -> str:
    """A machine says what it likes."""
    return advertised[:_LONGEST_TEXT] if isinstance(advertised, str) else ""


ROUTES = (Route("/v1/overview/me", SUBMITTERS, _me), Route("/v1/overview/machines", SUBMITTERS, _machines))
