"""What a real manager serves, and tells, of the files that a job brings or waits for."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from idlepool.protocol import channel
from idlepool.protocol.api import Role
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.remote_files import NAMED_FOLDER, Answer, Question, Reply
from rigs.api_callers import download, played_agent, refusal, submission, submit, upload
from rigs.described_software import FOR_LINUX, LINUX, environment


def test_a_workstation_may_fetch_only_its_own_platforms_parts(alice, desk, tmp_path):
    ours, theirs = (upload(alice, tmp_path, content) for content in (b"for Linux", b"for Windows"))
    software = environment("WINDOWS", parts=(theirs,)), environment(parts=(ours,))
    with desk.client(Role.MACHINE) as own, played_agent(desk, LINUX) as agent:
        submit(alice, runs_on=desk.name, software=software)
        attempt = agent.hear(channel.Offer).attempt
        assert download(own, ours, attempt) == b"for Linux"
        assert refusal(download, own, theirs, attempt).status == 404


def test_an_offer_brings_the_first_few_small_inputs(alice, desk, tmp_path):
    contents = [bytes(8193), bytes(8192), *(b"small %d" % number for number in range(4))]
    files = [replace(upload(alice, tmp_path, each), name=f"in{number}") for number, each in enumerate(contents)]
    with played_agent(desk) as agent:
        submit(alice, runs_on=desk.name, files=tuple(files))
        assert agent.hear(channel.Offer).enclosed == {files[n].sha256: contents[n] for n in range(1, 5)}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"software_sets": [(FOR_LINUX,)]}, "has not been uploaded"),
        ({"input_sets": [Inputs(software=(FOR_LINUX,))]}, "not among its cluster's"),
        ({"software_set_of": [1]}, "not among its cluster's"),
        ({"software_set_of": [0, 0]}, "not among its cluster's"),
    ],
)
def test_software_that_is_not_all_there_is_refused(alice, changes, cause):
    prepared = submission(alice)
    assert cause in refusal(alice.submit, replace(prepared, clusters=[replace(prepared.clusters[0], **changes)])).cause


def test_why_names_an_awaited_file_as_its_user_wrote_it_in_both_forms(shared_pool, desk):
    researcher = shared_pool.researcher("waiter")
    with researcher.client() as user, desk.client(Role.MACHINE) as own, played_agent(desk) as agent:
        number = submit(user, runs_on=desk.name, Iwd="/home/waiter", TransferInput="../one, near, /data/two/")
        attempt = agent.hear(channel.Offer).attempt
        agent.say(channel.Report(attempt, 1, time.time(), channel.Started()))
        question = Question(attempt, f"{NAMED_FOLDER}/1/table.csv")
        with ThreadPoolExecutor() as threads:
            asked = threads.submit(own.call, "remote-files/ask", question, Answer | None)
            researcher.wait_for_job(WaitingForFile="/data/two/table.csv")
            plain, told = shared_pool.manager.run("why", number), shared_pool.manager.json("why", number)
            user.call("remote-files/reply", Reply(question, Answer()), type(None))
            asked.result()
    ((warning,),) = (entry["warnings"] for entry in told)
    assert (warning["job"], warning["file"]) == ([number, 0], "/data/two/table.csv")
    assert "waiting for '/data/two/table.csv'" in warning["text"]
    assert f"Job {number}.0 {warning['text'].removeprefix('It ').removesuffix('.')}" in plain
