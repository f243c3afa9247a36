"""A workstation names the files, but only the submit says where they may go."""

from contextlib import closing

import msgspec
import pytest

from idlepool.protocol.files import Outputs
from idlepool.submitter.destination import Destination
from idlepool.submitter.ledger import Ledger


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "thesis").write_text("mine")
    yield tmp_path / "outside"
    assert {path.name: path.read_text() for path in (tmp_path / "outside").iterdir()} == {"thesis": "mine"}


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "..", ".", "", "a//b", "a/", "a\0b"])
def test_a_name_that_leads_outside_cannot_even_be_received(name):
    with pytest.raises(msgspec.ValidationError, match="leads outside"):
        msgspec.json.decode(msgspec.json.encode({"files": [{"name": name}]}), type=Outputs)


@pytest.mark.parametrize(
    ("link", "target", "name", "permitted"),
    [
        ("link", ".", "link/thesis", {}),
        ("link", ".", "link/new/file", {}),
        ("link", "absent", "link/file", {}),
        ("results/link", ".", "results/link/thesis", {"wanted": ["results"]}),
        ("kept/link", ".", "results/link/thesis", {"remaps": {"results": "kept"}}),
    ],
)
def test_no_output_goes_through_a_link_to_a_folder(submitter, outside, link, target, name, permitted):
    (submitter.folder / link).parent.mkdir(exist_ok=True)
    (submitter.folder / link).symlink_to(outside / target)
    assert link in submitter.deliver(submitter.job(outputs=[name], **permitted)).failed[1, 0]


@pytest.mark.parametrize("kind", ["symlink_to", "hardlink_to"])
def test_a_link_to_a_file_is_replaced_and_its_target_kept(submitter, outside, kind):
    getattr(submitter.folder / "data", kind)(outside / "thesis")
    submitter.deliver(submitter.job(outputs=["data"]))
    assert submitter.files()["data"] == "data"


def test_a_link_that_the_submit_names_is_followed(submitter, tmp_path):
    (tmp_path / "big-disk").mkdir()
    (submitter.folder / "results").symlink_to(tmp_path / "big-disk")
    submitter.deliver(submitter.job(outputs=["results/a"], wanted=["results"]))
    assert (tmp_path / "big-disk" / "a").read_text() == "results/a"


@pytest.mark.parametrize(
    ("permitted", "written"),
    [
        ({}, {"a", "ab", "d/x"}),
        ({"wanted": []}, set()),
        ({"wanted": ["a", ".profile"]}, {"a", ".profile"}),
        ({"wanted": ["d/"]}, {"x"}),
        ({"wanted": ["a"], "remaps": {"a": "new/b", "ab": "c"}}, {"new/b"}),
    ],
)
def test_only_what_the_submit_permits_is_written(submitter, permitted, written):
    receipt = submitter.deliver(submitter.job(outputs=["a", "ab", "d/x", ".profile", ".ssh/config"], **permitted))
    assert not receipt.failed
    assert set(submitter.files()) == {"out.1", *written}


def test_an_output_replaces_neither_the_program_nor_the_log(submitter):
    (submitter.folder / "job.sh").write_text("mine")
    submitter.deliver(submitter.job(outputs=["job.sh", "job.log"], spared=(str(submitter.folder / "job.sh"),)))
    beside = {"job.sh.from-job-1.0": "job.sh", "job.log.from-job-1.0": "job.log"}
    assert submitter.files() == {"job.sh": "mine", "out.1": "stdout", **beside}
    assert submitter.events() == [(0, 1), (12, 1)]


def test_a_log_that_was_named_through_a_link_is_spared_too(submitter, tmp_path):
    (tmp_path / "shortcut").symlink_to(submitter.folder)
    submitted, ended = submitter.job(outputs=["job.log"], log=str(tmp_path / "shortcut" / "job.log"))
    submitter.deliver([submitted])
    submitter.deliver([ended])
    assert submitter.events() == [(0, 1), (12, 1)]


def test_another_spelling_is_spared_where_the_disk_takes_it_for_the_same_file(submitter):
    for name in ("job.sh", "other.sh"):
        (submitter.folder / name).write_text("mine")
        (submitter.folder / name.upper()).hardlink_to(submitter.folder / name)  # All that such a disk would show.
    submitter.job(2, spared=(str(submitter.folder / "other.sh"),))
    submitter.deliver(submitter.job(outputs=["JOB.SH", "OTHER.SH"], spared=(str(submitter.folder / "job.sh"),)))
    assert {name for name, text in submitter.files().items() if text != "mine"} == {
        *("out.1", "JOB.SH.from-job-1.0", "OTHER.SH.from-job-1.0")
    }


def test_no_output_goes_into_idlepools_own_folder_unless_the_job_lives_there(submitter):
    state = submitter.home.state
    submitter.deliver(submitter.job(outputs=["home/policy.conf", "home/new/x", "a"], folder=str(state.parent)))
    assert (state.parent / "a").exists() and [path.name for path in state.iterdir()] == ["shadow"]
    submitter.deliver(submitter.job(2, outputs=["policy.conf", "shadow/pid", "a"], folder=str(state)))
    assert {path.name for path in state.iterdir()} == {"shadow", "a"} and not (state / "shadow/pid").exists()


@pytest.mark.parametrize(
    ("before", "permitted"), [(None, {}), ("inner.dag", {}), ("of an earlier run", {"wanted": ["inner.dag"]})]
)
def test_a_node_may_write_a_file_of_its_dag_that_is_absent_or_unchanged_or_named(submitter, before, permitted):
    if before:
        (submitter.folder / "inner.dag").write_text(before)
    submitter.job(2, workflow=(str(submitter.folder / "inner.dag"),))
    assert not submitter.deliver(submitter.job(outputs=["inner.dag"], **permitted)).failed
    assert submitter.files() == {"out.1": "stdout", "inner.dag": "inner.dag"}


@pytest.mark.parametrize("size", [3, 3000])
def test_every_stream_of_a_sweep_is_spared_and_so_is_what_one_links_to(submitter, size):
    folder = submitter.folder
    (folder / "s.1").symlink_to("target")
    with closing(Ledger(submitter.home)) as ledger:
        ledger.record({2: [Destination(str(folder), str(folder / f"s.{proc}")) for proc in range(size)]}, 0)
    spared, free = ["s.0", f"s.{size - 1}", "target"], ["s.", f"s.{size}"]
    submitter.deliver(submitter.job(outputs=spared + free))
    assert set(submitter.files()) == {"out.1", *free, *(f"{name}.from-job-1.0" for name in spared)}


def test_what_a_spared_name_has_come_to_link_to_is_spared(submitter):
    deliveries = submitter.job(outputs=["real.sh"], spared=(str(submitter.folder / "job.sh"),))
    (submitter.folder / "real.sh").write_text("mine")
    (submitter.folder / "job.sh").symlink_to("real.sh")
    submitter.deliver(deliveries)
    assert submitter.files()["real.sh"] == "mine" and submitter.files()["real.sh.from-job-1.0"] == "real.sh"
