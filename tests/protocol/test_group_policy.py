"""What an administrator may write for a group."""

import pytest

from idlepool.errors import UserError
from idlepool.protocol.group_policy import parse_group_policy, read_setting


def test_a_file_as_people_save_it_gives_its_settings():
    saved = "\ufeff# Quiet\r\nmaxjobcpus=4\r\n\r\nMaxJobCpus\xa0= 2\r\nMaxJobDisk =\r\nRefusedUsers = a, \\\r\n b"
    assert parse_group_policy(saved) == {"MaxJobCpus": "2", "RefusedUsers": "a, b"}


@pytest.mark.parametrize("text", ["1800", "30 min", "30m", "30 * 60"])
def test_a_wait_is_seconds_or_a_time(text):
    assert read_setting("StartIdleTime", text) == 1800


@pytest.mark.parametrize(
    ("line", "word"),
    [
        *((f"{name} = True", "cannot set") for name in ("START", "SUSPEND", "IS_OWNER", "AllowNetwork", "KeepAwake")),
        *((f"{name} = /", "cannot set") for name in ("ReadableFolders", "WritableFolders", "OwnerPrograms")),
        *((f"{name} = False", "cannot set") for name in ("WatchTerminals", "UseInputTripwire")),
        *((f"{name} = 1", "cannot set") for name in ("MINUTE", "MaxJobRetirementTime", "STARTD_ATTRS")),
        ("START =", "cannot set"),
        ("use PRESET : dedicated", "not `Name = value`"),
        ("include : /etc/other.conf", "not `Name = value`"),
        ("if true", "not `Name = value`"),
        ("MaxJobCpus = $ENV(HOME)", "macro"),
        ("RunOnBattery = True", "only be false"),
        ("RunOnBattery = yes", "only be false"),
        ('AllowedUsers = ""', "lists nobody"),
        ("MinimumSandbox = none", "only be full or reduced"),
        ("MaxJobCpus = 0", "remove the line"),
        ("MaxTemperature = none", "remove the line"),
        ("StartIdleTime = KeyboardIdle", "not a duration"),
        ("StartIdleTime = -5", "from a second to a week"),
        ("StartIdelTime = 5", "Did you mean StartIdleTime?"),
        ("MaxJobCpus = 2 # cores", "a line of its own"),
        ("WorkingHours = 9-5", "two ways"),
        ('AllowedUsers = "a\\"}) || true"', "AllowedUsers"),
    ],
)
def test_anything_else_is_refused_with_its_line(line, word):
    with pytest.raises(UserError) as refusal:
        parse_group_policy(f"MaxJobDisk = 1GB\n{line}\n", "lab.conf")
    assert str(refusal.value).startswith("lab.conf:2: ") and word in str(refusal.value)


@pytest.mark.parametrize("word", ["False", "no", "OFF", "0"])
def test_the_battery_is_spared_in_any_of_an_owners_words(word):
    assert parse_group_policy(f"RunOnBattery = {word}") == {"RunOnBattery": word}


def test_a_huge_policy_is_refused():
    with pytest.raises(UserError, match="at most 20,000"):
        parse_group_policy("#" * 20_001)
