import pytest

from idlepool.home import Home
from idlepool.protocol.files import FileEntry
from idlepool.protocol.ids import JobId
from idlepool.submitter.destination import Destination
from idlepool.submitter.served_folder import ServedFolder

JOB = JobId(1, 0)


@pytest.fixture
def top(tmp_path):
    top = tmp_path / "job"
    for name in ("data", "sub/deep", ".secret", "sub/.git/config", "state/token", "job.log", "job.sub", "../outside"):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(name)
    for name, target in {"out": "../outside", "up": "..", "alias": "data", "sly": ".secret", "sub/loop": ".."}.items():
        (top / name).symlink_to(target)
    return top


def served(top, **changes):
    record = {"log": str(top / "job.log"), "spared": (str(top / "job.sub"),), "is_served": True} | changes
    return ServedFolder(Destination(str(top), **record), Home.at(top / "state"))


@pytest.mark.parametrize(
    "name",
    [
        *("../outside", "sub/../data", "/etc/passwd", "a\0b", ".secret", "sub/.git/config"),
        *("out", "up/outside", "up/job/data", "sly", "sub/loop", "state/token", "job.log"),
    ],
)
def test_what_is_not_the_jobs_is_not_served(top, name):
    assert served(top).find(name) is None


def test_a_listing_shows_only_what_is_served(top):
    assert [entry.name for entry in served(top).listing("")] == ["alias", "data", "job.sub", "sub"]
    assert served(top).find("alias") == top / "data"


def test_what_the_submit_file_names_is_served_for_reading_and_nothing_beside_it(top):
    (top.parent / ".hidden").write_text("")
    (top.parent / "plain").symlink_to(".hidden")
    folder = served(top, named=("../outside", "../.hidden", "../plain", str(top)))
    assert folder.find(".idlepool-named/0") == top.parent / "outside"
    assert [entry.name for entry in folder.listing(".idlepool-named/3")] == ["alias", "data", "job.sub", "sub"]
    refused = ("", "/1", "/2", "/4", "/-1", "/0/..", "/3/out", "/3/sly", "/3/.secret", "/3/state/token", "/3/job.log")
    assert [name for name in refused if folder.find(f".idlepool-named{name}")] == []
    folder.remove(JOB, [FileEntry.of(top.parent / "outside", ".idlepool-named/0")])
    assert (top.parent / "outside").exists()


def test_a_job_of_another_universe_can_neither_read_nor_remove(top):
    folder = served(top, is_served=False)
    folder.remove(JOB, [FileEntry.of(top / "data", "data")])
    assert (folder.find("data"), folder.listing(""), (top / "data").exists()) == (None, (), True)


def test_a_removal_takes_only_what_the_job_saw_and_may_be_repeated(top):
    kept = ["data", ".secret", "out", "job.sub", "state/token"]
    removed = [FileEntry("sub", is_folder=True), *(FileEntry.of(top / name, name) for name in (*kept, "sub/deep"))]
    (top / "data").write_text("edited since")
    for _ in range(2):
        served(top).remove(JOB, removed)
        assert all((top / name).exists() for name in (*kept, "sub"))
        assert not (top / "sub/deep").exists()
