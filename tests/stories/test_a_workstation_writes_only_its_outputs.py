"""A workstation that speaks the protocol, and returns whatever names it likes, to a real manager and shadow."""

import itertools
import time
from contextlib import contextmanager

import msgspec
import pytest
from websockets.exceptions import ConnectionClosed

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.api import Role
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.files import FileEntry, Outputs
from idlepool.protocol.remote_files import Answer, Question
from idlepool.standard.relinked import NEEDED_CPU_FEATURES
from rigs.api_callers import played_agent, upload
from rigs.pool import Pool
from rigs.relinking import relink
from rigs.waiting import wait_until

ABLE = f'OpSys = "LINUX"; Interpreters = "sh"; CpuFeatures = "{",".join(NEEDED_CPU_FEATURES)}"'
LEADING_OUTSIDE = ["../outside/thesis", "a/../../outside/thesis", "{outside}/thesis", "..", "./job.sh", "a//b", "a\0"]
_numbers = itertools.count()


@pytest.fixture(scope="module")
def shared_pool(tmp_path_factory):
    with Pool(tmp_path_factory.mktemp("pool")) as pool:
        pool.manager.start()
        yield pool


class Scene:
    def __init__(self, pool):
        self.desk = pool.workstation(f"desk{next(_numbers)}", start=False)
        self.alice = pool.researcher(f"alice{next(_numbers)}")
        self.folder, self.outside = self.alice.folder, self.alice.folder.with_name("outside")
        self.outside.mkdir()
        (self.outside / "thesis").write_text("mine")
        self.here = f'requirements = TARGET.Label == "{self.desk.name}" && TARGET.Arch =!= 0\n'

    @contextmanager
    def holding_a_job(self):
        with played_agent(self.desk, ABLE) as self.agent, self.desk.client(Role.MACHINE) as self.client:
            self.take_a_job()
            yield

    def take_a_job(self):
        self.attempt = self.agent.hear(channel.Offer).attempt
        self.report(1, channel.Started())
        self.forged = upload(self.client, self.desk.folder, b"forged", self.attempt)

    def report(self, number, news):
        self.agent.say(channel.Report(self.attempt, number, time.time(), news))
        self.agent.hear(channel.Acknowledged)

    def entries(self, *names):
        return tuple(msgspec.structs.replace(self.forged, name=name) for name in names)

    def finish(self, *names, **others):
        self.agent.finish(self.attempt, Outputs(files=self.entries(*names), **others))

    def deliver(self, *names, **others):
        self.finish(*names, **others)
        self.alice.run("wait", self.attempt.job)

    def forged_files(self):
        """Anywhere in the account: its work, its home and the folder beside them."""
        found = (path for path in self.folder.parent.rglob("*") if path.is_file() and not path.is_symlink())
        return {str(path.relative_to(self.folder)) for path in found if path.read_bytes() == b"forged"}


@pytest.fixture
def scene(shared_pool):
    scene = Scene(shared_pool)
    yield scene
    scene.alice.dismiss_shadow()
    assert {path.name: path.read_text() for path in scene.outside.iterdir()} == {"thesis": "mine"}


def beside(job, *names):
    return {f"{name}.from-job-{job}" for name in names}


@pytest.mark.slow
def test_a_name_that_leads_outside_ends_the_connection_whether_in_a_result_or_a_checkpoint(scene):
    scene.alice.submit_script("true", scene.here)
    with scene.holding_a_job():
        pass
    for name, part in itertools.product(LEADING_OUTSIDE, ("files", "removed", "checkpoint")):
        entries = [msgspec.to_builtins(scene.forged) | {"name": name.format(outside=scene.outside)}]
        news = channel.Finished(0, None, RunUsage(), {part: entries})
        if part == "checkpoint":
            news = channel.Checkpointed(Generation(1, {"files": entries}, 1), RunUsage())
        with played_agent(scene.desk) as agent, pytest.raises(ConnectionClosed):
            agent.say(channel.Report(scene.attempt, 2, time.time(), news))
            agent.hear(channel.Acknowledged)
    assert scene.forged_files() == set()


def test_a_result_replaces_nothing_that_any_queued_job_names(scene):
    alice = scene.alice
    for name in ("other.sh", "real/job.sh", "feed"):
        alice.write(name, "#!/bin/sh\n")
    streams = "output = other.out\nerror = other.err\nlog = other.log\n"
    named = 'transfer_output_files = a, b\ntransfer_output_remaps = "b = kept/b"\n'
    alice.write("other.sub", f"executable = other.sh\n{streams}{named}hold = true\nqueue\n")
    alice.run("submit", "other.sub")
    (scene.folder / "job.sh").symlink_to("real/job.sh")
    (scene.folder / "shortcut").symlink_to(scene.outside / "thesis")
    (scene.folder / "twin").hardlink_to(scene.outside / "thesis")
    alice.submit_script("true", f"{scene.here}input = feed", "queue\nhold = true\nqueue")
    own = ["job.sh", "real/job.sh", "job.sub", "job.log", "out.0", "feed"]
    others = ["out.1", "other.sh", "other.sub", "other.out", "other.err", "other.log", "a", "kept/b"]
    plain_here = ["a\\..\\..\\outside\\thesis", "C:\\thesis", "job.sh.", "job.sh::$DATA", "JOB.SH", "NUL"]
    plain_here += ["shortcut", "twin"]  # The links are replaced, and what they led to is not.
    with scene.holding_a_job():
        scene.report(2, channel.Checkpointed(Generation(1, Outputs(files=scene.entries("saved", *own)), 1), RunUsage()))
        scene.deliver(*own, *others, *plain_here, ".profile", ".ssh/config", stderr=scene.entries("other.sh")[0])
    assert 3 in alice.all_events()
    assert scene.forged_files() == {"err.0", *plain_here} | beside(scene.attempt.job, *own, *others)


@pytest.mark.slow
def test_named_outputs_shut_out_all_else_and_a_link_is_not_followed(scene):
    alice = scene.alice
    alice.write("data", "mine")
    (scene.folder / "results").mkdir()
    (scene.folder / "results/link").symlink_to(scene.outside)
    alice.submit_script("true", f"{scene.here}transfer_input_files = data\ntransfer_output_files = answer, results")
    with scene.holding_a_job():
        removed = (FileEntry.of(scene.folder / "data", "data"),)
        scene.finish("answer", "data", "notes", "results2/x", "results/link/thesis", "results/x", removed=removed)
        assert "a link is in the way" in alice.refused("wait", scene.attempt.job)
    alice.run("rm", scene.attempt.job)
    wait_until(lambda: not alice.jobs(), "the job to leave")
    assert scene.forged_files() == {"answer", "results/x"}
    assert alice.read("data") == "mine"


def test_a_node_cannot_change_what_its_dag_runs(scene):
    alice = scene.alice
    alice.write("post.sh", "#!/bin/sh\ntouch checked\n").chmod(0o755)
    alice.write("check.sh", "true\n")
    alice.write("node.sub", f"executable = post.sh\n{scene.here}queue\n")
    alice.write("later.sub", "")
    alice.write("more.inc", "JOB B later.sub NOOP\nSCRIPT POST B /bin/sh check.sh answer\nPARENT A CHILD B\n")
    alice.write("answer", "of an earlier run")
    alice.write("x.dag", "JOB A node.sub\nSCRIPT POST A post.sh\nINCLUDE more.inc\n")
    alice.run("dag", "submit", "x.dag")
    its_files = ["check.sh", "post.sh", "later.sub", "more.inc", "x.dag", "x.dag.rescue001"]
    with scene.holding_a_job():
        scene.finish(*its_files, "answer")
        assert "check.sh: it is a file of DAG" in alice.refused("wait", scene.attempt.job)
    assert scene.forged_files() == set()
    alice.run("rm", scene.attempt.job)
    wait_until(lambda: not alice.jobs(), "the DAG to end")
    assert scene.forged_files() == {"answer"} | beside(scene.attempt.job, *its_files)


@pytest.mark.slow
@pytest.mark.needs("gcc")
def test_a_job_with_remote_files_writes_and_removes_within_the_same_bounds(scene):
    alice = scene.alice
    program = relink(scene.folder, "gcc", alice.write("main.c", "int main(void) { return 0; }\n"))
    for name in ("other.sh", "junk", ".secret"):
        alice.write(name, "#!/bin/sh\n")
    (scene.folder / "link").symlink_to(scene.outside)
    alice.write("other.sub", "executable = other.sh\nhold = true\nqueue\n")
    alice.run("submit", "other.sub")
    commands = f"universe = standard\nexecutable = {program}\ntransfer_input_files = ../outside\n{scene.here}"
    alice.write("job.sub", f"{commands}queue\n")
    alice.run("submit", "job.sub")
    kept = {name: scene.folder / name for name in ("job.sub", program.name, "other.sub", ".secret", "link/thesis")}
    kept[".idlepool-named/0/thesis"] = scene.outside / "thesis"
    with scene.holding_a_job():
        for name in ("../outside/thesis", "link/thesis", ".secret", str(scene.outside / "thesis")):
            assert scene.client.call("remote-files/ask", Question(scene.attempt, name), Answer) == Answer()
        removed = tuple(FileEntry.of(path, name) for name, path in (kept | {"junk": scene.folder / "junk"}).items())
        scene.deliver("main.c", "other.sh", ".idlepool-named/0/thesis", removed=removed)
    assert all(path.exists() for path in kept.values()) and not (scene.folder / "junk").exists()
    assert scene.forged_files() == {"main.c"} | beside(scene.attempt.job, "other.sh")
