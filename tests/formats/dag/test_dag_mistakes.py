import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from idlepool.errors import UserError
from idlepool.formats.dag import Dag, Progress, draft, rescued, submission
from idlepool.formats.dag.dot import dot_lines
from idlepool.formats.dag.report import json_pieces, missing_files
from idlepool.formats.dag.statements import FORMS, MAX_LINE_CHARACTERS

START = "JOB align a.sub\nJOB B b.sub\nFINAL F f.sub\nSPLICE S s.dag\n"
SPLICED = {"s.dag": "JOB N n.sub"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("PARENT aling CHILD B", "there is no node `aling`. Did you mean `align`?"),
        ("RETRY b 1", "Did you mean `B`? Upper and lower case differ."),
        ("PARENT align, B CHILD S", "Separate names with spaces"),
        ("PARENT S+N CHILD B", "only in its own file"),
        ("PARENT align B", "The form is `PARENT name... CHILD name...`"),
        ("PARENT ALL_NODES CHILD B", "ALL_NODES cannot stand here"),
        ("PARENT B CHILD F", "the FINAL node `F` cannot be a parent or a child"),
        ("PARENT B CHILD B", "`B` is its own parent"),
        ("PARENT align CHILD B # why", "A comment needs a line of its own"),
        ("JOB C c.sub # why", "A comment needs a line of its own"),
        ("JOB B c.sub", "`B` is defined already, at x.dag:2"),
        ("JOB S c.sub", "`S` is defined already, at x.dag:4"),
        ("JOB a+b c.sub", "a character that names cannot have"),
        ("JOB Child c.sub", "is a keyword"),
        ("JOB C c.sub DIR", "cannot understand `DIR` here"),
        ('JOB C "c.sub', "never closed"),
        ("JOB C \u201cc.sub\u201d", "curly quotes"),
        ("JOB C {\nx = 1\nJOB D {\n}", "this description is never closed"),
        ("JOB C { executable = x }", "begins on the line after"),
        ("JBO C c.sub", "`JBO` is not a DAG keyword"),
        ("ABORT-DAG B 1", "Did you mean `ABORT-DAG-ON`?"),
        ("executable = x", "Submit commands belong in a submit file"),
        ("SUBDAG inner i.dag", "SUBDAG EXTERNAL name file"),
        ("FINAL G g.sub", "there is a FINAL node already, at x.dag:3"),
        ("RETRY F 1", "RETRY cannot be used on the FINAL node"),
        ("RETRY B -1", "a number from 0 to"),
        ("RETRY B 1,000", "not a whole number"),
        ("PRE_SKIP B 0", "a number from 1 to 255"),
        ("ABORT-DAG-ON B 1 RETURN 256", "a number from 0 to 255"),
        ("VARS S a=1", "`S`, which is a splice"),
        ('VARS B a="c:\\"', "Close each quote"),
        ("VARS B a=\u201cx\u201d", "curly quotes"),
        ('VARS B a="1", b="2"', "The form is `VARS"),
        ('VARS B Queue_size="1"', "begins with `queue`"),
        ("SCRIPT B x.sh", "The form is `SCRIPT"),
        ("INCLUDE gone.dag", "there is no file `gone.dag`"),
        ("CONFIG gone", "there is no file `gone`"),
        ("SET_JOB_ATTR a = two words", "not a ClassAd expression"),
        ("REJECT", "REJECT marks this DAG"),
        *(
            (f"{keyword} a b", f"{keyword} is not supported")
            for keyword in ("SERVICE", "PROVISIONER", "CONNECT", "PIN_IN", "PIN_OUT")
        ),
    ],
)
def test_a_mistake_is_named_with_its_line(refusal, line, message):
    said = refusal(START + line, SPLICED)
    assert said.startswith("x.dag:5: ")
    assert message in said


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *((f"{word} B", f"{word} has no effect") for word in ("DOT", "NODE_STATUS_FILE", "JOBSTATE_LOG")),
        ("SAVE_POINT_FILE B", "SAVE_POINT_FILE has no effect"),
        ("SCRIPT HOLD B mail.sh", "SCRIPT HOLD has no effect"),
        ("SCRIPT POST B p status=$RETURN", "only as a whole argument"),
        ("SCRIPT PRE B p $RETURN", "Only POST scripts"),
        ("SCRIPT PRE B p $HOME", "not one of the macros"),
        ('SCRIPT PRE B p "a b"', "split at spaces"),
        ("MAXJOBS big 2", "no node is in the category `big`"),
    ],
)
def test_what_does_nothing_gets_a_warning(read, line, message):
    (warning,) = read(START + line, SPLICED).warnings
    assert warning.startswith("x.dag:5: ")
    assert message in warning


def test_a_slip_on_every_line_gets_only_a_few_warnings(read):
    warnings = read("JOB A a\n" + "SAVE_POINT_FILE A\n" * 100).warnings
    assert (len(warnings), warnings[-1].endswith("There are 95 more like this.")) == (5, True)


def test_a_cycle_is_named_without_the_nodes_around_it(refusal):
    jobs = "".join(f"JOB {name} n\n" for name in ("after", "C", "B", "A", "before"))
    links = "PARENT before C CHILD A\nPARENT B CHILD C after\nINCLUDE more"
    said = refusal(jobs + links, {"more": "\nPARENT A CHILD B"})
    assert said.startswith("more:2: this closes a cycle: `B` -> `C` -> `A` -> `B`.")


def test_a_long_cycle_is_named_in_short(refusal):
    text = "".join(f"JOB n{n} n\nPARENT n{n} CHILD n{(n + 1) % 2000}\n" for n in range(2000))
    assert "`n5` -> (1,991 more) -> `n1997` -> `n1998` -> `n1999` -> `n0`" in refusal(text)


def test_a_loop_of_files_is_named(refusal):
    said = refusal("INCLUDE a", {"a": "\nSPLICE s b", "b": "INCLUDE a"})
    assert said == "b:1: these files include or splice each other in a loop: a -> b -> a"


def test_a_splice_cannot_have_a_final_node(refusal):
    assert refusal("SPLICE s s", {"s": "FINAL f f"}).startswith("s:1: a splice cannot have a FINAL node")


def test_a_file_in_another_encoding_is_refused(refusal):
    assert refusal("JOB A a".encode("utf-16")).startswith("x.dag:1: the file is not UTF-8 text")


def test_depth_and_lines_have_limits(refusal):
    chain = {f"f{n}": f"INCLUDE f{n + 1}" for n in range(30)}
    assert "deeper than the limit of 20" in refusal("INCLUDE f0", chain)
    assert "longer than the limit" in refusal("JOB A " + "x" * MAX_LINE_CHARACTERS)
    assert "limit of 4,000,000 lines" in refusal("\n" * 4_000_001)


def test_files_that_multiply_are_refused_before_they_are_written_out(refusal):
    doubling = {f"f{n}": f"SPLICE a f{n + 1}\nSPLICE b f{n + 1}" for n in range(18)} | {"f18": ""}
    assert "more includes and splices than the limit" in refusal("SPLICE s f0", doubling)
    jobs = "".join(f"JOB n{n} n\n" for n in range(200))
    assert "limit of 128 MiB" in refusal(f"{jobs}VARS ALL_NODES a={'x' * 2**20}")


@pytest.mark.parametrize(("limit", "line"), [("MAX_NODES", 3), ("MAX_LINKED", 4)])
def test_nodes_and_edges_have_limits(refusal, monkeypatch, limit, line):
    monkeypatch.setattr(draft, limit, 2)
    said = refusal("JOB a n\nJOB b n\nJOB c n\nPARENT a CHILD b c")
    assert (said.startswith(f"x.dag:{line}: "), "the limit of 2" in said) == (True, True)


_PIECES = (
    "A B F S ALL_NODES CHILD EXTERNAL DIR NOOP DONE PRE POST HOLD DEFER DEBUG ALL APPEND UNLESS-EXIT RETURN SET GET "
    '{ } @=e @e x.dag s.dag . .. 0 1 -1 99999999999 \u0663 a=1 a="b +a="\\"" = " \' "" \\ # // $JOB $ $( + +c'
)
_WORDS = st.sampled_from(_PIECES.split()) | st.text(st.characters(codec="utf-8"), max_size=3)
_LINES = st.tuples(st.sampled_from([*FORMS, "}", ""]), st.lists(_WORDS, max_size=5).map(" ".join)).map(" ".join)


@seed(8)
@settings(max_examples=250, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(_LINES, max_size=3).map("\n".join).map(str.encode) | st.binary(max_size=30))
def test_no_input_gives_a_traceback(read, tmp_path, content):
    start = b"JOB A a\nJOB B b\nFINAL F f\nSPLICE S s.dag\n"

    def as_a_dag():
        dag = read(start + content, SPLICED)
        assert Dag.from_snapshot(dag.snapshot()) == dag
        return [*dot_lines(dag), *json_pieces(dag), *missing_files(dag), submission(dag, 0, Progress())]

    for use in (
        as_a_dag,
        lambda: read(b"CONFIG c", {"c": content}),
        lambda: rescued(read(start, SPLICED | {"r": content}), tmp_path / "r"),
    ):
        try:
            use()
        except UserError as mistake:
            assert mistake.file is not None
