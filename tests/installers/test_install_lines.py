"""The lines that come with an invite, typed into a shell, against the installers' own file names and scripts."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from idlepool.manager.install_lines import install_lines
from idlepool.protocol.api import Role
from installer import linux, macos
from installer.project import ROOT, VERSION

INVITE = "idlepool1-abc234"
DEB, TARBALL, PKG, *SETUPS, _ = (each.line for each in install_lines(INVITE, Role.MACHINE, VERSION))
SAYING = '#!/bin/sh\necho "called: $* | ${IDLEPOOL_INVITE:-}"\n'
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="builds and runs Linux's packages")


def program(path, text=SAYING):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path.parent


def typed(line, folder):
    """`sudo` gives no rights here, and passes on variables as the real one does."""
    path = program(folder / "bin/sudo", '#!/bin/sh\nexec env "$@"\n')
    environment = {"PATH": f"{path}:{os.defpath}", "HOME": str(folder)}
    return subprocess.check_output(line, shell=True, cwd=folder, env=environment, text=True)


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    monkeypatch.setattr(linux, "glibc_needed", lambda _: "2.17")
    return program(tmp_path / "bundle/idlepool")


@on_linux
def test_the_tarballs_line_unpacks_it_and_hands_the_invite_on(bundle, tmp_path):
    linux.build_tarball(bundle, tmp_path)
    assert f"called: install | {INVITE}\n" in typed(TARBALL, tmp_path)


@on_linux
def test_the_debs_line_names_the_package_that_is_built(bundle, tmp_path):
    package = linux.build_deb(bundle, tmp_path, compress=False)
    program(tmp_path / "bin/apt")
    assert typed(DEB, tmp_path) == f"called: install -y ./{package.name} | {INVITE}\n"


@on_linux
def test_the_macs_line_leaves_the_invite_where_the_package_reads_it(tmp_path):
    program(tmp_path / "idlepool.app/Contents/MacOS/idlepool")
    words = macos.stage_package(tmp_path / "idlepool.app", tmp_path / "workshop")
    volume, scripts = (Path(words[words.index(option) + 1]) for option in ("--root", "--scripts"))
    (volume / "Library/Application Support").mkdir(parents=True)
    installer = f'#!/bin/sh\necho "$*"; stat -c %a {volume}/Library/*/*; exec {scripts}/postinstall x x {volume}\n'
    program(tmp_path / "bin/installer", installer)
    assert typed(PKG.replace("/Library", f"{volume}/Library"), tmp_path).splitlines() == [
        f"-pkg idlepool-{VERSION}-macos-{platform.machine()}.pkg -target /",
        "600",
        f"called: install --system | {INVITE}",
    ]


def test_windows_lines_keep_to_the_setup_programs_options_and_its_longest_invite():
    script = (ROOT / "installer/windows/options.nsh").read_text(encoding="utf-8")
    for line in SETUPS:
        assert set(re.findall(r"/[A-Z]+=?", line)) < set(re.findall(r"== (/[A-Z]+=?)", script))
    longest = int(re.search(r"LONGEST_INVITE (\d+)", script)[1])
    for length, word in ((longest, "/INVITE="), (longest + 1, " join ")):
        lines = install_lines("a" * length, Role.MACHINE, VERSION)
        assert [word in each.line for each in lines if each.system == "Windows"] == [True, True]
