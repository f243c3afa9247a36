"""The plain settings of a policy that act beneath its expressions."""

from dataclasses import dataclass, field

from idlepool.protocol.grants import Grants
from idlepool.workstation.slots.parallel_settings import Ports


@dataclass(frozen=True)
class Settings:
    max_cpus: int | None = None
    """Like the three that follow: for all jobs together, and None for no cap."""
    max_memory_mib: int | None = None
    max_disk_kib: int | None = None
    max_transfer_bytes_per_second: float | None = None
    max_job_processes: int = 1000
    """Processes and threads, in each job."""
    memory_reserve_mib: int | None = None
    """Memory to keep available for the owner. None: a tenth of the machine's, and at least 512 MiB."""
    least_memory_reserve_mib: int = 0
    """A group's, which counts if it is more."""
    max_celsius: float = 85
    cpu_percent_without_heat_sensor: float = 75
    run_on_battery: bool = False
    min_battery_percent: float = 50
    keep_awake: bool = False
    owner_programs: tuple[str, ...] = ()
    grants: Grants = field(default_factory=Grants)
    parallel_ports: Ports = field(default_factory=Ports)
    parallel_address: str = ""
