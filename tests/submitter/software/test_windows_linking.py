"""Environments for Windows are linked by the submitter."""

import os
import subprocess
import sys

import pytest

from idlepool.formats.software import Wants
from idlepool.home import Home
from idlepool.protocol.software import PREFIX
from idlepool.submitter.software import resolving
from idlepool.submitter.software.resolving import Platform, resolve
from idlepool.submitter.software.versions import versions_in
from installer.wine import windows_path
from rigs.package_sources import Link, NamesPrefix, package_sources
from rigs.wine import Wine

WINDOWS = Platform("WINDOWS", "X86_64")
WANTS = Wants(conda=("tool", "shapes"))
POST_LINK = '@echo %PKG_NAME% %PKG_VERSION% %PKG_BUILDNUM% %MODE%> "%PREFIX%\\linked.txt"\r\n@exit 0\r\n'


@pytest.fixture
def sources(monkeypatch):
    with package_sources(builds=False) as served:
        for name, value in served.env.items():
            monkeypatch.setenv(name, value)
        files = {"etc/tool.ini": NamesPrefix(f"home={NamesPrefix.PLACEHOLDER}/etc"), "etc/plain": "plain"}
        files |= {"Scripts/.tool-post-link.bat": POST_LINK, "etc/conda/activate.d/tool.bat": "@set MODE=active\r\n"}
        served.add_conda("tool", "1.5", files, subdir="win-64")
        yield served


def unpack(wants, folder):
    """Takes the first step with this Python, as the tiny channel's is no program."""
    resolution = resolve(wants, [WINDOWS], Home.at(folder / "home"))
    assert not resolution.failures
    environment, parts, prefix = resolution.found[WINDOWS], folder / "parts", folder / "my software"
    for part in environment.parts:
        (parts / part.name).parent.mkdir(parents=True, exist_ok=True)
        (parts / part.name).write_bytes(resolution.sources[part.sha256].read_bytes())
    arguments = [word.replace(PREFIX, str(prefix)) for word in environment.steps[0][1:]]
    subprocess.run([sys.executable, "-I", "-S", *arguments], cwd=parts, check=True)
    return environment, parts, prefix


def test_the_workstation_only_unpacks_and_fills_in_its_prefix(sources, tmp_path):
    environment, _, prefix = unpack(WANTS, tmp_path)
    assert (prefix / "etc/tool.ini").read_text() == f"home={prefix.as_posix()}/etc"
    assert (prefix / "Lib/site-packages/shapes.py").read_text() == "VERSION = '2.0'\n"
    assert {"shapes=2.0", "tool=1.5"} <= set(versions_in({"Windows": environment}).split())
    assert not any(b"drafts" in file.read_bytes() for file in prefix.rglob("*") if file.is_file())


def test_the_same_wants_give_the_same_key_and_are_linked_once(sources, tmp_path, monkeypatch):
    first, second = (resolve(WANTS, [WINDOWS], Home.at(tmp_path / name)) for name in ("one", "another"))
    assert first.found[WINDOWS].key == second.found[WINDOWS].key
    notes = Home.at(tmp_path / "one").cache_folder / "software/resolutions"
    (note,) = (file for file in notes.iterdir() if file.stat().st_size == 64)
    written = note.stat().st_mtime_ns
    monkeypatch.setattr(resolving, "REMEMBERED_SECONDS", 0)
    assert resolve(WANTS, [WINDOWS], Home.at(tmp_path / "one")) == first
    assert note.stat().st_mtime_ns == written


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_link_becomes_a_copy_unless_it_leads_to_the_submitters_files(sources, tmp_path):
    (tmp_path / "diary").write_text("private")
    sources.add_conda("links", "1", {"a": "shared", "inner": Link("a"), "outer": Link(tmp_path / "diary")})
    _, _, prefix = unpack(Wants(conda=("links",)), tmp_path)
    assert (prefix / "inner").read_text() == "shared"
    assert not os.path.lexists(prefix / "outer")


@pytest.mark.slow
@pytest.mark.needs("wine")
def test_post_link_scripts_run_in_turn_and_one_that_fails_is_named(sources, tmp_path):
    sources.add_conda("last", "1", {"Scripts/.last-post-link.bat": "@exit /b 3\r\n"}, depends=["tool"])
    environment, parts, prefix = unpack(Wants(conda=("last",)), tmp_path)
    with Wine(tmp_path) as wine:
        variables = os.environ | wine.env | {"IDLEPOOL_PREFIX": windows_path(prefix)}
        command = ["wine", "cmd", "/c", windows_path(parts / environment.steps[1][0])]
        done = subprocess.run(command, env=variables, input="", capture_output=True, text=True, timeout=60)
    assert (prefix / "linked.txt").read_text().split() == ["tool", "1.5", "0", "active"]
    assert done.returncode == 1 and "script of last failed" in done.stdout
