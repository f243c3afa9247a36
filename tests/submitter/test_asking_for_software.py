"""With the real solvers and a channel on loopback, but with machines that are only ads."""

from pathlib import Path

import pytest

from idlepool.classad import ClassAd
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.submitter import inputs, software_hints, submitting
from idlepool.submitter.software import asking, resolving
from idlepool.submitter.software.asking import SoftwareFinder
from idlepool.submitter.software.pool_platforms import choices_for
from idlepool.submitter.software.resolving import Platform
from rigs.package_sources import LINUX_SUBDIR, package_sources, python_version
from rigs.submit_folder import SubmitFolder

pytestmark = pytest.mark.skipif(LINUX_SUBDIR != "linux-64", reason="the machines here are x86-64")


def machine(system, processor="X86_64", **more):
    return ClassAd({"OpSys": system, "Arch": processor, "EmulatedArchs": "", "HasSoftware": True, **more})


OLD_LINUX, LINUX = (machine("LINUX", GlibcVersion=version) for version in ("2.9", "2.36"))
WINDOWS, MAC = machine("WINDOWS"), machine("macOS", "aarch64", EmulatedArchs="X86_64")


@pytest.fixture
def submit(tmp_path, monkeypatch):
    folder = SubmitFolder(tmp_path)
    folder.add({"a.py": "print()\n", "job.sub": ""})
    monkeypatch.chdir(tmp_path)

    def submit(text, machines):
        folder.add({"job.sub": f"executable = a.py\n{text}"})
        [cluster] = submitting.dry_run(submitting.Source(tmp_path / "job.sub"), pytest.fail)
        finder = SoftwareFinder(Home.at(tmp_path / "home"), machines, inputs.InputFinder(), inputs.unshown, said.append)
        finder.provide(cluster)
        return [(job, finder.inputs_of(job).software) for job in cluster.jobs()]

    said = submit.said = []
    with package_sources(builds=False) as sources:
        for name, value in sources.env.items():
            monkeypatch.setenv(name, value)
        submit.sources = sources
        yield submit


def matched(job, machines):
    return [each for each in machines if job.evaluate("Requirements", each) is True]


def test_jobs_match_exactly_the_platforms_that_resolved_and_share_one_resolution(submit, monkeypatch):
    asked, resolve = [], resolving.resolve
    monkeypatch.setattr(resolving, "resolve", lambda *given: asked.append(given[0].pypi) or resolve(*given))
    unable = machine("LINUX", GlibcVersion="2.36", HasSoftware=False)
    pool = [LINUX, WINDOWS, unable]
    jobs = submit("packages = tinyplot\nqueue 20\npackages = linuxonly\nqueue 2\npackages =\nqueue", pool)
    assert asked == [("tinyplot",), ("linuxonly",)]
    (everywhere, both), (on_linux, one), (plain, none) = jobs[19], jobs[20], jobs[22]
    assert matched(everywhere, [*pool, MAC, OLD_LINUX]) == [LINUX, WINDOWS]
    assert matched(on_linux, pool) == [LINUX]
    assert [[each.system for each in software] for software in (both, one, none)] == [
        ["LINUX", "WINDOWS"],
        ["LINUX"],
        [],
    ]
    assert everywhere["SoftwareVersions"] == f"python={python_version()} tinynum==1.0 tinyplot==1.0"
    assert "SoftwareVersions" not in plain
    [warning] = submit.said
    assert "run only on Linux X86_64" in warning and "\n  Windows X86_64: " in warning


def test_a_machine_with_too_old_a_c_library_does_not_hold_back_the_others(submit):
    older = machine("LINUX", GlibcVersion="2.12")
    [(job, _)] = submit("packages = linuxonly\nqueue", [LINUX, older])
    assert matched(job, [older, LINUX]) == [LINUX]
    assert "with glibc 2.12" in submit.said[0]


def test_platforms_get_the_newest_versions_that_they_share(submit):
    submit.sources.add_conda("python", "3.99.0", {"Lib/ensurepip/_bundled/pip-0-py3-none-any.whl": ""}, subdir="win-64")
    submit.sources.add_wheel("tinynum", "3.0", tag="py3-none-win_amd64")
    [(job, _)] = submit("packages = tinynum\nqueue", [LINUX, WINDOWS])
    assert job["SoftwareVersions"] == f"python={python_version()} tinynum==2.0"
    [warning] = submit.said
    assert "\n  tinynum 2.0, though Windows X86_64 could have 3.0\n" in warning


def test_a_sweep_is_looked_at_once_for_each_platform_that_it_asks_for(submit, monkeypatch):
    looked_at = []
    monkeypatch.setattr(asking, "choices_for", lambda *given: looked_at.append(given[1]) or choices_for(*given))
    for number in range(20):
        Path(f"in.{number}").touch()
    text = 'packages = tinynum\ntransfer_input_files = in.$(Process)\n+Want = "$(os)"\nrequirements = OpSys == Want\n'
    jobs = submit(text + "queue 10 os in (LINUX, WINDOWS)", [LINUX, WINDOWS] * 30)
    assert [software.system for _, (software,) in jobs] == ["LINUX"] * 10 + ["WINDOWS"] * 10
    assert looked_at == [[LINUX, WINDOWS]] * 4


def test_a_conflict_everywhere_stops_the_submit(submit):
    with pytest.raises(UserError, match=r"(?s)nothing is queued.*Linux X86_64.*tinyplot"):
        submit("packages = tinyplot, tinynum>=2\nqueue", [LINUX])


@pytest.mark.parametrize(
    ("requirements", "pool", "expected"),
    [
        ("true", [LINUX, OLD_LINUX, LINUX], [[("LINUX", "X86_64", "2.9"), ("LINUX", "X86_64", "2.36")]]),
        ("true", [MAC], [[("macOS", "aarch64"), ("macOS", "X86_64")]]),
        ('Arch == "X86_64" || stringListMember("X86_64", EmulatedArchs)', [MAC], [[("macOS", "X86_64")]]),
        ('OpSys != "LINUX" && Memory > 9 && State =?= "Idle"', [LINUX, WINDOWS], [[("WINDOWS", "X86_64")]]),
        ('OpSys == "WINDOWS"', [LINUX], [[("WINDOWS", "X86_64")]]),
        ('OpSys == "BEOS"', [LINUX], []),
    ],
)
def test_only_what_never_changes_rules_a_platform_out(requirements, pool, expected):
    choices = choices_for(ClassAd.parse(f"[Requirements = {requirements}]"), pool)
    assert choices == [tuple(Platform(*each) for each in kind) for kind in expected]


def test_a_dry_run_asks_no_index_and_names_an_image_that_cannot_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(resolving, "resolve", lambda *_: pytest.fail("resolved"))

    def dry_run(line):
        text = f"executable = python\ntransfer_executable = no\n{line}\nqueue"
        return submitting.dry_run(submitting.Source(tmp_path / "job.sub", content=text.encode()), pytest.fail)

    [cluster] = dry_run("packages = a")
    assert matched(next(cluster.jobs()), [LINUX, WINDOWS, MAC]) == [LINUX, WINDOWS, MAC]
    with pytest.raises(UserError, match=r"a\.sif: Singularity"):
        dry_run("container_image = a.sif")


@pytest.mark.parametrize(
    ("stderr", "package"),
    [
        ("ModuleNotFoundError: No module named 'sklearn'", "scikit-learn"),
        ("Error in library(sf) : there is no package called \u2018data.table\u2019", "data.table"),
        ("ModuleNotFoundError: No module named 'mine'", ""),
        ("ModuleNotFoundError: No module named 'numpy.gone'", ""),
    ],
)
def test_a_missing_package_is_told_from_a_module_of_ones_own(tmp_path, stderr, package):
    (tmp_path / "mine.py").touch()
    assert software_hints.missing_package(stderr, tmp_path) == package
