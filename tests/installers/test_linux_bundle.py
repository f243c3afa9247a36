"""The one-folder build, run where it was made."""

import os
import shutil
import subprocess
import sys

import pytest

if sys.platform != "linux":
    pytest.skip("this build is Linux's", allow_module_level=True)

from rigs.desktop import Desktop
from rigs.waiting import wait_until

pytestmark = [pytest.mark.installers, pytest.mark.needs("tkinter"), pytest.mark.timeout(600)]


def edit_policy(folder, home, editor, **variables):
    environment = {"PATH": os.environ["PATH"], "IDLEPOOL_HOME": str(home), "EDITOR": editor, **variables}
    return subprocess.check_output([folder / "idlepool", "policy", "edit"], env=environment, text=True)


@pytest.mark.parametrize("own", [{}, {"LD_LIBRARY_PATH": "/the/owners"}])
def test_other_programs_get_the_owners_environment_and_none_of_the_bundles(built, tmp_path, own):
    seen = edit_policy(built, tmp_path, "sh -c env", **own).splitlines()
    assert [line for line in seen if line.startswith(("LD_", "_PYI", "TCL_", "TK_"))] == [*map("=".join, own.items())]


def test_a_running_program_can_still_import_after_an_upgrade_replaces_it(built, tmp_path):
    folder = tmp_path / "installed"
    shutil.copytree(built, folder, symlinks=True)
    editor = tmp_path / "editor"
    needs_a_late_import = 'START = regexp("a", "a")'
    editor.write_text(f"rm {folder}/idlepool; echo newer >{folder}/idlepool; echo '{needs_a_late_import}' >$1")
    assert "is valid" in edit_policy(folder, tmp_path / "home", f"sh {editor}")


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
