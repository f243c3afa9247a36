"""The life of a slot, as data.

A machine is one partitionable slot; each job that it accepts carves out a slot that passes through these phases.
Inputs are fetched (STAGING), the sandbox is set up (STARTING), and the job runs (BUSY), frozen whenever the policy
says so (SUSPENDED). Software that is not ready is built as a part of staging (INSTALLING), and is frozen just as a
job would be (INSTALL_SUSPENDED); but it has nothing to save, so it goes at once.
A job that must leave is asked (VACATING), then made to (KILLING); once it has gone, its last checkpoint
is sent (SAVING). One that ends by itself has its outputs sent (COLLECTING).
Each phase is shown as one of HTCondor's states and activities.
"""

from enum import Enum, auto


class Phase(Enum):
    STAGING = auto()
    INSTALLING = auto()
    INSTALL_SUSPENDED = auto()
    STARTING = auto()
    BUSY = auto()
    SUSPENDED = auto()
    VACATING = auto()
    KILLING = auto()
    SAVING = auto()
    COLLECTING = auto()
    DONE = auto()


class Act(Enum):
    """What the starter does to bring a change of phase about."""

    LAUNCH = auto()
    FREEZE = auto()
    THAW = auto()
    SOFT_KILL = auto()
    KILL = auto()
    COLLECT = auto()


TRANSITIONS: dict[Phase, dict[Phase, Act | None]] = {
    Phase.STAGING: {Phase.STARTING: Act.LAUNCH, Phase.INSTALLING: None, Phase.DONE: None},
    Phase.INSTALLING: {Phase.INSTALL_SUSPENDED: Act.FREEZE, Phase.STAGING: None, Phase.DONE: None},
    Phase.INSTALL_SUSPENDED: {Phase.INSTALLING: Act.THAW, Phase.DONE: None},
    Phase.STARTING: {Phase.BUSY: None, Phase.KILLING: Act.KILL, Phase.DONE: None},
    Phase.BUSY: {
        Phase.SUSPENDED: Act.FREEZE,
        Phase.VACATING: Act.SOFT_KILL,
        Phase.KILLING: Act.KILL,
        Phase.COLLECTING: Act.COLLECT,
        Phase.DONE: None,
    },
    Phase.SUSPENDED: {
        Phase.BUSY: Act.THAW,
        Phase.VACATING: Act.SOFT_KILL,
        Phase.KILLING: Act.KILL,
        Phase.COLLECTING: Act.COLLECT,
        Phase.DONE: None,
    },
    Phase.VACATING: {Phase.KILLING: Act.KILL, Phase.SAVING: None, Phase.DONE: None},
    Phase.KILLING: {Phase.SAVING: None, Phase.DONE: None},
    Phase.SAVING: {Phase.DONE: None},
    Phase.COLLECTING: {Phase.DONE: None},
}

STATE_AND_ACTIVITY = {
    Phase.BUSY: ("Claimed", "Busy"),
    Phase.INSTALLING: ("Claimed", "Busy"),
    Phase.SUSPENDED: ("Claimed", "Suspended"),
    Phase.INSTALL_SUSPENDED: ("Claimed", "Suspended"),
    Phase.VACATING: ("Preempting", "Vacating"),
    Phase.KILLING: ("Preempting", "Killing"),
    Phase.SAVING: ("Preempting", "Vacating"),
    Phase.STARTING: ("Claimed", "Idle"),
    Phase.STAGING: ("Claimed", "Idle"),
    Phase.COLLECTING: ("Claimed", "Idle"),
}
"""In the order in which they stand for a machine whose slots differ."""
