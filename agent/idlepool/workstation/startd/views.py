"""The machine as others see it: a sparing advert for the pool, and the whole story for its owner."""

from collections.abc import Collection

from idlepool.classad import ClassAd, parse
from idlepool.classad.analysis import reachable_names
from idlepool.clock import Instant
from idlepool.protocol import channel
from idlepool.protocol.channel import Advert
from idlepool.text import count_of, printable
from idlepool.workstation.control.messages import GuestJob, MachineStatus, Mood, PolicyView, Problem
from idlepool.workstation.guest_book import Visit
from idlepool.workstation.slots.availability import Availability
from idlepool.workstation.slots.machine import Machine
from idlepool.workstation.slots.slot import Slot
from idlepool.workstation.slots.states import STATE_AND_ACTIVITY, Phase
from idlepool.workstation.startd.uplink import Uplink

_STEPS = {
    **dict.fromkeys(
        ("keyboardidle", "consoleidle", "cpubusytime", "enteredcurrentstate", "enteredcurrentactivity"), 300
    ),
    **dict.fromkeys(("loadavg", "totalloadavg", "condorloadavg", "totalcondorloadavg"), 0.5),
    "ownercpupercent": 10,
}
"""What tells of the owner's doings leaves the machine only in steps this coarse."""
_PHASES_IN_ORDER = list(STATE_AND_ACTIVITY)
_ACTIVITY_IN_WORDS = {
    Phase.STAGING: "fetching its files",
    Phase.INSTALLING: "installing its software",
    Phase.INSTALL_SUSPENDED: "frozen",
    Phase.STARTING: "starting",
    Phase.BUSY: "running",
    Phase.SUSPENDED: "frozen",
    Phase.VACATING: "leaving",
    Phase.KILLING: "leaving",
    Phase.SAVING: "leaving",
    Phase.COLLECTING: "sending its results",
}


def advert(machine: Machine, ad: ClassAd, availability: Availability, slots: Collection[Slot]) -> Advert:
    state, activity = state_and_activity(availability, slots)
    rank = machine.policy.expressions["RANK"] if machine.policy else parse("0")
    shown = ClassAd(
        {
            **{name: ad[name] for name in (machine.policy.advertised if machine.policy else ()) if name in ad},
            **{name: ad[name] for name in machine.total.attributes()},
            **{name: _blurred(ad, name) for name in ("KeyboardIdle", "ConsoleIdle")},
            "State": state,
            "Activity": activity,
            "Available": not availability.reason,
            "Reason": availability.reason,
            "Start": availability.start,
            "StartWhenOwnerAway": availability.start_when_away,
            "Rank": rank,
            "AcceptsOthersJobs": machine.accepts_others_jobs,
            "NumJobs": len(slots),
        },
        machine.fixed_ad,
    )
    if availability.groups_start is not None:
        shown["GroupStart"] = availability.groups_start
    if not availability.reason and machine.expected_free_seconds is not None:
        shown["ExpectedFreeSeconds"] = machine.expected_free_seconds
    # A START that weighs the machine's numbers against the job's cannot be tried without them.
    for name in reachable_names((availability.start, availability.start_when_away, rank), ad):
        if name in ad and name not in shown:
            shown[name] = _blurred(ad, name)
    total, settings = machine.total, machine.settings
    ports = settings.parallel_ports.for_meeting
    return Advert(
        ad=shown.to_json(),
        total=total,
        resting_cpus=total.cpus - machine.usable_cpus,
        wants_demand=settings.keep_awake,
        holds=machine.holds,
        address=settings.parallel_address or machine.address,
        ports=(ports[0], ports[-1]),
        sandbox_advice=machine.identity.sandbox_advice,
    )


def status(
    machine: Machine, availability: Availability, slots: Collection[Slot], uplink: Uplink, now: Instant
) -> MachineStatus:
    problems = _problems(machine, uplink, now)
    running = sum(slot.is_claimed and not slot.is_frozen for slot in slots)
    finished = sum(slot.phase is Phase.COLLECTING for slot in slots)
    if machine.pause:
        mood, reason = Mood.PAUSED, availability.for_owner
    elif running:
        mood, reason = Mood.WORKING, f"Running {count_of(running, 'job')} for the pool."
    elif slots and finished == len(slots):
        mood = Mood.OWNER_ACTIVE if availability.reason else Mood.WORKING
        reason = availability.for_owner if availability.reason else f"Sending back {count_of(finished, 'result')}."
    elif slots:
        verb = "Frozen" if any(slot.is_frozen for slot in slots) else "Sending away"
        why = next((f", because {slot.halt.for_owner}." for slot in slots if slot.halt), ". The machine is yours.")
        mood, reason = Mood.SUSPENDED, f"{verb}: {count_of(len(slots), 'job')}{why}"
    elif availability.reason:
        mood, reason = Mood.OWNER_ACTIVE, availability.for_owner
    else:
        mood, reason = Mood.AVAILABLE, availability.for_owner if uplink.connected else "Waiting for the manager."
    if mood is Mood.AVAILABLE or not uplink.joined:
        reason = uplink.problem or reason
    if not machine.pause and any(problem.code != "sandbox" for problem in problems):
        mood = Mood.NEEDS_ATTENTION
    state, activity = state_and_activity(availability, slots)
    return MachineStatus(
        name=machine.identity.name,
        mood=mood,
        state=state,
        activity=activity,
        reason=reason,
        paused=machine.pause is not None,
        paused_until=machine.pause.until if machine.pause else None,
        connected=uplink.connected,
        sandbox=str(machine.identity.sandbox),
        policy_file=machine.identity.policy_file,
        jobs=tuple(
            GuestJob(str(slot.attempt.job), printable(str(slot.job.get("Owner"))), _ACTIVITY_IN_WORDS[slot.phase])
            for slot in slots
        ),
        problems=problems,
        joined=uplink.joined,
        group=machine.group_view,
    )


def policy_views(machine: Machine, ad: ClassAd, slots: Collection[Slot], now: Instant) -> tuple[PolicyView, ...]:
    of_slots = (
        PolicyView(machine.ad(slot.standing, slot.claim, now, slot.started_at).to_json(), slot.job.to_json())
        for slot in slots
    )
    condition = machine.policy.group_condition if machine.policy else None
    return (PolicyView(ad.to_json(), group_condition="" if condition is None else str(condition)), *of_slots)


def visit(slot: Slot, outcome: channel.Outcome, now: Instant) -> Visit:
    ending = {channel.Finished: "finished", channel.Faulted: "failed"}.get(type(outcome), "sent away")
    user = printable(str(slot.job.get("Owner")))
    return Visit(str(slot.attempt.job), user, now.wall, slot.seconds_run, slot.claim.cpus, ending)


def _blurred(ad: ClassAd, name: str) -> object:
    step = _STEPS.get(name.lower())
    return ad[name] // step * step if step else ad[name]


def state_and_activity(availability: Availability, slots: Collection[Slot]) -> tuple[str, str]:
    if not slots:
        return "Owner" if availability.reason else "Unclaimed", "Idle"
    standing = min(slots, key=lambda slot: _PHASES_IN_ORDER.index(slot.phase)).standing
    return standing.state, standing.activity


def _problems(machine: Machine, uplink: Uplink, now: Instant) -> tuple[Problem, ...]:
    in_force = " The last good policy stays in force." if machine.policy else ""
    only_own = "" if machine.accepts_others_jobs else " Until then, only jobs that you submit yourself run here."
    advice = machine.identity.sandbox_advice
    candidates = (
        Problem("sensor", machine.sensor_fault(now), blocking=True),
        Problem("policy", machine.policy_problem and machine.policy_problem + in_force, blocking=not machine.policy),
        Problem("manager", uplink.problem, blocking=not uplink.connected),
        Problem("grants", machine.grants_problem, blocking=False),
        Problem("sandbox", advice and advice + only_own, blocking=False),
    )
    return tuple(problem for problem in candidates if problem.sentence)
