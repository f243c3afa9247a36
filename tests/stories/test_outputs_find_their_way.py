"""Outputs that go home by other names, to the web, or nowhere because the job runs in a shared folder."""

import tempfile
from pathlib import Path

import pytest

from idlepool.protocol.ids import HoldCode, JobStatus
from rigs.pool import ALWAYS
from rigs.web_server import web_server


def test_folders_come_home_and_what_cannot_is_named(pool):
    pool.workstation("desk")
    researcher = pool.researcher()
    researcher.write("in/deep", "")
    script = "ls in; mkdir -p a/b empty .cache; echo x > a/b/x; touch .cache/y; ln -s b a/link; exit $1"
    each = (
        'arguments = 0\ntransfer_output_remaps = "a = first"',
        'arguments = 0\ntransfer_input_files = in/deep\ntransfer_output_remaps = ""\n'
        "transfer_output_files = a/b/x\npreserve_relative_paths = true",
        'arguments = 3\ntransfer_output_remaps = "a = failed"\nwhen_to_transfer_output = ON_SUCCESS',
    )
    researcher.submit_script(script, queue="\n".join(f"{commands}\nqueue" for commands in each))
    researcher.run("wait", "1", "--timeout", "60")
    assert researcher.read("first/b/x") == researcher.read("a/b/x") == "x\n"
    assert {path.name for path in researcher.folder.iterdir() if path.is_dir()} == {"first", "a", "empty", "in"}
    assert researcher.read("out.1") == "deep\n"
    left = {job["ProcId"]: job.get("OutputsLeftBehind") for job in researcher.json("history")}
    assert left[0].startswith("Left behind: .cache (hidden), a/link (a link).")
    assert "Left behind: .cache (hidden), a/link (a link)" in researcher.read("job.log")
    assert left[1] is None
    assert "exit code 3" in left[2]


@pytest.mark.needs("bubblewrap")
@pytest.mark.slow
def test_a_workstation_that_grants_the_network_moves_a_jobs_urls(pool):
    researcher = pool.researcher()
    with web_server() as server:
        server.files["/in%20put"] = b"fetched\n"
        script = 'mkdir d; cat "in put" | tee sent "d/a b" kept'
        remaps = f"sent = {server.url}/one?key=1; d = {server.url}/all/"
        urls = f'transfer_input_files = {server.url}/in%20put\ntransfer_output_remaps = "{remaps}"'
        pool.workstation("closed")
        researcher.submit_script(script, urls)
        assert "does not grant the network" in researcher.wait_for_job(JobStatus=JobStatus.IDLE)["IdleReason"]
        pool.workstation("open", f"{ALWAYS}AllowNetwork = True\n")
        researcher.run("wait", "1", "--timeout", "60")
        assert server.files["/one?key=1"] == server.files["/all/d/a%20b"] == b"fetched\n"
        assert researcher.read("kept") == "fetched\n"
        assert not {"sent", "d", "in put"} & {path.name for path in researcher.folder.iterdir()}

        researcher.submit_script("echo said; echo made > made", f"output_destination = {server.url}/$(Cluster)")
        researcher.run("wait", "2", "--timeout", "60")
        assert (server.files["/2/made"], server.files["/2/out.0"]) == (b"made\n", b"said\n")
        assert researcher.read("out.0") == "said\n" and not (researcher.folder / "made").exists()

        researcher.submit_script("", f"transfer_input_files = {server.url}/absent?token=hush")
        held = researcher.wait_for_job(HoldReasonCode=HoldCode.TRANSFER_INPUT_ERROR)
        assert held["HoldReason"] == f"cannot fetch {server.url}/absent: the server answered 404 Not Found"

        server.answers = [(403,)]
        researcher.submit_script("touch sent spared", f'transfer_output_remaps = "sent = {server.url}/x?token=hush"')
        assert "403 Forbidden" in researcher.refused("wait", "4", "--timeout", "60")
        assert (researcher.folder / "spared").exists() and "hush" not in researcher.read("job.log")


@pytest.mark.needs("bubblewrap")
def test_a_job_that_transfers_nothing_runs_in_its_granted_folder(pool):
    researcher = pool.researcher()
    with tempfile.TemporaryDirectory() as shared:
        researcher.folder = Path(shared)
        researcher.folder.chmod(0o777)  # A root agent's jobs run as nobody.
        researcher.write("data", "shared\n")
        researcher.write("job.sh", "").chmod(0o755)
        pool.workstation("lab", f"{ALWAYS}WritableFolders = {shared}\n")
        researcher.submit_script("pwd; cp data result", "should_transfer_files = NO")
        researcher.run("wait", "1", "--timeout", "60")
        assert (researcher.read("out.0"), researcher.read("result")) == (f"{shared}\n", "shared\n")
