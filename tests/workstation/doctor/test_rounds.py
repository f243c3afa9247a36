import os
import signal
import threading

import psutil

from idlepool.errors import UserError
from idlepool.workstation.doctor.rounds import carry_out
from idlepool.workstation.findings import Finding, Verdict

WELL = Finding("well", Verdict.HOLDS, "It works.")


def hang():
    threading.Event().wait()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def slip():
    raise KeyError("oops")


def object_to_it():
    raise UserError("no such thing", fix="Get one.")


def succeed():
    return [WELL]


def test_a_part_that_hangs_or_crashes_is_a_finding_and_the_rest_go_on():
    before = set(psutil.Process().children())
    findings = list(carry_out({each.__name__: each for each in (hang, die, slip, object_to_it, succeed)}, 2))
    assert [(finding.topic, finding.sentence) for finding in findings[:4]] == [
        ("hang", "The check did not finish in 2 s."),
        ("die", "The check crashed."),
        ("slip", "The check crashed: KeyError('oops')."),
        ("object_to_it", "No such thing."),
    ]
    assert all(finding.verdict is Verdict.FAILS and finding.fix for finding in findings[:4])
    assert findings[4:] == [WELL]
    assert set(psutil.Process().children()) <= before
