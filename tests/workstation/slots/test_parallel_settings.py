import pytest

from idlepool.errors import UserError
from idlepool.workstation.slots.policy_file import parse_policy


@pytest.mark.parametrize("text", ["31000-31099", "31000 - 31099", "31000:31099", '"31000 to 31099"'])
def test_the_ports_are_shared_out_between_meeting_and_mpi(text):
    ports = parse_policy(f"ParallelPorts = {text}").settings.parallel_ports
    assert (ports.for_meeting, ports.for_mpi) == (range(31000, 31025), range(31025, 31100))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ParallelPorts = 20000", "a range of ports"),
        ("ParallelPorts = 30000-20000", "lowest first"),
        ("ParallelPorts = 20000-20010", "at least 100"),
        ("ParallelPorts = 5000-7000", "between 6100 and 65535"),
        ("ParallelPorts = 60000-70000", "between 6100 and 65535"),
        ("ParallelAddress = eth0", "an IPv4 address"),
        ("ParallelAddress = 0.0.0.0", "an IPv4 address"),
    ],
)
def test_a_mistake_is_named(line, cause):
    with pytest.raises(UserError, match=f"{line.split()[0]} must .*{cause}"):
        parse_policy(line)
