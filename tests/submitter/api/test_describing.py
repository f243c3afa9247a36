from pathlib import Path

import pytest

from idlepool import SubmitError, Template
from idlepool.classad import ClassAd, parse
from idlepool.formats.arguments import split_arguments, split_environment
from idlepool.manager.schedd.match_values import filled_in
from idlepool.submitter.api.describing import source_of
from idlepool.submitter.submitting import dry_run

AWKWARD = ["", " a b ", "it's", '"q"', "$(HOME)", "$ENV(HOME)", "$$(Name)", "$$$(x)", "a\nqueue 9", "x # y", "end\\"]
AWKWARD += [")", "é,ü", "{0}", "$"]


def offered(commands, *, count=None, items=None, warnings=None):
    """The jobs, as a machine would get them."""
    said = []
    source = source_of({"executable": "/bin/sh", **commands}, count, items, said.append)
    jobs = [job for cluster in dry_run(source, said.append) for job in cluster.jobs()]
    assert said == (warnings or [])
    return [ClassAd.from_json(filled_in(job, ClassAd({"Name": "desk"}), 0)[0]) for job in jobs]


def test_values_stay_text():
    variables = {f"V{number}": text for number, text in enumerate(AWKWARD)}
    attributes = {f"+{name}": text for name, text in variables.items()}
    (job,) = offered({"arguments": AWKWARD, "environment": variables, **attributes})
    assert split_arguments(job["Arguments"]) == AWKWARD
    assert split_environment(job["Environment"]) == variables
    assert [job[name] for name in variables] == AWKWARD


def test_an_item_stays_one_word_of_text():
    jobs = offered({"arguments": [Template("$(item)"), Template("it's $(Process)")]}, items=AWKWARD)
    assert [split_arguments(job["Arguments"]) for job in jobs] == [[x, f"it's {n}"] for n, x in enumerate(AWKWARD)]


def test_each_row_is_queued_count_times_and_may_set_commands():
    rows = [{"request_cpus": 2, "tag": "a"}, {"tag": "b", "request_cpus": 3}]
    jobs = offered({"batch_name": Template("$(tag)$(Step)")}, count=2, items=rows)
    assert [(job["RequestCpus"], job["JobBatchName"]) for job in jobs] == [(2, "a0"), (2, "a1"), (3, "b0"), (3, "b1")]


def test_pythons_values_become_the_commands_values():
    (job,) = offered({"hold": True, "rank": None, "+Sum": parse("1 + 2"), "+Size": 2.5, "input": Path(__file__)})
    assert (job["JobStatus"], job.evaluate("Sum"), job["Size"], job["In"]) == (5, 3, 2.5, __file__)


def test_a_list_for_an_attribute_is_a_classad_list():
    (job,) = offered({"+Tags": ["a", 1, AWKWARD], "+Nothing": []})
    assert (job.evaluate("Tags"), job.evaluate("Nothing")) == (["a", 1, AWKWARD], [])


def test_what_looks_like_a_macro_is_warned_of():
    warning = "batch_name: $(Process) is taken as plain text. To have it filled in, use idlepool.Template."
    assert offered({"batch_name": "n$(Process)"}, warnings=[warning])[0]["JobBatchName"] == "n$(Process)"


@pytest.mark.parametrize(
    ("description", "count", "items", "kind", "words"),
    [
        ("job.sub", None, None, SubmitError, "pass a pathlib.Path"),
        ({"queue": 5}, None, None, SubmitError, "pass count or items"),
        ({"transfer_input_files": ["a,b"]}, None, None, SubmitError, "has a comma"),
        ({"output": b"x"}, None, None, TypeError, "not bytes"),
        (None, None, None, TypeError, "a description is a mapping"),
        ({}, 0, None, ValueError, "1 or more"),
        ({}, None, [], SubmitError, "from 1 to"),
        ({}, None, "abc", TypeError, "must be a list"),
        ({}, None, [{"a": 1}, {"b": 2}], SubmitError, "item 1 has the keys"),
        ({}, None, [{"a b": 1}], SubmitError, "cannot name macros"),
    ],
)
def test_a_mistake_is_named(description, count, items, kind, words):
    with pytest.raises(kind, match=words):
        source_of(description, count, items, print)
