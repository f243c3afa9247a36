import time

import pytest

from idlepool.submitter.holds import needs_releasing


@pytest.mark.parametrize(
    ("release", "code", "needs"),
    [
        ("false", 34, True),
        ("true", 34, False),
        ("true", 1, True),
        ("true", 15, True),
        ("NumHolds < 3", 34, True),
        ("NoSuchAttribute > 1", 34, True),
        ("NumHolds < 4 && time() - EnteredCurrentStatus > 86400", 34, False),
    ],
)
def test_a_held_job_needs_a_person_unless_its_policy_will_release_it(release, code, needs):
    job = {"JobStatus": 5, "HoldReasonCode": code, "NumHolds": 3, "EnteredCurrentStatus": int(time.time())}
    assert needs_releasing(job | {"PeriodicRelease": f"/Expr({release})/"}) is needs
