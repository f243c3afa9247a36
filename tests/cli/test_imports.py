"""Most of a short command's time goes to imports, so these pin what the common ones may load."""

import re
import sys

import pytest

from rigs.waiting import wait_until

LIBRARIES = {"click", "idlepool", "msgspec", "typing_extensions"}
SLOW = {
    *("asyncio", "concurrent", "difflib", "importlib.metadata", "logging", "multiprocessing", "urllib.request"),
    *("idlepool.app", "idlepool.manager", "idlepool.workstation", "idlepool.formats.dag", "idlepool.submitter.dag"),
    *("idlepool.submitter.api", "idlepool.submitter.courier", "idlepool.submitter.software"),
}
ONLY_FOR_SUBMITTING = {"idlepool.classad.functions", "idlepool.formats.submit", "idlepool.submitter.submitting"}


@pytest.fixture
def researcher(pool):
    researcher = pool.researcher()
    researcher.write("job.sub", "executable = /bin/sh\noutput = out\nlog = job.log\nqueue\n")
    return researcher


def loaded_by(researcher, *arguments):
    """In the order in which they finished loading, and without those that Python starts with."""
    researcher.launcher = (sys.executable, "-v")
    said = researcher.attempt(*arguments).stderr
    researcher.launcher = ()
    modules = re.findall(r"(?m)^import '([\w.]+)'", said)
    return modules[modules.index("idlepool") :]


def libraries_among(modules):
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names


def test_submit_loads_little_beyond_the_submit_language(researcher):
    modules = loaded_by(researcher, "submit", "job.sub")
    assert len(researcher.jobs()) == 1
    assert libraries_among(modules) <= LIBRARIES
    assert not SLOW & {*modules}
    assert ONLY_FOR_SUBMITTING.issubset(modules)


def test_submit_can_summon_the_shadow_before_it_loads_the_rest(researcher):
    modules = loaded_by(researcher, "submit", "job.sub")
    early = {*modules[: modules.index("idlepool.cli.submit")]}
    assert "idlepool.submitter.summon" in early
    assert not early & {"idlepool.classad", "idlepool.formats", "msgspec", "sqlite3", "ssl"}


@pytest.mark.parametrize("command", [("q",), ("wait", 1, "--timeout", 0)])
def test_following_jobs_loads_less_still(researcher, command):
    researcher.run("submit", "job.sub")
    wait_until(researcher.shadow, "the shadow, without which they would read the ledger")
    modules = loaded_by(researcher, *command)
    assert "idlepool.protocol.pool_client" in modules
    assert libraries_among(modules) <= LIBRARIES
    assert not (SLOW | ONLY_FOR_SUBMITTING | {"sqlite3"}) & {*modules}


def test_with_no_shadow_q_reads_the_ledger_without_the_macro_language(researcher):
    researcher.run("submit", "job.sub")
    researcher.dismiss_shadow()
    modules = loaded_by(researcher, "q")
    assert "idlepool.submitter.ledger" in modules
    assert not (SLOW | {"idlepool.formats.macros"}) & {*modules}
