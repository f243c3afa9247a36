"""A folder of software, as its build and its jobs find it. Wine skips what only real Windows enforces."""

import os
import shutil
import stat
import subprocess

import pytest
import win32security

from idlepool.formats.software import Wants
from idlepool.home import Home
from idlepool.protocol.software import PARTS, PREFIX
from idlepool.submitter.software.resolving import Platform, resolve
from idlepool.workstation.sandbox.interface import CannotExecute, Level, SandboxFailure, SoftwareFolder
from idlepool.workstation.software.variables import activated
from idlepool.workstation.windows.sandbox import starting, wipe
from idlepool.workstation.windows.sandbox.spawning import spawn
from rigs.windows_jobs import Jobs

CONFINED = [pytest.param(Level.FULL, marks=pytest.mark.real_windows), Level.REDUCED]
WINDOWS = Platform("WINDOWS", "X86_64")
SPINS = ":spin\r\ngoto spin\r\n"
# Installers write files, move them in from their working folders, and link them there.
BUILD = """@echo off\r
mkdir "%~1\\lib"\r
echo written> "%~1\\lib\\a"\r
echo moved> b& move b "%~1\\lib" > moving\r
echo linked> c& mklink /h "%~1\\lib\\c" c > linking\r
"""
READ = '@for %%f in (a b c) do @type "%~1\\lib\\%%f"'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my software").mkdir()
    return tmp_path / "my software"


@pytest.fixture(params=CONFINED)
def jobs(request, tmp_path):
    with Jobs(tmp_path, request.param) as jobs:
        yield jobs


@pytest.fixture
def built(jobs, folder):
    ended = jobs.run("build.bat", BUILD, str(folder), software=SoftwareFolder(folder, is_writable=True))
    assert ended.code == 0, jobs.printed
    return SoftwareFolder(folder)


def test_a_job_reads_what_the_build_left_and_no_permission_is_set_on_it_again(jobs, built, monkeypatch):
    changed, change = [], win32security.SetNamedSecurityInfo
    monkeypatch.setattr(win32security, "SetNamedSecurityInfo", lambda *what: changed.append(what[0]) or change(*what))
    jobs.run("job.bat", READ, str(built.path), software=built)
    assert jobs.printed.split() == ["written", "moved", "linked"]
    assert changed == [str(jobs.scratch), str(jobs.folder / "tmp")]


@pytest.mark.real_windows
def test_a_job_cannot_change_its_software(jobs, built):
    script = '@cd /d "%~1\\lib"\r\nicacls a /grant *S-1-1-0:F\r\necho more>> a\r\ndel b\r\nren c d\r\necho new> e\r\n'
    jobs.run("job.bat", script, str(built.path), software=built)
    left = {path.name: path.read_text().strip() for path in (built.path / "lib").iterdir()}
    assert left == {"a": "written", "b": "moved", "c": "linked"}
    said = subprocess.run(["icacls", built.path / "lib" / "a"], capture_output=True, text=True, check=True).stdout
    assert "Everyone" not in said


@pytest.mark.real_windows
@pytest.mark.parametrize("is_build", [False, True])
def test_those_with_other_software_cannot_read_it(jobs, built, tmp_path, is_build):
    (tmp_path / "other").mkdir()
    jobs.run("job.bat", READ, str(built.path), software=SoftwareFolder(tmp_path / "other", is_build))
    assert not {"written", "moved", "linked"} & set(jobs.printed.split())


@pytest.mark.real_windows
def test_a_later_step_changes_no_permissions(jobs, built, monkeypatch):
    changed, change = [], win32security.SetNamedSecurityInfo
    monkeypatch.setattr(win32security, "SetNamedSecurityInfo", lambda *what: changed.append(what[0]) or change(*what))
    ended = jobs.run("step.bat", '@echo d> "%~1\\lib\\d"', str(built.path), software=SoftwareFolder(built.path, True))
    assert ended.code == 0 and str(built.path) not in changed


def test_software_counts_as_disk_only_for_its_build(tmp_path, folder):
    (folder / "library").write_bytes(bytes(2 << 20))
    with Jobs(tmp_path) as jobs:
        ended = jobs.run("build.bat", f"@echo off\r\n{SPINS}", disk_kib=1024, software=SoftwareFolder(folder, True))
        assert ended.excess.resource == "disk"
        assert 0 < jobs.run("job.bat", "@echo done", software=SoftwareFolder(folder)).usage.peak_disk_kib < 1024


@pytest.mark.parametrize(
    ("script", "text", "program"),
    [
        ("job.py", "", "python.exe"),
        ("job", "#!/usr/bin/python3.12\n", "python.exe"),
        ("job", "#!/usr/bin/env -S uv run --script\n", "python.exe"),
        ("job.R", "", r"Scripts\Rscript.exe"),
    ],
)
def test_a_scripts_interpreter_comes_from_its_software(tmp_path, folder, monkeypatch, script, text, program):
    (folder / "Scripts").mkdir()
    for place in (folder / program, tmp_path / os.path.basename(program)):
        shutil.copy(os.environ["COMSPEC"], place)
    path = rf"{tmp_path};{folder}\..;{folder};{folder}\Scripts"
    started = []
    monkeypatch.setattr(starting, "spawn", lambda *what, **how: started.append(what[0]) or spawn(*what, **how))
    with Jobs(tmp_path) as jobs:
        jobs.start(script, text, environment={"Path": path}, software=SoftwareFolder(folder))
        assert started[0].line.lower() == subprocess.list2cmdline([folder / program, jobs.scratch / script]).lower()


def test_a_bare_name_is_looked_for_in_the_software(tmp_path, folder):
    (folder / "tool.bat").write_text("@echo brought %1")
    with Jobs(tmp_path) as jobs:
        how = {"argv": ["tool", "along"], "environment": {"PATH": str(folder)}}
        jobs.run("unused", "", **how, software=SoftwareFolder(folder))
        assert jobs.printed == "brought along\n"
        with pytest.raises(CannotExecute):
            jobs.run("unused", "", **how)


def test_an_image_is_refused(tmp_path, folder):
    with Jobs(tmp_path) as jobs, pytest.raises(SandboxFailure, match="image"):
        jobs.run("job.bat", "", software=SoftwareFolder(folder, is_root=True))


def test_a_deep_tree_of_read_only_files_is_wiped(folder):
    deep = f"\\\\?\\{folder}" + "\\site-packages" * 25
    os.makedirs(deep)
    with open(rf"{deep}\library.dll", "w"):
        os.chmod(rf"{deep}\library.dll", stat.S_IREAD)
    wipe(folder)
    assert not folder.exists()


@pytest.mark.real_windows
@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("level", [Level.FULL, Level.REDUCED])
@pytest.mark.parametrize("wants", [Wants(pypi=("numpy",)), Wants(conda=("numpy",))], ids=["wheels", "conda"])
def test_real_numpy_is_built_and_imported_in_the_sandbox(wants, level, tmp_path):
    resolution = resolve(wants, [WINDOWS], Home.at(tmp_path / "home"))
    assert not resolution.failures
    environment, prefix = resolution.found[WINDOWS], tmp_path / "my software"
    prefix.mkdir()
    with Jobs(tmp_path, level) as jobs:
        build = jobs.launch("unused", "", memory_mib=4096, software=SoftwareFolder(prefix, is_writable=True))
        for part in environment.parts:
            (build.scratch / part.name).parent.mkdir(exist_ok=True)
            shutil.copyfile(resolution.sources[part.sha256], build.scratch / part.name)

        def filled(text):
            return text.replace(PREFIX, str(prefix)).replace(PARTS, str(build.scratch))

        given = {name: filled(value) for name, value in environment.variables}
        how = {"scratch": build.scratch, "environment": given, "memory_mib": 4096, "software": build.software}
        for command in (*environment.steps, environment.activation):
            printed = tmp_path / os.urandom(4).hex()
            step = jobs.start("unused", "", argv=[*map(filled, command)], stdout=printed, **how)
            assert step.ended.result(600).code == 0, jobs.printed
        variables = activated(printed.read_text("utf-8"), given, str(build.scratch))
        script = "import numpy; print(round(numpy.linalg.det(numpy.eye(3) * 2)))"
        ended = jobs.run("job.py", script, environment=variables, memory_mib=2048, software=SoftwareFolder(prefix))
        assert ended.code == 0 and jobs.printed.split()[-1] == "8", jobs.printed
