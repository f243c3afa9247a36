"""DAGMan's language: from a DAG file to a flat graph of nodes, and rescue files.

dag = read_dag(path, folder=Path.cwd())             # a mistake raises UserError; see also dag.warnings
if rescue := newest_rescue(dag):
    dag = rescued(dag, rescue)                      # its DONE and RETRY lines are now in the nodes
dag = Dag.from_snapshot(dag.snapshot())             # bytes that no longer depend on any DAG file

readiness = Readiness(dag)                          # a node is an index into dag.nodes
readiness.ready(), readiness.finish(node)           # what may start now; what this success lets start
dag.descendants(node)                               # what its failure rules out

progress = Progress(dag_id=7, retry=1)
job = submission(dag, node, progress)               # the arguments of read_submit_file
script_command(dag.nodes[node], script, progress, Outcome(...))     # to run in dag.folder_of(node)
write_rescue(dag, done, failed)
"""

from idlepool.formats.dag.graph import Abort, Dag, Description, Kind, Link, Node, Script
from idlepool.formats.dag.readiness import Readiness
from idlepool.formats.dag.reading import read_dag
from idlepool.formats.dag.rescue import newest_rescue, rescued, retire_rescues, write_rescue
from idlepool.formats.dag.substitution import DagStatus, Outcome, Progress, Submission, script_command, submission

__all__ = [
    "Abort",
    "Dag",
    "DagStatus",
    "Description",
    "Kind",
    "Link",
    "Node",
    "Outcome",
    "Progress",
    "Readiness",
    "Script",
    "Submission",
    "newest_rescue",
    "read_dag",
    "rescued",
    "retire_rescues",
    "script_command",
    "submission",
    "write_rescue",
]
