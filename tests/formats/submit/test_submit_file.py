import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from idlepool.classad import parse
from idlepool.errors import UserError
from idlepool.formats.macros import MacroTable
from idlepool.formats.submit.commands import BY_SPELLING, COMMANDS, Standing

CLEAN = "executable = prog\narguments = café $(Process)\nrequest_memory = 2 GB\noutput = out.$(Process)\nqueue 2\n"


def test_a_job_is_its_cluster_plus_what_differs(folder):
    [cluster] = folder.clusters("arguments = $(Process)\nqueue 2\npriority = 5\narguments = 0\nqueue 2")
    assert cluster.differences == [{}, {"Arguments": "1"}, {"JobPrio": 5}, {"JobPrio": 5}]
    assert [(job.to_json()["ClusterId"], job.to_json()["ProcId"]) for job in cluster.jobs()] == [
        (7, proc) for proc in range(4)
    ]


def test_an_attribute_that_one_job_lacks_is_not_shared(folder):
    jobs = folder.jobs("transfer_output_files = $(x)\nlog = log\nqueue x,y from (\na,1\n,1\na,1\n)\nlog =\nqueue")
    assert [job.get("TransferOutput", "absent") for job in jobs] == ["a", "absent", "a", "absent"]
    assert ["UserLog" in job for job in jobs] == [True, True, True, False]


def test_values_that_python_calls_equal_still_differ(folder):
    jobs = folder.jobs("+A = $(x)\nqueue x in (1 true 1.0)")
    assert [type(job["A"]) for job in jobs] == [int, bool, float]


def test_text_that_looks_like_an_expression_in_json_stays_text(folder):
    [cluster] = folder.clusters("arguments = /Expr($(Process))/\nqueue 2")
    assert [parse("Arguments").evaluate(job, None) for job in cluster.jobs()] == ["/Expr(0)/", "/Expr(1)/"]


def test_a_new_executable_starts_a_new_cluster(folder):
    folder.add({"other": "x"})
    jobs = folder.jobs(
        "queue\nexecutable = prog\nqueue\nexecutable = other\nqueue 0\nexecutable = $(x)\nqueue x in prog other"
    )
    assert [(job["ClusterId"], job["ProcId"], Path(job["Cmd"]).name) for job in jobs] == [
        (7, 0, "prog"),
        (7, 1, "prog"),
        (8, 0, "prog"),
        (8, 1, "other"),
    ]


def test_expanding_again_takes_new_cluster_ids_and_repeats_no_warning(folder):
    file = folder.read("arguments = $(Cluster)\nimage_size = 1\nqueue\nlog = late")
    assert [file.expand(lambda n=n: n)[0].ad.to_json()["Arguments"] for n in (1, 2)] == ["1", "2"]
    assert len(file.warnings) == 2
    assert "after the last `queue`" in file.warnings[0]


def test_functions_and_defaults_are_worked_out_for_each_job(folder):
    text = "n = $(Process) * 2\narguments = $INT(n,%02d) $Fn(f) $(g:none)\nqueue f,g from (\na.x 1\nb.y\n)"
    assert folder.arguments(text) == [["00", "a", "1"], ["02", "b", "none"]]


def test_each_job_draws_its_own_random_number(folder):
    drawn = folder.arguments("seed = $RANDOM_INTEGER(0,1000000000000)\narguments = $(seed)\nqueue 3")
    assert len({words[0] for words in drawn}) == 3


def test_a_plain_sweep_expands_no_more_macros_than_one_job(folder, monkeypatch):
    calls = []
    expand = MacroTable.expand
    monkeypatch.setattr(MacroTable, "expand", lambda *arguments: calls.append(1) or expand(*arguments))
    counts = []
    for jobs in (1, 500):
        calls.clear()
        folder.clusters(CLEAN.replace("queue 2", f"queue {jobs}"), head="")
        counts.append(len(calls))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace(" = ", "\t=\t").replace("\n", "  \n\n"),
        CLEAN.replace("executable", "EXECUTABLE").replace("queue", "Queue").replace("Process", "PROCESS").rstrip(),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_files_jobs(folder, saved):
    assert folder.jobs(saved, head="") == folder.jobs(CLEAN, head="")


def test_a_missing_or_misspelt_executable(folder):
    assert "no executable" in str(folder.mistake("queue", head=""))
    mistake = folder.mistake("executible = prog\nqueue", head="")
    assert (mistake.line, mistake.fix) == (1, "Did you mean `executable`?")


def test_a_mistake_in_an_included_file_names_that_file(folder):
    folder.add({"common.inc": "\nrequest_memory = 2 gigs\n"})
    mistake = folder.mistake("include : common.inc\nqueue")
    assert (Path(mistake.file).name, mistake.line) == ("common.inc", 2)


def test_no_command_is_passed_over_in_silence(folder):
    for command in COMMANDS.values():
        if command.standing is not Standing.WORKS and not command.name.endswith("_image"):
            folder.job(f"{command.name} = 7")
            said = folder.warnings if command.standing is Standing.NO_EFFECT else folder.unsupported
            assert [command.name in str(finding) for finding in said] == [True], command.name


def test_the_reference_names_every_command_that_works_or_is_refused():
    reference = (Path(__file__).parents[3] / "docs/submit-files.md").read_text(encoding="utf-8")
    wanted = [command.name for command in COMMANDS.values() if command.standing is not Standing.NO_EFFECT]
    assert [name for name in wanted if f"`{name}`" not in reference] == []


PIECES = st.sampled_from(
    [
        *"()[]{}\"'\\,;:=#$*|. \n\x1f\xa0",
        *["$(", "$$(", "$INT(", "$Fn(", "$(Process)", "$(x)", "x", "prog", "prog/", "1", "-1", "1e999", "2GB", "true"],
        *[" in ", " from ", " matching ", "table ", "[1:]", "undefined", "error", "a://b", "9" * 5000, "²", "İ"],
    ]
)
VALUES = st.lists(PIECES | st.text(st.characters(codec="utf-8", exclude_characters="/"), max_size=2), max_size=5).map(
    "".join
)
NAMES = st.sampled_from(
    [name for name, command in BY_SPELLING.items() if command.standing is Standing.WORKS] + ["+A", "x"]
)
LINES = st.builds("{} = {}".format, NAMES, VALUES) | VALUES.map("queue {}".format) | VALUES


@settings(derandomize=True, deadline=None, max_examples=400, suppress_health_check=list(HealthCheck))
@given(st.lists(LINES, max_size=3))
def test_any_text_gives_jobs_or_a_user_error(folder, lines):
    with contextlib.suppress(UserError):
        jobs = folder.jobs("\n".join([*lines, "queue x in (a 1)"]))
        assert json.loads(json.dumps(jobs, ensure_ascii=False, allow_nan=False).encode()) == jobs
