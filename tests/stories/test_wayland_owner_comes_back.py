"""Input on a real Wayland compositor freezes a real job."""

import pytest

from rigs.pool import Marker, desk_policy
from rigs.waiting import wait_until
from rigs.wayland import MUTTER, SWAY


@pytest.mark.parametrize("kind", [MUTTER, SWAY])
@pytest.mark.slow
def test_input_freezes_a_job_and_quiet_lets_it_go_on(kind, pool, tmp_path):
    marker = Marker()
    with kind(tmp_path / "screen") as desktop:
        workstation = pool.workstation("desk", desk_policy(StartIdleTime=1), env=desktop.env)
        pool.researcher().submit_script(f"exec sh -c 'while :; do :; done' {marker}")
        wait_until(marker.processes, lambda: f"the job to start: {workstation.status()}")
        assert not marker.are_all_frozen()

        desktop.move_mouse()
        wait_until(marker.are_all_frozen, "the mouse to freeze the job")
        wait_until(lambda: marker.processes() and not marker.are_all_frozen(), "the job to go on")

        desktop.press_key()
        wait_until(marker.are_all_frozen, "a key to freeze the job")
        workstation.stop()
