import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlepool.classad import ClassAd
from idlepool.workstation.slots.policy_file import parse_policy

NOW = 1_700_000_000
VANILLA, PARALLEL = ClassAd({"JobUniverse": 5, "ImageSize": 10**6}), ClassAd({"JobUniverse": 11, "ImageSize": 10**6})


def machine(policy, idle=3600, load=0, busy_for=0, activity="Busy", since=0, locked=False):
    facts = {
        "KeyboardIdle": idle,
        "ScreenLocked": locked,
        "OwnerCpuPercent": load,
        "LoadAvg": load / 25,
        "CondorLoadAvg": 0,
        "CpuBusyTime": busy_for,
        "CpuIsBusy": busy_for > 0,
        "State": "Unclaimed" if activity == "Idle" else "Claimed",
        "Activity": activity,
        "EnteredCurrentActivity": NOW - since,
        "JobStart": NOW - 1000,
    }
    return ClassAd(facts, parent=policy.attributes)


def true_knobs(policy, job=VANILLA, **facts):
    knobs = ("START", "SUSPEND", "WANT_SUSPEND", "CONTINUE", "VACATE", "KILL", "IS_OWNER")
    return {knob for knob in knobs if policy.holds(knob, machine(policy, **facts), job, NOW)}


SUSPENDS = {"SUSPEND", "WANT_SUSPEND"}


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"idle": 0}, SUSPENDS),
        ({"idle": 119}, set()),
        ({"idle": 120}, {"CONTINUE"}),
        ({"idle": 899}, {"CONTINUE"}),
        ({"idle": 900, "load": 29}, {"START", "CONTINUE"}),
        ({"load": 100, "busy_for": 59}, set()),
        ({"load": 30, "busy_for": 60}, SUSPENDS),
        ({"idle": 0, "activity": "Suspended", "since": 299}, SUSPENDS),
        ({"idle": 0, "activity": "Suspended", "since": 300}, SUSPENDS | {"VACATE"}),
    ],
)
def test_the_desktop_policy(facts, expected):
    assert true_knobs(parse_policy(""), **facts) == expected


SECONDS = st.sampled_from([0, 0.5, 1, 2, 59, 60, 61, 120, 900])


@settings(deadline=None, max_examples=60)
@given(start=SECONDS, resume=SECONDS, load=st.sampled_from([0, 29, 30, 100]), busy_for=st.sampled_from([0, 600]))
def test_with_any_times_input_suspends_and_suspend_never_meets_start_or_continue(start, resume, load, busy_for):
    policy = parse_policy(f"StartIdleTime = {start}\nContinueIdleTime = {resume}")
    assert true_knobs(policy, idle=0, load=load, busy_for=busy_for) == SUSPENDS
    for idle in (1, 2, 3, 58, 59, 60, 61, 120, 900):
        knobs = true_knobs(policy, idle=idle, load=load, busy_for=busy_for)
        assert not ("SUSPEND" in knobs and knobs & {"START", "CONTINUE"})
        assert ("START" in knobs) == (idle >= start and load < 30)


@settings(deadline=None, max_examples=60)
@given(start=SECONDS, on_lock=SECONDS, resume=SECONDS)
def test_with_any_times_a_locked_screen_causes_no_flapping(start, on_lock, resume):
    policy = parse_policy(f"StartIdleTime = {start}\nLockedIdleTime = {on_lock}\nContinueIdleTime = {resume}")
    assert true_knobs(policy, idle=0, locked=True) == SUSPENDS
    for idle in (1, 2, 3, 58, 59, 60, 61, 120, 900):
        knobs = true_knobs(policy, idle=idle, locked=True)
        assert not ("SUSPEND" in knobs and knobs & {"START", "CONTINUE"})
        assert ("START" in knobs) == (idle >= min(start, on_lock))


def test_an_owner_who_wants_no_suspension_gets_the_machine_back_by_vacate():
    assert true_knobs(parse_policy("WANT_SUSPEND = False"), idle=0) == {"SUSPEND", "VACATE"}
    policy = parse_policy("WANT_SUSPEND_VANILLA = False")
    assert true_knobs(policy, VANILLA, idle=0) == {"SUSPEND", "VACATE"}
    assert true_knobs(policy, PARALLEL, idle=0) == SUSPENDS


def test_the_default_want_suspend_follows_a_vanilla_suspend():
    policy = parse_policy("SUSPEND_VANILLA = KeyboardIdle < 100")
    assert true_knobs(policy, VANILLA, idle=80) == SUSPENDS
    assert true_knobs(policy, PARALLEL, idle=80) == set()


def test_the_start_expression_folds_in_the_vanilla_variant():
    policy = parse_policy("START = False\nSTART_VANILLA = True")
    start = policy.start_expression()
    assert [start.evaluate(machine(policy), job) for job in (VANILLA, PARALLEL, None)] == [True, False, False]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("undefined", set()),
        ("1/0", {"SUSPEND", "WANT_SUSPEND", "VACATE", "KILL", "IS_OWNER"}),
        ("Activity", {"SUSPEND", "WANT_SUSPEND", "VACATE", "KILL", "IS_OWNER"}),
        ("0", set()),
    ],
)
def test_a_knob_that_is_not_true_or_false_favours_the_owner(value, expected):
    knobs = ("START", "SUSPEND", "WANT_SUSPEND", "CONTINUE", "VACATE", "KILL", "IS_OWNER")
    assert true_knobs(parse_policy("\n".join(f"{knob} = {value}" for knob in knobs))) == expected


def test_a_broken_want_suspend_does_not_hide_vacate():
    assert true_knobs(parse_policy("WANT_SUSPEND = 1/0\nVACATE = True"), idle=100) == {"VACATE"}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("2 * $(MINUTE)", 120), ("TARGET.JobUniverse * 2", 10), ("TARGET.Absent", 0), ("-TARGET.JobUniverse", 0)],
)
def test_seconds(text, seconds):
    policy = parse_policy(f"MachineMaxVacateTime = {text}")
    assert policy.seconds("MachineMaxVacateTime", machine(policy), VANILLA, NOW) == seconds


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"idle": 901, "activity": "Idle", "since": 11}, {"START", "CONTINUE"}),
        ({"idle": 300, "activity": "Suspended", "since": 600}, {"IS_OWNER"}),
        ({"idle": 59, "activity": "Suspended", "since": 601}, SUSPENDS | {"VACATE", "IS_OWNER"}),
        ({"load": 50, "busy_for": 121}, SUSPENDS | {"START"}),
        ({"idle": 0, "job": PARALLEL}, {"SUSPEND", "VACATE", "IS_OWNER"}),
    ],
)
def test_htcondors_desktop_template(facts, expected):
    assert true_knobs(parse_policy("use POLICY : Desktop"), **facts) == expected


def test_is_owner_never_sees_the_job():
    policy = parse_policy("use POLICY : Desktop\nSTART = TARGET.JobUniverse == 11")
    assert true_knobs(policy, VANILLA) == set()


@pytest.mark.parametrize(("busy", "since", "suspends"), [(1, 121, True), (1, 120, False), (0, 500, False)])
def test_the_desktop_template_reads_an_ad_taken_from_htcondor(busy, since, suspends):
    policy = parse_policy("use POLICY : Desktop")
    ad = ClassAd({"CpuBusyValue": busy, "CpuBusyTime": NOW - since}, machine(policy))
    assert policy.holds("SUSPEND", ad, VANILLA, NOW) is suspends


def test_htcondors_idle_template_vacates_instead_of_suspending():
    policy = parse_policy("use policy:desktop_idle")
    assert true_knobs(policy, idle=0) == {"CONTINUE", "VACATE", "IS_OWNER"}
    assert true_knobs(policy) == {"CONTINUE", "START"}
