"""Routes for the Pool view. Of a machine's owner they tell only what `status` does: the present state, and why."""

import time
from typing import get_args

from idlepool.manager.api.releases import RELEASES
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.manager.batches import UNFINISHED
from idlepool.manager.dashboard.standings import standings_of
from idlepool.manager.trends.monitor import MONITOR
from idlepool.protocol.api import Role
from idlepool.protocol.channel import Advert
from idlepool.protocol.overview import MachineQuery, MachineRow, Machines, MachineState, Me, Trouble, TroubleKind
from idlepool.protocol.resources import Resources
from idlepool.release import VERSION

_LONGEST_TEXT = 1000
_ASK_THE_DOCTOR = "Run `idlepool doctor` there."
_UNWELL = "The manager cannot save, so it takes no jobs or results. Its disk may be full: see its log."


class Roll:
    """The machines, by id, at one moment."""

    def __init__(self, call: Call) -> None:
        self._call, self._core = call, call.pool.hub.core
        self.standings, connected = standings_of(self._core), self._core.collector.machines
        turned_away = call.request.app[RELEASES].turned_away()
        self._turned_away = {machine: ad for machine, ad in turned_away.items() if machine not in connected}
        self.names = self.standings.names | {each: ad["Name"].casefold() for each, ad in self._turned_away.items()}
        self.by_state = self.standings.by_state(self._core)
        self.by_state["incompatible"] = set(self._turned_away)
        self.by_state["offline"] -= self.by_state["incompatible"]
        self.by_trouble: dict[TroubleKind, set[str]] = {
            **{kind: self.standings.troubled[kind] for kind in get_args(TroubleKind)},
            "token": {machine for machine, each in call.pool.connections.items() if each.twin and machine in connected},
            "release": self.by_state["incompatible"],
        }

    def row(self, machine_id: str) -> MachineRow:
        core, drain = self._core, self._core.roster.drain_of(machine_id)
        state: MachineState = next(state for state, machines in self.by_state.items() if machine_id in machines)
        if machine := core.collector.machines.get(machine_id):
            name, advert, reason = machine.name, machine.advert, machine.ad.get("Reason")
        elif ad := self._turned_away.get(machine_id):
            name, advert, reason = ad["Name"], Advert(ad, Resources()), ad["Reason"]
        else:
            entry = core.roster.entries[machine_id]
            name, advert, reason = entry.name, entry.advert, f"offline, and {drain.reason}" if drain else "offline"
        kinds = [kind for kind, machines in self.by_trouble.items() if machine_id in machines]
        return MachineRow(
            id=machine_id,
            name=name,
            state=state,
            reason=_text(reason),
            platform=" ".join(filter(None, (_text(advert.ad.get("OpSys")), _text(advert.ad.get("Arch"))))),
            sandbox=_text(advert.ad.get("Sandbox")),
            cores=advert.total.cpus,
            cores_working=core.ledger.usage.working_on.get(machine_id, 0),
            cores_free=self.standings.free_on(core, machine_id),
            memory_mib=advert.total.memory_mib,
            gpus=advert.total.gpus,
            jobs=len(core.queue.placed.get(machine_id, ())),
            drained=drain is not None,
            troubles=[Trouble(kind, self._in_words(kind, machine_id, advert)) for kind in kinds],
        )

    def _in_words(self, kind: TroubleKind, machine_id: str, advert: Advert) -> str:
        match kind:
            case "benched":
                return f"It is {self._core.bench_reason(machine_id)}."
            case "sensor":
                return f"It cannot tell whether its owner is there, so it runs nothing. {_ASK_THE_DOCTOR}"
            case "policy":
                return "Its policy file has a mistake, so it runs nothing. Run `idlepool policy check` there."
            case "token":
                twin = self._call.pool.connections[machine_id].twin
                return f"Its token is also in use at {twin}. Run `idlepool join` there with a new invite."
            case "release":
                return _text(advert.ad["Reason"])
        lack = "It has no sandbox" if advert.ad["Sandbox"] == "none" else "It has only the reduced sandbox"
        whose = "which its owner accepts" if advert.ad.get("AcceptsOthersJobs") else "so it runs only its owner's jobs"
        advice = _text(advert.sandbox_advice) if self._call.caller.role is Role.ADMIN else ""
        return f"{lack}, {whose}. {advice or _ASK_THE_DOCTOR}"


async def _me(call: Call) -> Me:
    pool, caller, notices = call.pool, call.caller, []
    if caller.role is Role.ADMIN:
        notices = [_UNWELL * (not call.request.app[MONITOR].health.is_good()), pool.site.problem]
    return Me(caller.name, caller.role, pool.addresses[0], VERSION, time.time(), list(filter(None, notices)))


async def _machines(call: Call) -> Machines:
    query, core, roll = await call.body(MachineQuery), call.pool.hub.core, Roll(call)
    names, troubled, text = roll.names, set[str]().union(*roll.by_trouble.values()), query.text.strip().casefold()
    chosen = roll.by_state[query.state] if query.state else names.keys()
    matching = [each for each in (troubled.intersection(chosen) if query.troubled else chosen) if text in names[each]]
    matching.sort()  # So that namesakes keep their places.
    matching.sort(key=names.__getitem__)
    return Machines(
        states={state: len(roll.by_state[state]) for state in get_args(MachineState)},
        troubled=len(troubled),
        cores=roll.standings.cores(core),
        cores_working=core.ledger.usage.working_on.total(),
        cores_free=roll.standings.cores_free(core),
        jobs={state: core.batches.totals[state] for state in UNFINISHED},
        matching=len(matching),
        rows=[roll.row(each) for each in matching[query.offset : query.offset + query.limit]],
    )


def _text(advertised: object) -> str:
    """A machine says what it likes."""
    return advertised[:_LONGEST_TEXT] if isinstance(advertised, str) else ""


ROUTES = (Route("/v1/overview/me", SUBMITTERS, _me), Route("/v1/overview/machines", SUBMITTERS, _machines))
