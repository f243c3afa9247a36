import pytest

from idlepool.workstation.disk_reserve import reserve_kib


@pytest.mark.parametrize(("disk_gib", "reserve_mib"), [(0, 0), (10, 512), (20, 1024), (4000, 1024)])
def test_the_owner_keeps_the_lesser_of_a_gibibyte_and_a_twentieth(disk_gib, reserve_mib):
    assert reserve_kib(disk_gib << 30) == reserve_mib << 10
