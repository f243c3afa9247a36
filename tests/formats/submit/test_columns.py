"""A sweep that is made a column at a time comes out just as it does a job at a time."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlepool.errors import UserError
from idlepool.formats.submit import stream_rules
from idlepool.formats.submit.job import Job
from rigs.submit_folder import SubmitFolder

COMMANDS = [
    "output = $(x)", "output = d/$(x)", "output = link/$(x)", "output = d/../$(x)", "output = o.$(Process)",
    "output = /dev/$(x)", "output = $(x).$(Step)", "error = $(x)", "error = d/$(y)", "error = o.$(Row)",
    "log = a", "log = d/b", "log = $(y)", "input = $(y)", "transfer_input_files = in", "initialdir = d",
    "initialdir = $(y)", "arguments = $(x) $(y)", 'arguments = "$(x)"', "arguments = $(y)", "shell = $(y)",
    "priority = $(x)", "batch_name = $(y)", "request_cpus = $(x)", "+Tag = $(x)", '+Tag = "$(y)"', "hold = $(y)",
    "+ImageSize = $(Process)", "+HoldReasonCode = $(Process)", "nice_user = $(x)",
]  # fmt: skip
FIELDS = [
    "a", "b", "c", "0", "1", "2", "1.0", "true", "in", "d", "d/a", "prog", "job.sub", "null", "/dev/null", "NUL", "..",
    "", "a b", "'", '"', "/Expr(1)/", "http://x/y", "{0}", "o.1",
]  # fmt: skip
fields = st.sampled_from(FIELDS[:6]) | st.sampled_from(FIELDS)
rows = st.lists(st.tuples(fields, fields).map("\x1f".join).map("z\x1f{}".format), min_size=2, max_size=4)
statements = st.builds(
    lambda commands, repeats, rows: "\n".join([*commands, f"queue {repeats} z,x,y from (", *rows, ")"]),
    st.lists(st.sampled_from(COMMANDS), min_size=1, max_size=3),
    st.sampled_from([1, 1, 2]),
    rows,
)


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    folder = SubmitFolder(tmp_path_factory.mktemp("sweeps"))
    folder.add({"in": "x", "d/in": "x"})
    (folder.path / "link").symlink_to("d")
    return folder


def outcome(folder, text):
    try:
        clusters = folder.clusters(text)
    except UserError as mistake:
        return str(mistake)
    jobs = [[sorted(map(repr, each.items())) for each in cluster.differences] for cluster in clusters]
    return jobs, [cluster.ad for cluster in clusters], folder.warnings, list(map(str, folder.unsupported))


@given(st.lists(statements, min_size=1, max_size=2).map("\n".join))
def test_columns_give_the_same_jobs_warnings_and_mistakes(sweeps, text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Job, "later_texts", lambda *_: None)
        job_by_job = outcome(sweeps, text)
    assert outcome(sweeps, text) == job_by_job


def test_a_plain_sweeps_streams_are_not_checked_a_job_at_a_time(sweeps, monkeypatch):
    checked, check = [], stream_rules._destination
    monkeypatch.setattr(stream_rules, "_destination", lambda job, name: checked.append(name) or check(job, name))
    jobs = sweeps.jobs("output = d/out.$(Process)\nerror = $(x).$(Step)\nqueue 2 x in (a b)")
    assert [(job["Out"], job["Err"]) for job in jobs] == [
        ("d/out.0", "a.0"), ("d/out.1", "a.1"), ("d/out.2", "b.0"), ("d/out.3", "b.1"),
    ]  # fmt: skip
    assert checked == ["output", "error", "log"]
