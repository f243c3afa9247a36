import os
import re
from pathlib import Path

import pytest

from idlepool.classad import ClassAd
from idlepool.errors import UserError
from idlepool.protocol.grants import Grants
from idlepool.workstation.slots.policy_file import parse_policy
from idlepool.workstation.slots.settings import Settings

MIB = 2**20
SUN, MON, TUE, WED, THU, FRI, SAT = range(7)
posix_paths = pytest.mark.skipif(os.name == "nt", reason="these are POSIX paths")


def test_the_shipped_settings_are_the_defaults():
    assert parse_policy("").settings == Settings()


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        *[(f"MaxJobMemory = {size}", "max_memory_mib", 4096) for size in ("4GB", "4 g", "4GiB", "4096", "4 * 1024")],
        *[(f"MaxJobMemory = {nothing}", "max_memory_mib", None) for nothing in ("", "unlimited")],
        ("MaxJobDisk = 1.5 GB", "max_disk_kib", 1536 * 1024),
        ("MemoryReserve = 512mb", "memory_reserve_mib", 512),
        ("MaxJobCpus = 2 cores", "max_cpus", 2),
        *[(f"MaxTransferRate = {rate}", "max_transfer_bytes_per_second", 5 * MIB) for rate in ("5MB", "5 MB/s", "5")],
        *[(f"MaxTransferRate = {rate}", "max_transfer_bytes_per_second", 5e6) for rate in ("40Mbit", "40 Mbps")],
        ("MaxJobProcesses = 50", "max_job_processes", 50),
        ("MaxTemperature = 70 \xb0C", "max_celsius", 70),
        ("NoHeatSensorCpuPercent = 50%", "cpu_percent_without_heat_sensor", 50),
        ("MinBatteryPercent = 0", "min_battery_percent", 0),
        ("RunOnBattery = yes", "run_on_battery", True),
        ("KeepAwake = on", "keep_awake", True),
        ('OwnerPrograms = zoom, Google Earth,"a, b",', "owner_programs", ("zoom", "Google Earth", "a, b")),
        ("NUM_CPUS = 3\nMaxJobCpus = 4", "max_cpus", 3),
        ("DETECTED_CPUS = 8\nNUM_CPUS = $(DETECTED_CPUS) - 1", "max_cpus", 7),
        ("MEMORY = 2048\nRESERVED_MEMORY = 48", "max_memory_mib", 2000),
        ("DETECTED_MEMORY = 8000\nRESERVED_MEMORY = 1000", "max_memory_mib", 7000),
    ],
)
def test_values_are_taken_as_people_type_them(text, field, value):
    policy = parse_policy(text)
    assert (getattr(policy.settings, field), policy.warnings) == (value, ())


@posix_paths
def test_folders_may_hold_spaces_and_start_from_home():
    policy = parse_policy("AllowNetwork = True\nReadableFolders = /opt/env/, ~/Lab data\nWritableFolders = /y=2020")
    assert policy.settings.grants == Grants(True, ("/opt/env", str(Path.home() / "Lab data")), ("/y=2020",))


@posix_paths
@pytest.mark.parametrize(
    ("text", "says"),
    [
        (r"ReadableFolders = C:\Lab data, \\server\share", "is not granted"),
        ("WritableFolders = ~", "all your own files"),
        ("MaxJobMemory = 4", "write 4GB"),
    ],
)
def test_a_likely_mistake_gets_a_warning(text, says):
    assert says in parse_policy(text).warnings[0]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        *[(f"MaxJobMemory = {bad}", "must be a size") for bad in ("lots", "-1", "1,5GB", "4 GX", "50%", "1KB")],
        *[(f"MaxJobCpus = {bad}", "must be a whole number") for bad in ("1.5", "True", "1e999")],
        ("MaxJobCpus = 2 # of 8", "A comment needs a line of its own"),
        ("MaxTransferRate = 5 Mb/s", "bits or bytes"),
        ("MaxTemperature = 185", "Celsius"),
        ("MinBatteryPercent = 101", "percentage"),
        ("RESERVED_MEMORY = 999TB", "leaves no memory"),
        ("ReadableFolders = data", "not a full path"),
        ("ReadableFolders = /a /b", "several folders"),
        ("ReadableFolders = /a/../etc", "without `..`"),
        ("ReadableFolders = D:\\data\\\nKeepAwake = True", "runs on into the next setting"),
        ('OwnerPrograms = "zoom', "cannot understand"),
        pytest.param("OwnerPrograms = a," + " " * 19_000 + '"', "cannot understand", id="spaces"),
        ("RefusedUsers = guest*", "cannot be a name"),
        *[(f"WorkingHours = {bad}", "two ways") for bad in ("9-5", "Mon 9:00-5:30", "1-5pm")],
        ("WorkingHours = Mon-Fry 8-17", "`fry` is not a day"),
        ("WorkingHours = 8:00-25:00", "not a time of day"),
        ("WorkingHours = Mon 8:00", "cannot understand"),
        ("WorkingHours = 13:00-13:00", "ends when it begins"),
    ],
)
def test_a_mistake_is_refused_at_its_line(text, says):
    with pytest.raises(UserError, match=re.escape(says)) as refusal:
        parse_policy(f"# mine\n{text}")
    assert (refusal.value.file, refusal.value.line) == ("policy", 2)


def hours(days, begin, end):
    return {(day, hour) for day in days for hour in range(begin, end)}


OFFICE = hours(range(MON, SAT), 8, 18)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", set()),
        ("Mon-Fri 08:00-18:00", OFFICE),
        ("Monday to Friday, 8am \u2013 6 p.m.", OFFICE),
        ("weekdays: 8-18", OFFICE),
        ("0800-1800 mon-fri", OFFICE),
        ("8.00-18.00", hours(range(7), 8, 18)),
        ("Mon-Fri 8-18; Sat 9am-noon", OFFICE | hours([SAT], 9, 12)),
        ("Tues, Thurs 8-12 and 13-17", hours([TUE, THU], 8, 12) | hours([TUE, THU], 13, 17)),
        ("Sat 22:00-06:00", hours([SAT], 22, 24) | hours([SUN], 0, 6)),
        ("Wed 6pm-midnight", hours([WED], 18, 24)),
        ("Fri-Mon", hours([FRI, SAT, SUN, MON], 0, 24)),
        ("Sun all day, Mon 12am-12pm", hours([SUN], 0, 24) | hours([MON], 0, 12)),
    ],
)
def test_working_hours(text, expected):
    attributes = parse_policy(f"WorkingHours = {text}").attributes
    for minute in (0, 59):
        ads = {
            at: ClassAd({"ClockDay": at[0], "ClockMin": at[1] * 60 + minute}, attributes)
            for at in hours(range(7), 0, 24)
        }
        assert {at for at, ad in ads.items() if ad.evaluate("InWorkingHours")} == expected


def test_an_old_files_helper_may_share_a_settings_name():
    policy = parse_policy(
        'WorkingHours = (ClockMin > 5)\nAllowedUsers = Owner == "x"\nSTART = $(WorkingHours) && $(AllowedUsers)'
    )
    assert str(policy.start_expression()) == '(ClockMin > 5) && Owner == "x"'


@pytest.mark.parametrize(("own", "ranks"), [("", [1, 0]), ("RANK = 5", [6, 5]), ("RANK = TARGET.Absent", [1, 0])])
def test_preferred_users_add_to_rank(own, ranks):
    attributes = parse_policy(f"PreferredUsers = ann, cy\n{own}").attributes
    assert [attributes.evaluate("RANK", ClassAd({"Owner": user})) for user in ("ann", "bo")] == ranks


@pytest.mark.parametrize(
    ("arguments", "day", "minute", "start", "vacate"),
    [
        ("", SUN, 449, True, False),
        ("", SUN, 450, False, False),
        ("", SUN, 471, False, True),
        ("", MON, 1020, False, False),
        ("", MON, 1021, True, False),
        ("(9, 12 + 6, 1)", FRI, 531, False, True),
        ("(9, 12 + 6, 1)", SAT, 531, True, False),
    ],
)
def test_htcondors_hours_template(arguments, day, minute, start, vacate):
    attributes = parse_policy(f"use POLICY : Desktop_Hours{arguments}").attributes
    ad = ClassAd({"ClockDay": day, "ClockMin": minute}, attributes)
    assert (ad.evaluate("START"), ad.evaluate("VACATE")) == (start, vacate)


def test_htcondors_uwcs_template_is_its_desktop_under_other_names():
    desktop = parse_policy("use POLICY : Desktop").expressions
    assert parse_policy("use POLICY : UWCS_Desktop").expressions == desktop
    assert (
        parse_policy("use FEATURE : UWCS_Desktop_Policy_Values\nSTART = $(UWCS_START)").expressions["START"]
        == desktop["START"]
    )


def test_a_list_of_users_still_holds_when_an_expression_uses_it():
    policy = parse_policy('RefusedUsers = bo\nSTART = True\nRANK = stringListSize("$(RefusedUsers)")')
    assert [policy.attributes.evaluate("START", ClassAd({"Owner": user})) for user in ("ann", "bo")] == [True, False]
