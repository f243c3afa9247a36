"""Whether a held job needs a person."""

import time

from idlepool.classad import ClassAd
from idlepool.protocol.channel import AdJson
from idlepool.protocol.ids import HoldCode, JobStatus

_YEAR_SECONDS = 365 * 86400


def needs_releasing(job: AdJson) -> bool:
    """It is held, and its `periodic_release` will not free it. Only the clock changes while it is held."""
    if job["JobStatus"] != JobStatus.HELD:
        return False
    if job.get("HoldReasonCode") in (HoldCode.USER_REQUEST, HoldCode.SUBMITTED_ON_HOLD):
        return True
    from idlepool.classad.analysis import is_true  # It loads every ClassAd function, which `q` has no use for.

    ad, now = ClassAd.from_json(job), time.time()
    return not any(is_true(ad.evaluate("PeriodicRelease", now=then)) for then in (now, now + _YEAR_SECONDS))
