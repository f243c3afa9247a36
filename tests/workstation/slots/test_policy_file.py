import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from idlepool import shipped
from idlepool.errors import UserError
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots.policy_file import load_policy, parse_policy
from idlepool.workstation.slots.policy_report import settings

NEVER_STOPS = "SUSPEND = False\nVACATE = False\n"


@pytest.mark.parametrize("path", sorted(shipped.policy_folder().glob("*.conf")), ids=lambda path: path.stem)
def test_presets_load_without_warnings(path):
    policy = load_policy(path)
    assert (policy.warnings, policy.sources, policy.dedicated) == ((), (path,), path.stem == "dedicated")


def test_the_manuals_examples_load_without_warnings():
    manual = (Path(__file__).parents[3] / "docs/policy.md").read_text(encoding="utf-8")
    examples = [block for block in manual.split("```\n")[1::2] if not block.startswith("$")]
    assert [parse_policy(example).warnings for example in examples] == [()] * 5


def test_what_a_file_leaves_out_keeps_its_default():
    default = load_policy(None)
    assert (default.minimum_sandbox, default.tripwire, default.watch_terminals) == (Level.FULL, True, True)
    assert [settings(default)[name] for name in ("MachineMaxVacateTime", "RANK", "KILL")] == ["30", "0", "false"]
    changed = {"MinimumSandbox": "reduced", "UseInputTripwire": False, "WatchTerminals": False}
    policy = parse_policy("minimumsandbox = Reduced\nUseInputTripwire : no\nWatchTerminals = FALSE\nRANK =")
    assert settings(policy) == settings(default) | changed


def test_redefining_htcondors_helpers_leaves_the_defaults_alone():
    helpers = ("MINUTE", "HOUR", "KeyboardBusy", "CPUIdle", "ActivityTimer", "BackgroundLoad", "MaxVacateTime")
    assert settings(parse_policy("".join(f"{name} = 1\n" for name in helpers))) == settings(load_policy(None))


@pytest.mark.parametrize("first", ["VACATE", "PREEMPT"])
@pytest.mark.parametrize("second", ["VACATE", "PREEMPT"])
def test_preempt_and_vacate_are_one_knob(first, second):
    policy = parse_policy(f"{first} = 1\n{second} = $({first}) + 1")
    assert (*map(policy.attributes.evaluate, ("VACATE", "PREEMPT")), policy.warnings) == (2, 2, ())


def test_a_template_brings_its_times_only_where_the_file_has_none():
    numbers = parse_policy("MaxSuspendTime = 7\nuse POLICY : Desktop\nStartIdleTime = 8").numbers
    assert numbers == {"StartIdleTime": 8, "ContinueIdleTime": 300, "MaxSuspendTime": 7}


def test_attributes_are_advertised_from_includes_which_are_sources(tmp_path):
    main, site = tmp_path / "policy.conf", tmp_path / "site.conf"
    main.write_bytes(b"\xef\xbb\xbfinclude : site.conf\r\nFloor\xc2\xa0= 2\r\nSTARTD_EXPRS = Floor, lab\r\n")
    site.write_text('Lab = "physics"\nSTARTD_ATTRS = $(STARTD_ATTRS) Lab')
    policy = load_policy(main)
    assert (policy.advertised, policy.sources, policy.warnings) == (("Lab", "Floor"), (main, site), ())
    assert (policy.attributes["Lab"], policy.attributes["Floor"]) == ("physics", 2)


@pytest.mark.parametrize(
    ("text", "dedicated"),
    [
        ("START = True", False),
        ("START = True\nSUSPEND = False", True),
        ("use POLICY : Always_Run_Jobs", True),
        (NEVER_STOPS + "START = ClockDay == 0", True),
        (NEVER_STOPS + "START = CONTINUE", False),
        (NEVER_STOPS + "START = Away\nAway = MY.ConsoleIdle > 5\nSTARTD_ATTRS = Away", False),
        (NEVER_STOPS + "START = True\nPREEMPT_VANILLA = LoadAvg > 1", False),
        (NEVER_STOPS + 'START = eval("KeyboardIdle > 5")', False),
    ],
)
def test_dedicated(text, dedicated):
    assert parse_policy(text).dedicated is dedicated


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("StartIdleTime = 15 minutes", "Write `StartIdleTime = 900`"),
        ("StartIdleTime = 15M", "Write `StartIdleTime = 900`"),
        ("MachineMaxVacateTime = 1h", "Write `MachineMaxVacateTime = 3600`"),
        ("MaxOwnerCpuPercent = 30%", "Write `MaxOwnerCpuPercent = 30`"),
        *[(f"MaxSuspendTime = {bad}", "must be a number") for bad in ("-1", "", "1,800", "True", '"5"', "060", "ten")],
        *[(f"MachineMaxVacateTime = {bad}", "must be a number") for bad in ("-1", "(-1)", "ten", "30 (seconds)")],
        ("ContinueIdleTime = 60 # a minute", "A comment needs a line of its own"),
        ("ContinueIdleTime = 60 // a minute", "A comment needs a line of its own"),
        ("START = True # always", "A comment needs a line of its own"),
        ("START = (KeyboardIdle > 5", "brackets do not pair up"),
        ('START = Owner = "ann"', "does not compare; write `==`"),
        ("START = KeyboardIdle > 5 and LoadAvg < 1", "Write && for and"),
        ("START = Owner == \u201cann\u201d", "plain quotation marks"),
        ("Away = KeyboardIdle >\nSTART = $(Away) && True", "Away is not a valid expression"),
        ("PREEMPT = 1 +", "PREEMPT is not a valid expression"),
        ("MINUTE = $(SUSPEND)\nuse POLICY : Desktop", "in a circle"),
        pytest.param("START_VANILLA = " + "(" * 127 + "1" + ")" * 127, "levels deep", id="deep"),
        ("START =", "START has no value"),
        ("START = START && True", "write $(START)"),
        ("START = KeyboardIdle > $(StartIdelTime)", "Did you mean $(StartIdleTime)?"),
        ("START = KeyboardIdle > StartIdleTime", "Write $(StartIdleTime)"),
        ("Away = KeybordIdle > 5\nSTART = $(Away)", "KeybordIdle. Did you mean KeyboardIdle?"),
        ("START = ifThenEls(True, True, False)", "no function named ifThenEls()"),
        ("SUSPEND = no", "Write False"),
        ("SUSPEND = CpuBusyValue == 1", "CpuBusyTime is already"),
        ("StartIdelTime = 5", "Did you mean StartIdleTime?"),
        ("START_IDLE_TIME = 5", "Did you mean StartIdleTime?"),
        ("SUSPND = True", "Did you mean SUSPEND?"),
        ("MinimumSandbox = some", "full, reduced or none"),
        ("MaxJobCpus = 0", "nothing at all, or no cap"),
        ("MaxJobMemory = None", "nothing at all, or no cap"),
        ("WatchTerminals = maybe", "True or False"),
        ("STARTD_ATTRS = Sandbox", "set by idlepool itself"),
        ("STARTD_ATTRS = A # and B", "cannot be an attribute's name"),
        ("use POLICY : Limit_Job_Runtimes", "`use POLICY : Limit_Job_Runtimes` is not supported"),
        ("use POLICY : Desktop(1)", "too many arguments"),
        ("use POLICY : Desktop_Hours(nine, 17)", "WorkdayBeginHour"),
        ("use POLICY : Desktop_Hours(9, 17", "not supported"),
        ("use PRESET : labtop", "`PRESET : laptop`"),
        ("START = ScreenLoked", "Did you mean ScreenLocked?"),
        ("MaxJobMemroy = 4GB", "Did you mean MaxJobMemory?"),
        ("WorkHours = Mon-Fri 8-17", "Did you mean WorkingHours?"),
        ("StartIdleTime 5", "cannot understand"),
    ],
)
def test_a_mistake_is_refused_at_its_line(text, says):
    with pytest.raises(UserError, match=re.escape(says)) as refusal:
        parse_policy(f"# mine\n{text}")
    assert (refusal.value.file, refusal.value.line) == ("policy", 2)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('START = Project == "x"', "write TARGET.Project"),
        ("START = Memroy > 5", "Did you mean Memory?"),
        ("DAEMON_LIST = MASTER", "DAEMON_LIST has no effect"),
        ("STARTER = /usr/sbin/condor_starter", "STARTER has no effect"),
        ("MaxSuspendTime = 5\nVACATE = False", "MaxSuspendTime has no effect"),
        ("StartIdleTime = 5\nStartIdleTime = 900", "gives way to the StartIdleTime on line 2"),
        ("PREEMPT = True\nVACATE = False", "gives way to the VACATE on line 2"),
        ("START = False\nuse POLICY : Desktop", "gives way to a `use` line"),
        ("PREEMPT = False\nuse POLICY : Desktop", "gives way to a `use` line"),
        ("CPUBusy = LoadAvg - CondorLoadAvg >= 0.5", "when load suspends a job"),
        ("MaxOwnerCpuPercent = 0.3", "For 30%, write 30"),
        ('START = "True"', "Remove the quotation marks"),
        ("STARTD_ATTRS = IsDesktop", "not advertised"),
    ],
)
def test_a_likely_mistake_gets_one_warning(text, says):
    (warning,) = parse_policy(text).warnings
    assert warning.startswith("policy:1: ") and says in warning


WORDS = ["START", "PREEMPT", "SUSPEND_VANILLA", "StartIdleTime", "MachineMaxVacateTime", "STARTD_ATTRS", "X", "true"]
PIECES = [*WORDS, *(f"$({word})" for word in WORDS), *'()[]{}"#,+-.= ', "1", "1e999", "&&", "MY.", "f(", "\\"]
LINES = st.builds("{} = {}".format, st.sampled_from(WORDS), st.lists(st.sampled_from(PIECES), max_size=4).map("".join))


@given(st.lists(LINES, max_size=3).map("\n".join))
@hypothesis_settings(deadline=None)
def test_any_file_loads_or_is_refused_at_one_of_its_own_lines(text):
    try:
        policy = parse_policy(text)
    except UserError as refusal:
        assert (refusal.file, refusal.line in (1, 2, 3)) == ("policy", True)
    else:
        assert policy.start_expression() and settings(policy)["MinimumSandbox"] == "full"


def test_a_name_marked_as_the_jobs_is_not_questioned():
    assert parse_policy("START = TARGET.KeybordIdle > 5 && TARGET.Start").warnings == ()
