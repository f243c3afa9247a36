"""What the startd asks of its shell."""

from dataclasses import dataclass

from idlepool.protocol.channel import FromAgent, Offer
from idlepool.protocol.grants import Grants
from idlepool.protocol.ids import AttemptId
from idlepool.workstation.guest_book import Visit
from idlepool.workstation.slots.parallel_settings import Ports
from idlepool.workstation.slots.states import Act


@dataclass(frozen=True, slots=True)
class Stage:
    offer: Offer
    grants: Grants
    max_processes: int
    may_move_urls: bool = False
    lent_memory_mib: int = 1 << 20
    """All that the owner lends. Installing the job's software may take more than the job itself."""
    mpi_ports: range = Ports().for_mpi


@dataclass(frozen=True, slots=True)
class Direct:
    attempt: AttemptId
    act: Act


@dataclass(frozen=True, slots=True)
class Wipe:
    """Stop any transfer and remove every trace. The job has no process left."""

    attempt: AttemptId


@dataclass(frozen=True, slots=True)
class Send:
    message: FromAgent


@dataclass(frozen=True, slots=True)
class Record:
    visit: Visit


Instruction = Stage | Direct | Wipe | Send | Record
