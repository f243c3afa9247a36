import msgspec

from idlepool.protocol.api import ClusterSubmission, ProcSubmission
from idlepool.protocol.inputs import Inputs
from rigs.api_callers import entry_for
from rigs.described_software import FOR_LINUX, FOR_WINDOWS


def test_a_sweep_sends_each_set_of_software_once():
    brought = [(FOR_LINUX,), (), (FOR_WINDOWS,)] * 50
    sets = [Inputs(files=(entry_for(f"in.{at}", b""),), software=each) for at, each in enumerate(brought)]
    body = msgspec.json.encode(ClusterSubmission.of(1, {}, sets, [ProcSubmission({}, at) for at in range(len(sets))]))
    assert body.count(FOR_LINUX.parts[0].sha256.encode()) == 1
    arrived = msgspec.json.decode(body, type=ClusterSubmission)
    assert [arrived.software_sets[number] for number in arrived.software_set_of] == brought
    assert [each.files for each in arrived.input_sets] == [each.files for each in sets]
