"""Kills and partitions at random. `CHAOS_SEED` picks another run, and `-s` shows the counts."""

import os

import pytest

from rigs import chaos

SMALL = chaos.Size(jobs=16, kills=3, partitions=1, workstations=2, lease_seconds=8)
FULL = chaos.Size(jobs=2000, kills=200, partitions=20, workstations=4, lease_seconds=12)


@pytest.mark.needs("networks")
@pytest.mark.parametrize(
    "size",
    [
        pytest.param(SMALL, id="small"),
        pytest.param(FULL, id="full", marks=pytest.mark.timeout(3600)),
    ],
)
@pytest.mark.slow
def test_every_output_arrives_once_and_intact(tmp_path, size):
    seed = int(os.environ.get("CHAOS_SEED", 1))
    print(f"\nCHAOS_SEED={seed}")
    counts = chaos.run(tmp_path, size, seed)
    print("\n".join(f"{count:>7,} {name}" for name, count in counts.items()))
    assert sum(count for name, count in counts.items() if name.startswith("kills")) == size.kills
