"""The real sandbox, on a real Mac."""

import asyncio
import subprocess

import pytest

from idlepool.protocol.grants import Grants
from idlepool.workstation.findings import Verdict
from idlepool.workstation.macos.sandbox import choice, examine, find_sandbox, wipe
from idlepool.workstation.sandbox.interface import Level, SoftwareFolder
from rigs.mac_jobs import DAEMON, launch_of, printed_pids, run, states


@pytest.fixture
def sandbox(tmp_path):
    found = asyncio.run(find_sandbox(tmp_path / 'a "home" (é)' / "scratch"))
    assert found.level is Level.FULL, found.advice
    return found


def test_doctor_finds_that_everything_holds(tmp_path):
    findings = asyncio.run(examine(tmp_path / "agent" / "scratch", Grants(network=True)))
    assert {each.verdict for each in findings} == {Verdict.HOLDS}, findings


def test_every_probe_notices_a_profile_that_allows_everything(tmp_path):
    lenient = tmp_path / "sandbox-exec"
    lenient.write_text(
        '#!/bin/sh\nwhile [ "$1" = -D ] || [ "$1" = -p ]; do shift 2; done\n'
        'exec /usr/bin/sandbox-exec -p "(version 1)(allow default)" "$@"\n'
    )
    lenient.chmod(0o700)
    advice = asyncio.run(choice.choose(tmp_path / "scratch", str(lenient), ())).advice
    for escape in ("read a file", "network", "socket", "screen", "clipboard", "keychain", "hide its processes"):
        assert escape in advice


def test_ordinary_programs_work(sandbox):
    script = (
        "set -e; echo b > a; cp -p a b; tar cf t a b; awk 1 b | sort > /dev/stdout; id -un; mktemp $TMPDIR/XXX; date"
    )
    launch = launch_of(sandbox, script)
    assert run(sandbox, launch).code == 0, launch.stderr.read_text()
    assert launch.stdout.read_text().startswith("b\n")


def test_apples_python_runs_a_process_pool(sandbox):
    code = "import concurrent.futures as f; print(f.ProcessPoolExecutor(1).submit(abs, -7).result())"
    launch = launch_of(sandbox, f"/usr/bin/python3 -c '{code}'", memory_mib=512)
    assert run(sandbox, launch).code == 0, launch.stderr.read_text()
    assert launch.stdout.read_text() == "7\n"


def test_a_here_document_works(sandbox):
    launch = launch_of(sandbox, "cat <<END\nsaid\nEND\n")
    assert run(sandbox, launch).code == 0, launch.stderr.read_text()
    assert launch.stdout.read_text() == "said\n"


def test_a_compiled_program_runs(sandbox, tmp_path):
    subprocess.run(["cc", "-xc", "-", "-o", tmp_path / "job"], input=b"int main(void) { return 7; }", check=True)
    assert run(sandbox, launch_of(sandbox, (tmp_path / "job").read_bytes())).code == 7


def test_a_daemon_with_no_environment_is_known_by_its_sandbox(sandbox):
    launch = launch_of(sandbox, f"env -i /usr/bin/{DAEMON}; until [ -s ../out ]; do sleep 0.1; done")
    assert run(sandbox, launch).code == 0
    assert states(printed_pids(launch, 1)) == {"gone"}


def test_folders_are_granted_after_a_trial(sandbox, tmp_path):
    for name in ("data", "results"):
        (tmp_path / name).mkdir()
    grants = Grants(readable=(str(tmp_path / "data"),), writable=(str(tmp_path / "results"),))
    assert sandbox.enforceable(grants) == (grants, "")


def test_locked_files_are_wiped(sandbox):
    launch = launch_of(sandbox, "mkdir d; touch d/f; chflags uchg d/f d")
    assert run(sandbox, launch).code == 0
    wipe(launch.scratch.parent)
    assert not launch.scratch.parent.exists()


def test_a_build_signs_a_changed_program_again_and_only_its_own_jobs_can_run_it(sandbox, tmp_path):
    """As conda's installers do on Apple silicon, once they have written the folder's path into a program."""
    source = b'#include <stdio.h>\nint main(void) { puts("placeholder"); return 0; }'
    subprocess.run(["cc", "-xc", "-", "-o", tmp_path / "tool"], input=source, check=True)
    (folder := sandbox.scratch_root / "software").mkdir()
    seen = sandbox.software_as_seen(folder)
    script = 'cp tool "$1" && chmod +x "$1/tool" && /usr/bin/codesign -s - -f "$1/tool"'
    build = launch_of(sandbox, script, seen, software=SoftwareFolder(folder, is_writable=True))
    (build.scratch / "tool").write_bytes((tmp_path / "tool").read_bytes().replace(b"placeholder", b"the new one"))
    assert run(sandbox, build).code == 0, build.stderr.read_text()

    for software, printed in ((SoftwareFolder(folder), "the new one\n"), (None, "")):
        job = launch_of(sandbox, '"$1/tool"; rm "$1/tool"; touch "$1/new"', seen, software=software)
        run(sandbox, job)
        assert job.stdout.read_text() == printed and [path.name for path in folder.iterdir()] == ["tool"]
