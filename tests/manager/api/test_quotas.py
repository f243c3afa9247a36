import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.api import Action, DeliveryRequest, Role, Selection
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.files import SMALL_FILE_BYTES, FileEntry, Outputs
from idlepool.protocol.storage import SetQuota, Storage, set_quota, storage
from rigs.api_callers import download, entry_for, played_agent, refusal, submit, upload
from rigs.waiting import wait_until

QUOTA = 1000


@pytest.fixture(autouse=True)
def name(shared_pool, alice):
    (own,) = storage(alice)
    with shared_pool.manager.client(Role.ADMIN) as admin:
        set_quota(admin, SetQuota(own.name, QUOTA))
    return own.name


def deliver(client):
    events = client.deliveries(DeliveryRequest(0, 0)).deliveries
    client.deliveries(DeliveryRequest(0, 0, [(each.job, each.number) for each in events]))


def test_a_user_may_fill_the_quota_and_not_a_byte_more(alice, bob, tmp_path):
    submit(alice, files=(upload(alice, tmp_path, b"a" * (QUOTA - 1)), upload(alice, tmp_path, b"b")))
    assert "past your quota of 1000 B" in str(refusal(upload, alice, tmp_path, b"c"))
    upload(bob, tmp_path, b"c" * 2 * QUOTA)


def test_files_are_refused_before_they_are_sent(alice, tmp_path):
    refusal(alice.upload, tmp_path / "never read", FileEntry("data", "1" * 64, SMALL_FILE_BYTES + 1))
    hashes = ["1" * 64, "2" * 64]
    assert alice.missing_files(hashes, [QUOTA - 1, 1]) == hashes
    assert "quota" in str(refusal(alice.missing_files, hashes, [QUOTA, 1]))


def test_what_no_job_needs_makes_way_and_what_one_needs_stays(alice, bob, name, tmp_path):
    kept, old = upload(alice, tmp_path, b"k" * 100), upload(alice, tmp_path, b"o" * 800)
    upload(bob, tmp_path, b"o" * 800)
    submit(alice, files=(kept,))
    gone = submit(alice, files=(old,))
    assert storage(alice) == [Storage(name, QUOTA, inputs=900)]
    alice.act(Action("remove", Selection(constraint=f"ClusterId == {gone}")))
    deliver(alice)
    assert storage(alice) == [Storage(name, QUOTA, inputs=100)]
    upload(alice, tmp_path, b"n" * 900)
    assert refusal(download, alice, old).status == 404
    assert (download(alice, kept), download(bob, old)) == (b"k" * 100, b"o" * 800)


def test_a_result_is_kept_past_the_quota_and_no_job_starts_until_it_is_home(shared_pool, alice, name, desk, tmp_path):
    result = b"r" * 5 * QUOTA
    with desk.client(Role.MACHINE) as machine, played_agent(desk) as agent:
        submit(alice, runs_on=desk.name)
        attempt = agent.hear(channel.Offer).attempt
        agent.say(channel.Report(attempt, 1, 0, channel.Started()))
        saved = Generation(1, Outputs(files=(upload(machine, tmp_path, b"c" * 50, attempt),)), 1)
        agent.say(channel.Report(attempt, 2, 0, channel.Checkpointed(saved, RunUsage())))
        wait_until(lambda: storage(alice) == [Storage(name, QUOTA, checkpoints=50)], "the checkpoint to count")
        agent.finish(attempt, Outputs(files=(upload(machine, tmp_path, result, attempt),)))

        def review_now():
            with shared_pool.manager.client(Role.ADMIN) as admin:
                set_quota(admin, SetQuota(name, QUOTA))

        review_now()
        assert storage(alice)[0].results == len(result)
        second = submit(alice, runs_on=desk.name)
        assert "past your quota" in alice.jobs(Selection())[-1]["IdleReason"]
        refusal(upload, alice, tmp_path, b"more")
        assert download(alice, entry_for("data", result)) == result
        deliver(alice)
        review_now()
        assert agent.hear(channel.Offer).attempt.cluster == second


def test_the_command_shows_and_sets_quotas_and_submit_obeys(shared_pool):
    carol = shared_pool.researcher("carol")
    assert "1.5 KiB" in shared_pool.manager.run("quota", "--set", "1.5k", "--user", "carol")
    carol.write("data", "x" * 2048)
    carol.write("job.sub", "executable = /bin/true\ntransfer_executable = false\ntransfer_input_files = data\nqueue\n")
    assert "2 KiB more would take you past your quota of 1.5 KiB" in carol.refused("submit", "job.sub")
    assert [(each["Name"], each["Quota"]) for each in carol.json("quota")] == [("carol", 1536)]
    assert "with its unit" in shared_pool.manager.refused("quota", "--set", "200")
