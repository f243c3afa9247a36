"""A folder of software, which one launch fills and later ones only read."""

import errno

import pytest

from idlepool.workstation.sandbox.interface import CannotExecute, Level, SandboxFailure, SoftwareFolder

confined = pytest.mark.parametrize(
    "level",
    [
        pytest.param(Level.FULL, marks=pytest.mark.needs("bubblewrap")),
        pytest.param(Level.REDUCED, marks=pytest.mark.needs("landlock")),
    ],
)


@pytest.fixture
def folder(bench):
    path = bench.sandbox.scratch_root / "cache" / "one user's" / "key"
    path.mkdir(mode=0o700, parents=True)
    return path


@confined
def test_what_one_launch_builds_the_next_can_run_but_not_change(bench, folder):
    seen = bench.sandbox.software_as_seen(folder)
    (folder.parent / "other").write_text("private")
    build = 'printf "#!/bin/sh\\necho built" > "$1/tool"; chmod 700 "$1/tool"'
    bench.output_of(build, seen, software=SoftwareFolder(folder, is_writable=True))

    use = 'for each in tool new; do (echo >> "$1/$each") && echo changed; done; cat "$1/../other"; "$1/tool"'
    assert bench.output_of(use, seen, software=SoftwareFolder(folder)) == "built\n"
    assert bench.output_of("", argv=["tool"], environment={"PATH": seen}, software=SoftwareFolder(folder)) == "built\n"
    assert bench.run('"$1/tool"', seen).stdout == ""


def test_a_writable_folder_counts_against_the_disk(bench, folder):
    fill = 'head -c 4000000 /dev/zero > "$1/large"; exec sleep 60'
    software = SoftwareFolder(folder, is_writable=True)
    attempt = bench.run(fill, bench.sandbox.software_as_seen(folder), software=software, disk_kib=1000)
    assert attempt.exit.excess.resource == "disk"
    assert bench.run("true", software=SoftwareFolder(folder), disk_kib=1000).exit.usage.peak_disk_kib < 1000


@confined
def test_a_bare_name_is_not_looked_for_in_scratch(bench):
    with pytest.raises(CannotExecute) as refusal:
        bench.start("true", argv=["job"])
    assert refusal.value.errno == errno.ENOENT


@pytest.mark.parametrize("level", [Level.NONE])
def test_an_image_needs_the_full_sandbox(bench, folder):
    with pytest.raises(SandboxFailure, match="only the full sandbox"):
        bench.start("true", software=SoftwareFolder(folder, is_root=True))
