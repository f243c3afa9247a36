import pytest

from idlepool.errors import UserError
from idlepool.workstation.slots.policy_editing import change_settings, plain_settings
from idlepool.workstation.slots.policy_file import load_policy
from idlepool.workstation.slots.policy_presets import preset_in_use, preset_names, use_preset
from idlepool.workstation.slots.policy_shipped import preset_text


@pytest.fixture
def file(tmp_path):
    return tmp_path / "policy.conf"


def test_the_first_change_starts_from_the_desktop_policy(file):
    assert (plain_settings(file)["StartIdleTime"], preset_in_use(file)) == ("900", "desktop")
    assert change_settings(file, {"StartIdleTime": "5 min", "maxjobmemory": "4GB", "MaxOwnerCpuPercent": "20%"}) == ()
    policy = load_policy(file)
    assert (policy.numbers["StartIdleTime"], policy.settings.max_memory_mib, policy.warnings) == (300, 4096, ())
    assert list(file.parent.iterdir()) == [file]


def test_only_the_settings_own_lines_change(file, tmp_path):
    target = tmp_path / "dotfiles.conf"
    target.write_bytes(
        b"\xef\xbb\xbf# mine\r\n startidletime : 5 * \\\r\n# why\r\n 60\r\nMaxJobCpus @=x\r\n2\r\n@x\r\nRANK = 1 \\"
    )
    target.chmod(0o664)
    file.symlink_to(target)
    change_settings(file, {"StartIdleTime": "60", "MaxJobCpus": "", "KeepAwake": "True"})
    assert target.read_bytes() == (
        b"\xef\xbb\xbf# mine\r\n startidletime = 60\r\n# why\r\nMaxJobCpus =\r\nRANK = 1 \\\r\n\r\nKeepAwake = True\r\n"
    )
    assert (file.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o664)


def test_a_change_wins_over_an_include_and_leaves_it_alone(file, tmp_path):
    (tmp_path / "site.conf").write_text("MaxJobCpus = 8")
    file.write_text("MaxJobCpus = 1\ninclude : site.conf\n")
    change_settings(file, {"MaxJobCpus": "2"})
    assert (load_policy(file).settings.max_cpus, (tmp_path / "site.conf").read_text()) == (2, "MaxJobCpus = 8")


@pytest.mark.parametrize("text", ["$(START)", "$ENV(HOME)", "$(DOLLAR)(MINUTE)", "a$$b"])
def test_text_stays_text(file, text):
    change_settings(file, {"OwnerPrograms": text})
    assert load_policy(file).settings.owner_programs == (plain_settings(file)["OwnerPrograms"],) == (text,)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("OwnerPrograms", f"a{end}AllowNetwork = True") for end in "\n\r\u2028\0"],
        ("OwnerPrograms", "a\\"),
        ("StartIdleTime", "1}) || max({1"),
        ("StartIdleTime", "$(MINUTE)"),
        ("MaxJobMemory", "lots"),
        ("START", "True"),
        ("MaxJobCpu", "1"),
    ],
)
def test_a_bad_change_changes_nothing(file, name, value):
    file.write_text("# mine\n")
    with pytest.raises(UserError) as refusal:
        change_settings(file, {"KeepAwake": "True", name: value})
    assert refusal.value.file in (None, file)
    assert (file.read_text(), list(file.parent.iterdir())) == ("# mine\n", [file])


def test_a_bad_value_can_be_mended(file):
    file.write_text("MaxJobCpus = many\n")
    change_settings(file, {"MaxJobCpus": plain_settings(file)["MaxJobCpus"].replace("many", "2")})
    assert file.read_text() == "MaxJobCpus = 2\n"


@pytest.mark.parametrize("name", ["StartIdleTime", "LockedIdleTime"])
def test_the_owner_is_told_when_their_own_start_leaves_a_number_out(file, name):
    file.write_text("START = KeyboardIdle > 5\n")
    (note,) = change_settings(file, {name: "70"})
    assert note.startswith(f"{name} is saved, but")
    assert preset_in_use(file) is None


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_keeps_the_owners_lines_and_can_be_undone(file, name):
    change_settings(file, {"MaxJobCpus": "2", "AllowNetwork": "True", "RefusedUsers": "bo"})
    with file.open("a") as lines:
        lines.write("# mine\nSTART = $(START) && Memory > 5\n")
    before = file.read_text()
    assert (use_preset(name, file), preset_in_use(file)) == ((), name)
    policy = load_policy(file)
    assert (policy.settings.max_cpus, policy.settings.grants.network, policy.warnings) == (2, True, ())
    assert "Memory > 5" in str(policy.start_expression()) and '"bo"' in str(policy.start_expression())
    use_preset("desktop", file)
    assert file.read_text() == before


@pytest.mark.parametrize("earlier", preset_names())
@pytest.mark.parametrize("added", ["", "# mine\n"])
@pytest.mark.parametrize("name", ["lab", "desktop"])
def test_a_copy_of_one_preset_becomes_wholly_another(file, tmp_path, earlier, added, name):
    (tmp_path / "shipped").write_text(preset_text(name))
    file.write_text(preset_text(earlier) + added)
    assert preset_in_use(file) == earlier
    assert (use_preset(name, file), preset_in_use(file)) == ((), name)
    chosen, shipped = load_policy(file), load_policy(tmp_path / "shipped")
    assert (chosen.expressions, chosen.settings) == (shipped.expressions, shipped.settings)


def test_the_owner_is_told_which_of_their_lines_override_a_preset(file):
    file.write_text("START = True\n")
    assert use_preset("lab", file) == ("Your own START stays in force, in place of the preset's.",)


def test_the_owner_is_told_of_a_grant_that_exposes_their_home(file):
    (note,) = change_settings(file, {"WritableFolders": "~"})
    assert "holds all your own files" in note
