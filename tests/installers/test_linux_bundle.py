"""The one-folder build, run where it was made."""

import json
import os
import shutil
import subprocess
import sys

import pytest

if sys.platform != "linux":
    pytest.skip("this build is Linux's", allow_module_level=True)

from installer.contents import DASHBOARD
from installer.project import ROOT
from rigs.desktop import Desktop
from rigs.waiting import wait_until

pytestmark = [pytest.mark.installers, pytest.mark.needs("tkinter"), pytest.mark.timeout(600)]


@pytest.mark.parametrize("own", [{}, {"LD_LIBRARY_PATH": "/the/owners"}])
def test_other_programs_get_the_owners_environment_and_none_of_the_bundles(built, tmp_path, own):
    environment = {"PATH": os.environ["PATH"], "IDLEPOOL_HOME": str(tmp_path), "EDITOR": "sh -c env", **own}
    seen = subprocess.check_output([built / "idlepool", "policy", "edit"], env=environment, text=True).splitlines()
    assert [line for line in seen if line.startswith(("LD_", "_PYI", "TCL_", "TK_"))] == [*map("=".join, own.items())]


def test_a_running_program_can_still_import_after_an_upgrade_replaces_it(built, tmp_path):
    folder = tmp_path / "installed"
    shutil.copytree(built, folder, symlinks=True)
    policy, machine = tmp_path / "policy.conf", tmp_path / "machine.json"
    policy.write_text('START = regexp("^lab", Name)')  # The first pattern to be matched imports its library.
    os.mkfifo(machine)
    command = [folder / "idlepool", "policy", "eval", policy, "--machine", machine, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as running:
        with machine.open("w") as awaited:
            (folder / "idlepool").unlink()
            (folder / "idlepool").write_text("a newer version")
            awaited.write('{"Name": "lab-1"}')
        assert json.load(running.stdout)["START"] is True


@pytest.mark.needs("Xvfb", "xdotool")
def test_the_window_opens(built, tmp_path):
    with Desktop(tmp_path / "desktop") as desktop:
        environment = {"PATH": os.environ["PATH"], "IDLEPOOL_HOME": str(tmp_path / "home"), **desktop.env}
        search = ["xdotool", "search", "--onlyvisible", "--class", "idlepool"]
        with subprocess.Popen([built / "idlepool", "window"], env=environment) as window:
            try:
                wait_until(lambda: subprocess.run(search, env=environment, capture_output=True).stdout, "the window")
            finally:
                window.kill()


@pytest.mark.needs("pynput")
def test_it_holds_the_examples_the_licences_and_the_lgpl_code_as_source(built):
    assert list(built.glob("_internal/idlepool_data/examples/**/*.sub"))
    assert (built / "_internal/pynput/mouse/_xorg.py").is_file()
    terms = " ".join(file.read_text(errors="replace") for file in built.glob("licences/*/*"))
    for name in "Python Software Foundation", "OpenSSL", "Tcl", "GNU LESSER GENERAL PUBLIC LICENSE":
        assert name in terms


def test_its_shims_run_with_no_python(built, tmp_path):
    environment = {"PATH": str(tmp_path / "my shims"), "IDLEPOOL_HOME": str(tmp_path / "home")}
    subprocess.run([built / "idlepool", "shims", environment["PATH"]], env=environment, check=True)
    assert b" BuildID: idlepool-" in subprocess.check_output(["condor_version"], env=environment)
    (tmp_path / "job.sub").write_text("executable = /bin/true\nqueue\n")
    dry_run = subprocess.check_output(["condor_submit", "-dry-run", "job.sub"], env=environment, cwd=tmp_path)
    assert dry_run.endswith(b"1 job(s) dry-run to cluster 1.\n")


def test_it_holds_the_dashboard_and_the_licences_of_its_libraries(built):
    def files(root):
        return {file.relative_to(root) for file in (root / DASHBOARD).rglob("*") if file.is_file()}

    assert files(built / "_internal") == files(ROOT / "agent") != set()
    for library in "lit-html", "uplot":
        assert "Copyright" in (built / "licences" / library / "LICENSE").read_text()
