import itertools

import pytest

from idlepool.errors import UserError
from idlepool.formats.dag import DagStatus, Outcome, Progress, script_command, submission
from idlepool.formats.submit import read_submit_file


def jobs_of(dag, node, progress):
    path, folder, command_line, content = submission(dag, node, progress)
    submit_file = read_submit_file(path, folder=folder, environ={}, command_line=command_line, content=content)
    (cluster,) = submit_file.expand(itertools.count(1).__next__)
    assert (submit_file.warnings, submit_file.unsupported) == ([], [])
    return list(cluster.jobs())


def test_a_submit_file_sees_the_nodes_macros(read):
    seen = '+Seen = "$(a) $(b) $(c) $(RETRY) $(DAG_PARENT_NAMES)"'
    submit = f"executable = prog\na = file\nb = file\nif defined c\n{seen}\nendif\nqueue"
    text = 'JOB P p\nJOB A a.sub DIR d\nPARENT P CHILD A\nPRIORITY A 4\nVARS A APPEND b="late"\n'
    dag = read(
        text + r'VARS A a="early" c="$(JOB)" unused="c:\\" +Tag="\"t\"" My.Size="2"', {"d/a.sub": submit, "d/prog": "x"}
    )
    (job,) = jobs_of(dag, 1, Progress(retry=2))
    assert [job.evaluate(name) for name in ("Seen", "Tag", "Size", "JobPrio")] == ["file late A 2 P", "t", 2, 4]


@pytest.mark.parametrize(("queue", "count"), [("", 1), ("queue 3\n", 3)])
def test_an_inline_description_needs_no_queue_statement(read, queue, count):
    dag = read(f"JOB A {{\nexecutable = prog\n// a comment\n{queue}}}", {"prog": "x"})
    assert len(jobs_of(dag, 0, Progress())) == count


def test_a_mistake_in_an_inline_description_has_the_dag_files_line(read):
    dag = read("# one\nJOB A {\nexecutable = prog\nrequest_memory = 2 parsecs\n}", {"prog": "x"})
    with pytest.raises(UserError, match=r"x\.dag:4: "):
        jobs_of(dag, 0, Progress())


def test_a_scripts_macros_are_replaced_only_as_whole_arguments(read):
    macros = "$JOB $retry $MAX_RETRIES $DAG_STATUS $FAILED_COUNT $RETURN $JOBID $PRE_SCRIPT_RETURN $SUCCESS x=$JOB $"
    (node,) = read(f"JOB A a\nRETRY A 3\nSCRIPT POST A $JOB {macros} $EXIT_CODE_COUNTS").nodes
    progress = Progress(retry=1, status=DagStatus.NODE_FAILED, failed=5)
    command = script_command(node, node.post, progress, Outcome(-9, cluster=12, jobs=3, exit_codes=(2, 0, 2)))
    assert " ".join(command) == "$JOB A 1 3 2 5 -9 12.2 -1 False x=$JOB $ 0:1,2:2"
    assert "$RETURN" in script_command(node, node.post, progress)
