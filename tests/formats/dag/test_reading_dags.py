import os

import pytest

from idlepool.formats.dag import Abort, Dag, Kind, Readiness, Script

ABC = "JOB A a.sub\nJOB B b.sub\nJOB C c.sub\n"


def edges(dag):
    return sorted(f"{dag.nodes[parent].name}>{dag.nodes[child].name}" for parent, child in dag.edges())


def each(dag, field):
    return {node.name: getattr(node, field) for node in dag.nodes}


def test_nodes_take_their_options_in_any_order_and_case(read):
    dag = read("job a 'my a.sub' done Dir \"d 1\" NOOP\nNODE A b\nSUBDAG external s s.dag DIR d\nFINAL f f\nDONE A")
    assert [(n.name, n.kind, n.file, n.folder, n.noop, n.done) for n in dag.nodes] == [
        ("a", Kind.JOB, "my a.sub", "d 1", True, True),
        ("A", Kind.JOB, "b", "", False, True),
        ("s", Kind.SUBDAG, "s.dag", "d", False, False),
        ("f", Kind.FINAL, "f", "", False, False),
    ]
    assert dag.final == 3


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", " \t\n"])
def test_a_file_reads_the_same_however_it_was_saved(read, ending):
    text = "\ufeff# one\n// two\nparent A \\\n# three\n  B child\tC\n\n" + ABC.replace("JOB B", "JOB\xa0B")
    dag = read(text.replace("\n", ending))
    assert (edges(dag), each(dag, "line")) == (["A>C", "B>C"], {"A": 7, "B": 8, "C": 9})


def test_lines_are_counted_rightly_far_down_a_file(refusal):
    assert refusal("# a comment that fills the file\n" * 9000 + "JOB A").startswith("x.dag:9001: ")


@pytest.mark.parametrize(
    ("written", "variables"),
    [
        ('a="1" b = "x  y"\tc=3', {"a": "1", "b": "x  y", "c": "3"}),
        (r'q="say \"hi\"" p="c:\\tmp\\"', {"q": 'say "hi"', "p": "c:\\tmp\\"}),
        (r'p="c:\data" e="" h="#1" i="it\'s"', {"p": "c:\\data", "e": "", "h": "#1", "i": "it's"}),
        ("""s='a "b"' t="'a b' c=d" """, {"s": 'a "b"', "t": "'a b' c=d"}),
        (r'+Tag="\"t\"" My.Size=2', {"+Tag": '"t"', "My.Size": "2"}),
        ('append = "1"', {"append": "1"}),
    ],
)
def test_vars_keep_their_values(read, written, variables):
    assert read(f"JOB A a\nVARS A {written}").nodes[0].prepended == variables


def test_the_later_line_holds_and_all_nodes_leaves_out_the_final_node_and_splices(read):
    text = (
        'RETRY A 9 UNLESS-EXIT 4\nVARS A x="early" y="kept"\nretry all_nodes 3\nVARS ALL_NODES x="all"\n'
        'VARS B APPEND x="late"\nRETRY B 1\nJOB A a\nJOB B b\nFINAL F f\nSPLICE s s.dag\n'
    )
    dag = read(text, {"s.dag": "JOB N n\nPRIORITY ALL_NODES -5"})
    assert each(dag, "retries") == {"A": 3, "B": 1, "F": 0, "s+N": 0}
    assert each(dag, "priority") == {"A": 0, "B": 0, "F": 0, "s+N": -5}
    assert each(dag, "prepended") == {"A": {"x": "all", "y": "kept"}, "B": {}, "F": None, "s+N": None}
    assert (dag.nodes[0].unless_exit, dag.nodes[1].appended) == (4, {"x": "late"})


def test_scripts_and_what_their_statuses_mean(read):
    lines = "SCRIPT DEFER 4 30 DEBUG out.txt stderr PRE A pre.sh $JOB 1\nscript post A 'p'\nPRE-SKIP A 3\n"
    node = read(ABC + lines.replace("'p'", '"my post"') + "ABORT_DAG_ON A -9 RETURN 0").nodes[0]
    assert node.pre == Script(("pre.sh", "$JOB", "1"), 4, 30, "out.txt", debug_stderr=True)
    assert (node.post, node.pre_skip, node.abort) == (Script(("my post",)), 3, Abort(-9, 0))


def test_descriptions_stand_inline_or_are_shared_by_name(read):
    dag = read("JOB A common\nJOB B @=end\n x = 1\n}\n@end DIR d\nSUBMIT-DESCRIPTION common {\ny = 2\n}\nJOB C common")
    assert [(node.file, dag.descriptions[node.description].text, node.folder) for node in dag.nodes] == [
        ("", "y = 2\n", ""),
        ("", " x = 1\n}\n", "d"),
        ("", "y = 2\n", ""),
    ]


def test_splices_are_joined_at_their_first_and_last_nodes(read):
    files = {"v.dag": ABC + "PARENT A B CHILD C", "two.dag": "SPLICE l v.dag\nJOB x x\nPARENT l CHILD x"}
    dag = read("JOB top t\nSPLICE s two.dag\nJOB end e\nPARENT top CHILD s\nPARENT s CHILD end", files)
    assert edges(dag) == ["s+l+A>s+l+C", "s+l+B>s+l+C", "s+l+C>s+x", "s+x>end", "top>s+l+A", "top>s+l+B"]


def test_folders_nest_and_files_in_a_splice_are_found_from_its_folder(read, tmp_path):
    files = {
        "a/one.dag": "SPLICE t two.dag DIR b\nINCLUDE more.inc",
        "a/more.inc": "JOB m m",
        "a/b/two.dag": f'JOB n n DIR c\nJOB fixed f DIR "{tmp_path / "z"}"',
    }
    dag = read("SPLICE s one.dag DIR a", files)
    assert [dag.folder_of(node) for node in range(3)] == [tmp_path / "a/b/c", tmp_path / "z", tmp_path / "a"]
    assert dag.place_of(2) == (os.path.join("a", "more.inc"), 1)


def test_a_plus_category_spans_splices_and_the_outer_limit_holds(read):
    inner = "JOB n n\nJOB m m\nCATEGORY n +all\nCATEGORY m own\nMAXJOBS own 5\nMAXJOBS +all 1"
    dag = read("MAXJOBS +all 2\nMAXJOBS a+own 10\nSPLICE a i.dag\nSPLICE b i.dag", {"i.dag": inner})
    assert each(dag, "category") == {"a+n": "+all", "a+m": "a+own", "b+n": "+all", "b+m": "b+own"}
    assert (dag.category_limits, dag.warnings) == ({"+all": 2, "a+own": 10, "b+own": 5}, [])


def test_settings_of_the_whole_dag_are_carried(read):
    config = "DAGMAN_MAX_JOBS_SUBMITTED = 7\ndagman_always_run_post = True\nDAGMAN_DEFAULT_APPEND_VARS = true\nX = 1"
    text = 'JOB A a\nVARS A v=1\nCONFIG c\nENV SET a=1; b=x y;\nENV GET PATH\nSET_JOB_ATTR Project = "p"'
    dag = read(text, {"c": config})
    assert (dag.max_jobs, dag.always_run_post, dag.nodes[0].appended) == (7, True, {"v": "1"})
    assert (dag.environment, dag.attributes) == ({"a": "1", "b": "x y"}, {"Project": '"p"'})
    assert ["c:4: `X` has no effect" in warning for warning in dag.warnings] == [True]


def test_a_snapshot_is_the_same_dag(read):
    dag = read(ABC + "JOB I {\nx=1\n}\nPARENT A CHILD B\nVARS A a=1\nSCRIPT PRE A p\nABORT-DAG-ON A 1\nFINAL F f")
    assert Dag.from_snapshot(dag.snapshot()) == dag


def test_many_parents_of_many_children_cost_their_sum(read):
    layer = "".join(f"JOB n{number} n\n" for number in range(3000))
    dag = read("SPLICE a l.dag\nSPLICE b l.dag\nPARENT a CHILD b", {"l.dag": layer})
    assert len(dag.snapshot()) < 6000 * 60
    readiness = Readiness(dag)
    assert [len(readiness.finish(node)) for node in readiness.ready()] == [0] * 2999 + [3000]
    assert len(dag.descendants(*range(3000))) == 3000


def test_a_node_is_ready_once_when_all_its_parents_have_finished(read):
    dag = read(ABC + "JOB D d DONE\nFINAL F f\nPARENT A A B D CHILD C\nPARENT A CHILD C D")
    readiness = Readiness(dag)
    assert (readiness.ready(), readiness.finish(0), readiness.finish(0)) == ([0, 1], [], [])
    assert (readiness.awaited_by(2), readiness.finish(1), readiness.ready()) == ([1], [2], [2])
