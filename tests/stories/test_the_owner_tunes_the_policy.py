"""`policy set` and `policy explain`, on a real agent."""

import pytest


@pytest.mark.slow
def test_a_setting_applies_at_once_and_explain_shows_why_no_job_starts(pool):
    desk = pool.workstation("desk")
    desk.wait_for(state="Unclaimed")
    desk.run("policy", "set", "WorkingHours", "Mon-Sun")
    desk.wait_for(state="Owner")
    assert "false  !InWorkingHours   [InWorkingHours = true]" in desk.run("policy", "explain")
    (view,) = desk.json("policy", "explain")["views"]
    assert (view["job"], view["knobs"]["START"]["value"], view["knobs"]["VACATE"]["value"]) == (None, False, True)
