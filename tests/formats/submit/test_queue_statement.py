import os

import pytest

from idlepool.formats.submit import MAX_JOBS

FILES = {
    "rows.txt": "\ufeff1,2\r\n\r\n,,\r\n3 4, 5\r\n#6\r\n",
    "table.csv": 'x,y\r\n"a, b",1\r\nc\r\n',
    "b.dat": "b",
    "a10.dat": "a",
    "C.dat": "c",
    ".hidden.dat": "h",
    "d.dat/": "",
}


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("queue", ["|"]),
        ("n = 2\nQUEUE $(n) * 2 - 1", ["|"] * 3),
        ("queue x in (a, b c,d)", ["a|", "b|", "c|", "d|"]),
        ("queue x in a b", ["a|", "b|"]),
        ("queue 2 X IN(a b)", ["a|", "a|", "b|", "b|"]),
        ("queue x in (a\n  # no\n\n b, c\n)", ["a|", "b|", "c|"]),
        ("queue x,y in (a 1)", ["a|", "1|"]),
        ("queue x in [1:3] (a b c d)", ["b|", "c|"]),
        ("queue x in [-3::2] (a b c d)", ["b|", "d|"]),
        ("queue x from (a b)", ["a b|"]),
        ("queue x, y from (\n a , b, c\n d\te\n ,f\n)", ["a|b, c", "d|e", "|f"]),
        ("queue x y from (\na b\x1fc\n)", ["a b|c"]),
        ("base = in\nqueue 2 x from (\n$(base)_$(Step)\n)", ["in_0|", "in_1|"]),
        ("queue x,y from rows.txt", ["1|2", "3|4, 5", "#6|"]),
        ("queue x from [1:2] rows.txt", ["3 4, 5|"]),
        ("queue from table table.csv", ["a, b|1", "c|"]),
        ("queue from table (\nx,y,\n1,2,\n)", ["1|2"]),
        ("queue x from table.csv", ["x,y|", '"a, b",1|', "c|"]),
        ("queue x matching *.dat", ["C.dat|", "a10.dat|", "b.dat|", "d.dat/|"]),
        ("queue x matching files (b*, [ab]*.dat)", ["b.dat|", "a10.dat|"]),
        ("queue x matching [ab]*.dat", ["a10.dat|", "b.dat|"]),
        ("queue x matching dirs *", ["d.dat/|"]),
        ("queue x in ({0} {x})", ["{0}|", "{x}|"]),
        ("x = kept\nqueue x in (a)\nqueue", ["a|", "kept|"]),
    ],
)
def test_each_form_of_queue(folder, statement, expected):
    folder.add(FILES)
    assert [job["JobBatchName"] for job in folder.jobs(f"batch_name = $(x)|$(y)\n{statement}")] == expected


def test_counters(folder):
    text = "arguments = $(JobId) $(Cluster) $(Process) $(Step) $(Row) $(ItemIndex) $(Item)\nqueue 2 in [1:] (a b c)"
    assert [" ".join(words) for words in folder.arguments(text)] == [
        "7.0 7 0 0 1 1 b",
        "7.1 7 1 1 1 1 b",
        "7.2 7 2 0 2 2 c",
        "7.3 7 3 1 2 2 c",
    ]


def test_a_files_own_macro_hides_a_counter(folder):
    assert folder.arguments("step = train\narguments = $(Step)\nqueue 2") == [["train"], ["train"]]


def test_a_variable_may_be_a_command(folder):
    assert folder.arguments("queue arguments from (\n-a 1\n-b 2\n)") == [["-a", "1"], ["-b", "2"]]


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("arguments = x", "no `queue` statement"),
        ("queue = 5", "no equals sign"),
        ("qeueu 5", "Did you mean `queue`?"),
        ("queue five", "`five` is not a number of jobs"),
        ("queue -1", "not a number of jobs"),
        ("queue 5 # five", "A comment needs a line of its own"),
        ("queue x in (a b) # two", "A comment needs a line of its own"),
        ('queue from table (\na\n"1\n2\n)', "runs over a line"),
        ("queue 0", "makes no jobs"),
        ("queue x matching *.none", "makes no jobs"),
        ("queue x in", "nothing follows `in`"),
        ("queue x,X in (a)", "same name"),
        ("queue x in [::-1] (a b)", "step"),
        ("queue x in [1] (a b)", "slice"),
        ("queue x from (\na", "never closed"),
        ("queue x from nosuch.txt", "nosuch.txt"),
        ("queue x from ls |", "cannot come from a command"),
        ("queue from table (\na;b\n)", "cannot name a variable"),
        ("queue from table (\na\n1,2\n)", "more values"),
        ("queue 1000000000000", f"at most {MAX_JOBS:,}"),
        (f"queue {MAX_JOBS} in (a b)", f"at most {MAX_JOBS:,}"),
    ],
)
def test_mistakes(folder, statement, said):
    mistake = folder.mistake(statement)
    assert said in str(mistake)
    assert (os.path.basename(mistake.file), mistake.line) == ("job.sub", 2)


def test_the_limit_counts_every_queue_statement(folder):
    assert folder.mistake(f"queue {MAX_JOBS}\nqueue").line == 3


@pytest.mark.parametrize(
    ("rows", "said"),
    [("x,y\n1,2", "looks like a heading"), ("1;2\n3;4", "no row has a value for `y`"), ('"a b",2', "quotes do not")],
)
def test_rows_from_a_spreadsheet_are_not_misread_in_silence(folder, rows, said):
    folder.add({"rows.csv": rows})
    folder.jobs("queue x,y from rows.csv")
    [warning] = folder.warnings
    assert warning.startswith("job.sub:2: ")
    assert said in warning


def test_a_heading_that_the_slice_skips_gets_no_warning(folder):
    folder.add({"rows.csv": "x,y\n1,2"})
    assert len(folder.jobs("queue x,y from [1:] rows.csv")) == 1
    assert folder.warnings == []


def test_values_that_are_too_long_for_so_many_jobs_are_refused_early(folder, monkeypatch):
    monkeypatch.setattr("idlepool.formats.submit.cluster.MAX_SUBMIT_BYTES", 1 << 20)
    mistake = folder.mistake(f'long = {"x" * 9000}\n+Note = "$(long)$(Process)"\nqueue {MAX_JOBS}')
    assert "over 1 MiB" in mistake.cause
