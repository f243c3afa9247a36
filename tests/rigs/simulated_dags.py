"""The DAGs that simulated users write, their scripts and submit files, and what must hold of their runs."""

from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from idlepool.protocol.ids import JobId
from idlepool.submitter.dag import nodes, scripts
from rigs.simulated_host import Flag
from rigs.simulated_user import parcel_of


@dataclass
class _Node:
    parents: list[str]
    failures: int = 0
    """Of its first tries."""
    retries: int = 0
    is_final: bool = False
    tries: list[list] = field(default_factory=list)
    """The stories of each try's jobs."""

    @property
    def has_succeeded(self):
        return bool(self.tries) and all(story.has_come_home_well for story in self.tries[-1])

    @property
    def may_count_as_done(self):
        """A job that is removed between its end and its delivery goes by whichever the shadow hears of first."""
        is_in_doubt = self.has_succeeded and any(story.is_removed for story in self.tries[-1])
        return (True, False) if is_in_doubt else (self.has_succeeded,)


def _flaw_of_ending(planned, done, exit_code):
    deciding = [name for name, node in planned.items() if node.is_final] or planned
    if all(done[name] for name in deciding) != (exit_code == 0):
        return f"ended with {exit_code}"
    for name, node in planned.items():
        was_due = all(done[parent] for parent in node.parents)
        if not done[name] and len(node.tries) != was_due * (node.retries + 1):
            return "left a node untried"
    return None


class Dags:
    def __init__(self, world, stories):
        self._world, self._stories = world, stories
        self._nodes = {}
        """By the DAG's file, and then by name."""
        self._deferred = set()
        self.stand_ins = {nodes.prepare: self._prepare, scripts.ScriptRun: self._script_run}

    def write(self, host, name, *, is_nested=False):
        chance, path = self._world.random, host.folder / f"{name}.dag"
        planned, lines = self._nodes.setdefault(str(path), {}), []
        for label in "ABCDE"[: chance.choice((1, 2) if is_nested else (2, 2, 3, 3, 5))]:
            node = _Node([parent for parent in planned if chance.random() < 0.6])
            planned[label] = node
            if not is_nested and chance.random() < 0.1:
                lines.append(f"SUBDAG EXTERNAL {label} {self.write(host, name + label, is_nested=True).name}")
            else:
                node.failures, node.retries = chance.choices(((0, 0), (0, 1), (1, 1), (1, 0)), (8, 4, 3, 1))[0]
                lines += [f"JOB {label} job.sub", f"RETRY {label} {node.retries}"]
            if script := chance.choice(("", "", "", "", "PRE {} pre", "POST {} post $RETURN", "DEFER 9 2 PRE {} shy")):
                lines.append(f"SCRIPT {script.format(label)}")
            lines += [f"PARENT {parent} CHILD {label}" for parent in node.parents]
        if chance.random() < 0.15:
            planned["Z"] = _Node([], is_final=True)
            lines.append("FINAL Z job.sub")
        (host.folder / "job.sub").touch()
        path.write_text("\n".join(lines))
        return path

    def check_queued(self, dag, ad, stories):
        """`dag` is the story of the DAG's own job."""
        planned, name = self._nodes[dag.ad["DAG_File"]], ad["DAGNodeName"]
        node, what = planned[name], f"node {name} of {Path(dag.ad['DAG_File']).name}"
        self._world.count(
            "SUBDAG queued" if "DAG_File" in ad else "node retried" if node.tries else "node queued", what
        )
        has_failed = not node.tries or any(story.has_failed for story in node.tries[-1])
        assert has_failed and len(node.tries) <= node.retries, f"{what} is submitted twice"
        for parent in node.parents:
            assert planned[parent].has_succeeded, f"{what} is submitted before its parent {parent}"
        if node.is_final:
            jobs = (story for other in planned.values() for each in other.tries for story in each)
            assert all(story.stage == "over" for story in jobs), f"{what} is submitted before the rest have ended"
        node.tries.append(stories)

    def check_ended(self, dag, exit_code):
        planned = self._nodes[dag.ad["DAG_File"]]
        self._world.count("DAG failed" if exit_code else "DAG succeeded")
        readings = product(*(node.may_count_as_done for node in planned.values()))
        flaws = [_flaw_of_ending(planned, dict(zip(planned, each, strict=True)), exit_code) for each in readings]
        assert None in flaws, f"{dag.job} {flaws[0]}"

    def _prepare(self, home, client, order, environ, called_off):
        world, host = self._world, self._world.process.host
        retry = int(order.key.rpartition("/")[2])
        dag_file = self._stories[JobId(order.ties["DAGManJobId"], 0)].ad["DAG_File"]
        ad = {**order.ties, "EndsWith": int(retry < self._nodes[dag_file][order.ties["DAGNodeName"]].failures)}
        size = 1 + (order.ties["DAGNodeName"] == "B")
        parcel = parcel_of(host, f"{order.key}/0", ad, [{"Seconds": 1 + proc} for proc in range(size)])
        if called_off.wait(world.span(0.1, 0.1, 2)):
            raise nodes.CalledOff
        return parcel, []

    def _script_run(self, mark):
        return _ScriptRun(self._world, mark, self._deferred)


class _ScriptRun:
    """`post` passes on the job's status, and `shy` asks once to be deferred."""

    def __init__(self, world, mark, deferred):
        self._world, self._mark, self._deferred, self._stopped = world, mark, deferred, Flag(world)

    def run(self, script, command, folder, environ):
        if self._stopped.wait(self._world.span(1)):
            return None
        if command[0] == "shy" and self._mark not in self._deferred:
            self._deferred.add(self._mark)
            self._world.count("script deferred")
            return 9, ""
        return int(command[1:] not in ([], ["0"])), ""

    def stop(self):
        self._stopped.set()
