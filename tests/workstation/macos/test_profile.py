import re
from pathlib import PurePosixPath as Path

import pytest

from idlepool.protocol.grants import Grants
from idlepool.workstation.macos.sandbox.granting import objection_to
from idlepool.workstation.macos.sandbox.profile import CLOSED_SERVICES, sandbox_arguments
from idlepool.workstation.sandbox.interface import SoftwareFolder


def profile_and_paths(**given):
    *definitions, _, profile = sandbox_arguments(**given)
    return profile, dict(each.split("=", 1) for each in definitions[1::2])


def test_no_name_of_a_folder_changes_the_profile():
    odd = '/s/a") (allow default) ;=é\n'
    profile, paths = profile_and_paths(own=[Path(odd)])
    assert profile == profile_and_paths(own=[Path("/s/plain")])[0]
    assert odd in paths.values()


def test_only_its_own_and_writable_folders_can_be_changed():
    profile, paths = profile_and_paths(
        own=[Path("/s/work")], readable=[Path("/r")], writable=[Path("/w")], network=True
    )
    assert [paths[name] for name in re.findall(r'file-write\* \(subpath \(param "(\w+)"', profile)] == ["/s/work", "/w"]
    assert set(re.findall(r'param "(\w+)"', profile)) == set(paths)
    code = re.sub(r'"[^"]*"|;.*', "", profile)
    assert code.count("(") == code.count(")")
    assert not any(service in profile for service in CLOSED_SERVICES)


def test_without_a_grant_there_is_no_network_and_one_service():
    profile, _ = profile_and_paths(own=[Path("/s/work")])
    assert profile.startswith("(version 1)\n(deny default)\n") and " ip " not in profile
    assert re.findall(r'global-name "(.*?)"', profile) == ["com.apple.system.opendirectoryd.libinfo"]


@pytest.mark.parametrize(
    ("folder", "objection"),
    [
        ("{}/data", ""),
        ("{}/AGENT", "own files"),
        ("{}/me/documents/a", "private"),
        ("/usr/bin", "programs"),
        ("a", "full"),
    ],
)
def test_folders_that_would_undo_the_sandbox_are_not_granted(tmp_path, monkeypatch, folder, objection):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    (tmp_path / "data").mkdir()
    folder = folder.format(tmp_path)
    said = objection_to(folder, Grants(writable=(folder,)), tmp_path / "agent" / "scratch")
    assert objection in said if objection else said is None


@pytest.mark.parametrize(("is_writable", "rights"), [(False, "file-read*"), (True, "file-read* file-write*")])
def test_software_is_writable_only_for_its_build_and_shows_none_of_its_neighbours(is_writable, rights):
    profile, paths = profile_and_paths(own=[Path("/s/work")], software=SoftwareFolder(Path("/s/kept/a"), is_writable))
    rules = re.findall(r'\(allow ([^(]+) \((\w+) \(param "(\w+)"', profile)
    assert {(allowed, reach, paths[name]) for allowed, reach, name in rules if "kept" in paths[name]} == {
        ("file-read-metadata", "literal", "/s/kept"),
        (rights, "subpath", "/s/kept/a"),
    }
