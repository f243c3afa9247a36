"""A submitter and a starter's workspace on Windows."""

import _winapi
import hashlib
import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from idlepool.formats.arguments import split_environment
from idlepool.formats.userlog import Held
from idlepool.home import Home
from idlepool.protocol.api import Delivery
from idlepool.protocol.files import FileEntry, Outputs
from idlepool.protocol.harvest import harvest
from idlepool.protocol.ids import JobId
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.output_routes import OutputRoutes
from idlepool.submitter.courier import deliver
from idlepool.submitter.destination import Destination
from idlepool.submitter.inputs import InputFinder
from idlepool.submitter.ledger import Ledger
from idlepool.submitter.submitting import Source, dry_run
from idlepool.workstation.starter.workspace import UnfitInput, Workspace

JOB = JobId(1, 0)
ESCAPES = [r"..\x", "C:x", "x:stream", r"\x", "nul", "x.", ".. "]


def entry(name):
    return FileEntry(name, hashlib.sha256(b"new").hexdigest(), 3)


def fetch(entry, into):
    into.write(b"new")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    work = tmp_path / "work"
    (work / "data").mkdir(parents=True)
    (work / "data" / "a.txt").write_text("old")
    (work / "job.bat").write_text("echo")
    monkeypatch.chdir(work)
    return work


def job_of(text):
    Path("job.sub").write_text(f"executable = job.bat\n{text}\nqueue\n")
    [cluster] = dry_run(Source(Path("job.sub")), print)
    return next(cluster.jobs())


def bring_home(text, *names, abandoned=False):
    with closing(Ledger(Home.at(Path.cwd().parent / "home"))) as ledger:
        ledger.record({1: [Destination.of(job_of(text), os.path.abspath("job.sub"))]}, 0)
        outputs = Outputs(files=tuple(map(entry, names)))
        return deliver([Delivery(0, JOB, 1, 1e9, Held("why", 1, 0), outputs, abandoned)], ledger, fetch).failed.get(JOB)


def test_a_submit_file_may_use_drives_backslashes_and_nul(folder):
    job = job_of(f"transfer_input_files = {folder}\\data\\, data\ninput = data\\a.txt\noutput = nul\nerror = NUL")
    found = InputFinder().inputs_of(job)
    assert [each.name for each in found.files] == ["a.txt", "data", "data/a.txt"]
    assert (found.stdin.size, job["Out"], job["Err"]) == (3, "/dev/null", "/dev/null")


def test_getenv_leaves_out_what_describes_this_machine_unless_it_is_named(folder, monkeypatch):
    monkeypatch.setenv("Seed", "7")
    copied = split_environment(job_of("getenv = true")["Environment"])
    assert copied["SEED"] == "7" and not {"PATH", "TEMP", "SYSTEMROOT"} & copied.keys()
    assert list(split_environment(job_of("getenv = Path")["Environment"])) == ["PATH"]


def test_outputs_and_the_log_go_where_backslashes_say(folder):
    text = "log = data\\job.log\ntransfer_output_files = out\\r.txt, 12:00, junk\n"
    text += f'transfer_output_remaps = "12:00 = {folder}\\data\\b; junk = NUL"'
    assert bring_home(text, "out/r.txt", "12:00", "junk") is None
    assert (folder / "r.txt").read_text() == (folder / "data" / "b").read_text() == "new"
    log = (folder / "data" / "job.log").read_bytes()
    assert log.startswith(b"012 (001.000.000)") and b"\r" not in log


@pytest.mark.parametrize("name", ESCAPES)
def test_an_output_that_windows_cannot_store_is_reported_and_goes_nowhere(folder, name):
    assert "Windows cannot store" in bring_home("", "good", f"data/{name}")
    assert bring_home("", "good", f"data/{name}", abandoned=True) is None
    assert {path.name for path in folder.rglob("*")} == {"data", "a.txt", "job.bat", "job.sub", "good"}


def test_outputs_that_differ_only_in_case_replace_nothing(folder):
    assert "for the same file" in bring_home("", "Result", "result")
    assert bring_home("", "JOB.BAT") is None
    assert (folder / "job.bat").read_text() == "echo" and (folder / "JOB.BAT.from-job-1.0").exists()


def test_an_output_waits_while_another_program_has_the_file_open(folder):
    with (folder / "data" / "a.txt").open():
        assert "open in another program" in bring_home("", "data/a.txt")
    assert bring_home("", "data/a.txt") is None
    assert (folder / "data" / "a.txt").read_text() == "new"


@pytest.mark.parametrize("name", ESCAPES)
def test_no_input_leads_out_of_scratch(tmp_path, name):
    with pytest.raises(UnfitInput, match="Windows cannot store"):
        Workspace(tmp_path / "attempt").stage(Inputs(files=(entry(name),)), fetch)
    assert not list(tmp_path.iterdir())


def outputs(workspace, wanted=None):
    return harvest(workspace.survey(), OutputRoutes(wanted, {})).names


def test_only_new_files_come_back(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.stage(Inputs(entry("job.bat"), files=(entry("data/a.txt"),)), fetch)
    assert workspace.meddling_with("job.bat") == ""
    (workspace.scratch / "data" / "b.txt").write_text("b")
    assert outputs(workspace) == ["data/b.txt"]
    assert outputs(workspace, ["./data/a.txt"]) == ["data/a.txt"]


@pytest.mark.real_windows
def test_junctions_are_followed_on_neither_side(folder, tmp_path):
    workspace = Workspace(tmp_path / "attempt")
    workspace.stage(Inputs(), fetch)
    for parent in (workspace.scratch, folder):
        _winapi.CreateJunction(str(folder / "data"), str(parent / "junction"))
    assert outputs(workspace) == []
    assert "not written through links" in bring_home("", "junction/a.txt")


def test_the_example_finds_the_common_lines(tmp_path):
    here = shutil.copytree(Path(__file__).parents[2] / "examples" / "compare", tmp_path / "compare")
    command = ["cmd", "/c", r".\compare.bat", "north.txt", "south.txt", "common.txt", "1"]
    said = subprocess.run(command, cwd=here, input="", capture_output=True, text=True, check=True).stdout
    assert said == "north.txt and south.txt have 3 lines in common\n"
    assert (here / "common.txt").read_text().split() == ["beech", "larch", "rowan"]
