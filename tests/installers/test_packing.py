"""What can be shown about the installers without building the real program."""

import os
import plistlib
import subprocess
import sys
from pathlib import Path

import pytest

from installer import downloads, licences, macos, signing
from installer.project import ROOT, BuildError

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="runs a shell script")


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac can build it")
def test_the_mac_installer_is_refused_elsewhere_in_one_line():
    done = subprocess.run([sys.executable, "-m", "installer", "macos"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert "only on a Mac" in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_a_download_over_40_mb_fails_the_build_and_is_not_left_to_be_shipped(tmp_path):
    download = tmp_path / "idlepool.deb"
    download.touch()
    os.truncate(download, 40_000_000)
    downloads.refuse_if_too_big(download)
    os.truncate(download, 40_000_001)
    with pytest.raises(BuildError, match="40,000,001 bytes"):
        downloads.refuse_if_too_big(download)
    assert not download.exists()


def origins(folder, *files):
    return licences.Origins(folder, folder / "lib", folder / "packages", frozenset(files))


def test_a_library_of_unknown_origin_fails_the_build(tmp_path):
    with pytest.raises(BuildError, match=r"No licence is known for .*libstray"):
        licences.gather(origins(tmp_path, tmp_path / "libstray.so"), tmp_path / "licences")


def test_only_bundled_packages_have_their_licences_shipped(tmp_path):
    for name in "taken", "left":
        record = tmp_path / "packages" / f"{name}-1.0.dist-info"
        record.mkdir(parents=True)
        (record.parent / f"{name}.py").touch()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (record / "COPYING").write_text(f"terms of {name}")
        (record / "RECORD").write_text(f"{name}.py,,\n{record.name}/COPYING,,\n")
    licences.gather(origins(tmp_path, tmp_path / "packages/taken.py"), tmp_path / "licences")
    assert (tmp_path / "licences/taken/COPYING").read_text() == "terms of taken"
    assert not (tmp_path / "licences/left").exists()


@posix_only
def test_a_download_is_signed_only_when_a_signer_is_named(tmp_path, monkeypatch):
    download = tmp_path / "a setup.exe"
    download.write_text("program")
    monkeypatch.delenv("IDLEPOOL_SIGN_WINDOWS", raising=False)
    signing.sign_download(download)
    monkeypatch.setenv("IDLEPOOL_SIGN_WINDOWS", """sh -c 'printf ", signed" >>"$0"'""")
    signing.sign_download(download)
    assert download.read_text() == "program, signed"


@pytest.fixture
def mac_package(tmp_path):
    """pkgbuild's options, for an app whose program only says how it was called."""
    program = tmp_path / "idlepool.app/Contents/MacOS/idlepool"
    program.parent.mkdir(parents=True)
    program.write_text('#!/bin/sh\necho "$* | $IDLEPOOL_INVITE"\n')
    program.chmod(0o700)
    words = macos.stage_package(tmp_path / "idlepool.app", tmp_path / "a workshop")
    return dict(zip(words[::2], words[1::2], strict=True))


@posix_only
def test_the_mac_package_puts_an_app_that_all_can_run_in_applications_and_nowhere_else(mac_package):
    (component,) = plistlib.loads(Path(mac_package["--component-plist"]).read_bytes())
    program = Path(mac_package["--root"], component["RootRelativeBundlePath"], "Contents/MacOS/idlepool")
    assert program.stat().st_mode & 0o777 == 0o755
    assert component["BundleIsRelocatable"] is False
    assert plistlib.loads(plistlib.dumps(macos.app_properties()))["LSUIElement"] is True


@posix_only
@pytest.mark.parametrize(
    ("settings", "called"),
    [
        (None, "install --system |"),
        ("IDLEPOOL_INVITE=abc\nIDLEPOOL_PRESET=lab\n", "install --system --preset lab | abc"),
        ('IDLEPOOL_INVITE = "abc" \r\nIDLEPOOL_AT_FIRST_BOOT=yes', "install --system --at-first-boot | abc"),
        ("IDLEPOOL_AT_FIRST_BOOT=no", "install --system |"),
    ],
)
def test_the_mac_package_hands_a_roll_outs_settings_to_idlepool_install(mac_package, settings, called):
    volume = mac_package["--root"]
    file = Path(volume, "Library/Application Support/idlepool-setup")
    if settings:
        file.parent.mkdir(parents=True)
        file.write_text(settings)
    script = [Path(mac_package["--scripts"], "postinstall"), "idlepool.pkg", volume, volume]
    assert subprocess.check_output(script, env={"PATH": os.defpath}, text=True).strip() == called
    assert Path(volume, "usr/local/bin/idlepool").is_symlink()
    assert not file.exists()
