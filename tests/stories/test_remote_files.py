"""A standard-universe job and its submit folder, on a real pool."""

import os
from functools import partial

import pytest

from idlepool.protocol.api import Action, Selection
from idlepool.submitter.summon import summon_shadow
from rigs.errands import SOURCE
from rigs.pool import ALWAYS
from rigs.waiting import wait_until

pytestmark = [pytest.mark.needs("gcc"), pytest.mark.needs("bubblewrap")]
MISSING = "No such file or directory"
READ_ONLY = "Read-only file system"


def submit(alice, errands, commands=""):
    alice.run("compile", "gcc", "-w", SOURCE, "-o", "errands")
    lines = f"universe = standard\nexecutable = errands\narguments = {' '.join(errands)}"
    alice.write("job.sub", f"{lines}\noutput = out\nerror = err\nlog = job.log\n{commands}\nqueue\n")
    alice.run("submit", "job.sub")


def test_a_job_works_on_its_submit_folder_and_the_changes_arrive_at_the_end(pool, tmp_path):
    alice, desk = pool.researcher("alice"), pool.workstation("desk")
    for name in ("input", "diary", "old", "junk", ".secret", "set/a", "set/b", "tree/x/y", "swap", "full/f", "shy"):
        alice.write(name, name)
    (outside := tmp_path / "outside").mkdir()
    (outside / "private").write_text("private")
    (alice.folder / "leak").symlink_to(outside / "private")
    alice.write("trap/bait", "bait")
    untouched = (alice.folder / "input").stat()
    errands = {
        "read:input": "input",
        "read:nothing": MISSING,
        "read:.secret": MISSING,
        "read:leak": MISSING,
        "add:diary:+more": "",
        "move:old:new": "",
        "read:old": MISSING,
        "remove:junk": "",
        "size:junk": MISSING,
        "remove:full": "Directory not empty",
        "mkdir:set": "File exists",
        "list:set": "a,b,",
        "enter:set": "",
        "size:a": "5",
        "enter:..": "",
        "move:tree:moved": "",
        "read:moved/x/y": "tree/x/y",
        "remove:swap": "",
        "mkdir:swap": "",
        "add:swap/in:side": "",
        "size:trap/none": MISSING,
        "move:trap:trap2": "",
        f"link:{outside}:trap": "",
        "read:trap/bait": MISSING,
        "move:shy:.shy": "",
        "await:.go": "",
    }
    submit(alice, errands)
    wait_until(lambda: any((each / "work/trap").is_symlink() for each in desk.scratch_folders()), desk.log)
    assert (alice.read("diary"), alice.read("old"), alice.read("junk")) == ("diary", "old", "junk")
    desk.tell_job(".go")
    alice.run("wait", "1")
    assert dict(zip(errands, alice.read("out").split(";\n"), strict=False)) == errands
    expected = {"diary": "diary+more", "new": "old", "moved/x/y": "tree/x/y", "swap/in": "side", "set/b": "set/b"}
    expected["shy"] = "shy"
    assert {name: alice.read(name) for name in expected} == expected
    assert not any((alice.folder / name).exists() for name in ("old", "junk", "tree", ".idlepool-files"))
    assert (alice.folder / "input").stat().st_ino == untouched.st_ino
    assert [path.name for path in outside.iterdir()] == ["private"]


@pytest.mark.slow
def test_a_job_waits_for_an_absent_shadow_and_takes_its_changes_to_the_next_machine(pool):
    alice = pool.researcher("alice")
    first = pool.workstation("first", ALWAYS.replace("START = True", "START = TARGET.NumJobStarts == 0"))
    for name in ("diary", "junk", "late"):
        alice.write(name, name)
    submit(alice, ["add:diary:+more", "remove:junk", "add:ready:yes", "await:.go", "read:late", "read:junk"])
    wait_until(lambda: list(first.scratch_root.glob("*/work/ready")), first.log)
    alice.dismiss_shadow()
    first.tell_job(".go")
    alice.wait_for_job(WaitingForFile="late")
    assert "waiting for 'late' from the computer that submitted it" in pool.manager.run("why", "1.0")
    pool.workstation("second")
    with alice.client() as client:  # The command would summon the shadow.
        client.act(Action("vacate", Selection()))
    alice.wait_for_job(WaitingForFile="late", RemoteHost="second", NumCkpts=1)
    summon_shadow(alice.home)
    alice.run("wait", "1")
    assert alice.read("out") == f";\n;\n;\n;\nlate;\n{MISSING};\n"
    assert (alice.read("diary"), (alice.folder / "junk").exists()) == ("diary+more", False)


@pytest.mark.slow
def test_a_file_that_is_too_large_for_the_jobs_disk_can_be_looked_at_but_holds_the_job_once_opened(pool):
    alice = pool.researcher("alice")
    pool.workstation("desk")
    os.truncate(alice.write("large", ""), 300 << 20)
    submit(alice, ["await:large", "size:large", "read:large"], "request_disk = 128M")
    assert "raise request_disk" in alice.wait_for_job(JobStatus=5)["HoldReason"]
    wait_until(lambda: (alice.folder / "out").exists() and alice.read("out") == f";\n{300 << 20};\n", alice.jobs)


@pytest.mark.slow
def test_a_job_reads_what_its_submit_file_names_outside_its_folder_on_one_machine_and_the_next(pool):
    alice = pool.researcher("alice")
    first = pool.workstation("first", ALWAYS.replace("START = True", "START = TARGET.NumJobStarts == 0"))
    for name in ("../set/a", "../set/sub/b", "../set/.secret", "../fed", "../private", "../../table", "looked"):
        alice.write(name, name)
    table = alice.folder.parent.parent / "table"
    errands = {
        "size:looked": "6",
        "size:../set/a": "8",
        "read:../set/a": "../set/a",
        f"read:{table}": "../../table",
        f"link:{table}:short": "",
        "read:../private": MISSING,
        "read:../set/../private": MISSING,
        "read:../set/.secret": MISSING,
        "add:../set/a:more": READ_ONLY,
        "add:../set/new:more": READ_ONLY,
        "remove:../set/a": READ_ONLY,
        "move:../fed:mine": READ_ONLY,
        "remove:table": "",
        "add:ready:yes": "",
        "await:.go": "",
        "list:../set": "a,sub,",
        "read:../set/sub/b": "../set/sub/b",
        "read:../fed": "../fed",
        "read:short": "../../table",
        "read:table": MISSING,
        "add:looked:+more": "",
    }
    submit(alice, errands, f"input = ../fed\ntransfer_input_files = ../set, {table}")
    wait_until(lambda: list(first.scratch_root.glob("*/work/ready")), first.log)
    second = pool.workstation("second")
    alice.run("vacate", "1")
    alice.wait_for_job(RemoteHost="second", NumCkpts=1, NumJobStarts=2)
    second.tell_job(".go")
    alice.run("wait", "1")
    assert dict(zip(errands, alice.read("out").split(";\n"), strict=False)) == errands
    assert (alice.read("../set/a"), alice.read("looked")) == ("../set/a", "looked+more")
    assert not list(alice.folder.glob(".*"))


@pytest.mark.slow
def test_a_fetch_outlasts_the_death_of_the_manager(pool):
    alice, desk = pool.researcher("alice"), pool.workstation("desk", f"{ALWAYS}\nMaxTransferRate = 2 MB/s\n")
    alice.write("data", text := os.urandom(1 << 20).hex())
    submit(alice, ["digest:data"])
    drafts = partial(desk.scratch_root.glob, "*/arriving-*")
    (draft,) = wait_until(lambda: [each for each in drafts() if each.stat().st_size], desk.log)
    pool.manager.kill()
    assert draft.stat().st_size < len(text)
    desk.set_policy(ALWAYS)
    pool.manager.start()
    alice.run("wait", "1")
    assert alice.read("out") == f"{int.from_bytes(text.encode()) % 1_000_000_007};\n"
    assert alice.events() == [0, 1, 5]
