import pytest

from idlepool.workstation.software.variables import UNLIKELY_CPUS, activated, beneath


@pytest.mark.parametrize("end", ["\0", "\n", "\r\n"])
def test_only_what_the_activation_did_for_good_is_kept(end):
    lines = ("PATH=/software/bin:/scratch/m:/usr/bin", "HOME=/scratch", "ROOT=/scratch/m", "GIVEN=1", "CHANGED=a=b")
    threads = (f"MKL_NUM_THREADS={UNLIKELY_CPUS}", "OMP_NUM_THREADS=1", "=C:=odd", "a stray line", "")
    kept = activated(end.join((*lines, *threads)), {"GIVEN": "1", "CHANGED": "1"}, "/scratch")
    assert kept == {"PATH": "/software/bin:/usr/bin", "CHANGED": "a=b", "OMP_NUM_THREADS": "1"}


def test_the_submitters_own_environment_hides_nothing():
    kept = {"PATH": "/software/bin:/usr/bin", "CONDA_PREFIX": "/software", "PROJ_DATA": "/software/proj", "MODE": "a"}
    copied = {"CONDA_PREFIX": "/home/a/conda", "PROJ_DATA": "/home/a/conda/proj", "PYTHONHOME": "/home/a/conda"}
    merged = beneath(copied | {"PATH": "/opt/bin:/usr/bin", "MODE": "b", "PYTHONPATH": "lib"}, kept, "/software")
    assert merged == kept | {"PATH": "/software/bin:/opt/bin:/usr/bin", "MODE": "b", "PYTHONPATH": "lib"}
