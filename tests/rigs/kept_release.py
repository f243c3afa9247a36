"""Writes `tests/fixtures/VERSION`: what this release stores and sends, which later ones must still understand.

Run `python -m rigs.kept_release` in `tests/` just before a release. Never write a released one again.
"""

import hashlib
import json
import os
import re
import shutil
import socket
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from idlepool.accounts import account_name, this_account
from idlepool.protocol.credentials import home_id, load_credentials
from idlepool.protocol.ids import JobStatus
from rigs import kept_files, kept_messages
from rigs.pool import Pool
from rigs.waiting import wait_until

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = sorted(path for path in FIXTURES.glob("*") if path.is_dir())
LATER = "later"
"""The name that the workstation must have for the unfinished jobs to finish."""

_TEST_KEY = "A TEST KEY. It is public, and guards nothing.\n"
_KEPT = (
    *("*/home/credentials.json", "manager/home/manager/authority.pem", "manager/home/manager/queue.sqlite"),
    *("manager/home/manager/files/*", "researcher/home/shadow/*.sqlite", "researcher/work/*"),
)
_ONLY_LATER = f'requirements = Name == "{LATER}"'
_SCRIPT = f"""#!/bin/sh
if [ "$1" = checkpointed ] && [ ! -e saved ]; then
    echo "saved on $2" > saved; ln -s saved link; exit 85
fi
case "$1" in running | checkpointed | undelivered)
    while [ "$2" != {LATER} ] && [ ! -e go ]; do sleep 0.1; done
esac
[ ! -e saved ] || cat saved
echo "$1 ended on $2"
"""


def _describe(researcher, name, commands="", jobs=1):
    own = name if jobs == 1 else f"{name}-$(Process)"
    usual = f"executable = job.sh\narguments = {own} $$(Name)\noutput = {own}.out\nlog = {own}.log\nrequest_memory = 16"
    researcher.write(f"{name}.sub", f"{usual}\n{commands}\nqueue {jobs}\n")
    return f"{name}.sub"


def _play(pool):
    """Leaves a job in each state, with everything killed at once."""
    pool.manager.start()
    workstation, researcher = pool.workstation("workstation"), pool.researcher()
    researcher.env = {name: researcher.env[name] for name in ("IDLEPOOL_HOME", "IDLEPOOL_ROOT")}
    researcher.env["PATH"] = "/usr/bin:/bin"
    researcher.write("job.sh", _SCRIPT).chmod(0o755)

    def submit(*description):
        return int(re.search(r"cluster (\d+)", researcher.run("submit", _describe(researcher, *description)))[1])

    researcher.run("wait", submit("history"))
    submit("idle", _ONLY_LATER)
    submit("sweep", _ONLY_LATER, 2)
    submit("held", "hold = true")
    nodes = {"first": "", "second": _ONLY_LATER, "third": ""}
    jobs = "".join(f"JOB {name} {_describe(researcher, name, commands)}\n" for name, commands in nodes.items())
    researcher.write("chain.dag", f"{jobs}PARENT first CHILD second\nPARENT second CHILD third\n")
    researcher.run("dag", "submit", "chain.dag")
    researcher.wait_for_job(DAGNodeName="second")
    checkpointed = submit("checkpointed", f"checkpoint_exit_code = 85\n{_ONLY_LATER} || NumCkpts == 0")
    researcher.wait_for_job(ClusterId=checkpointed, NumCkpts=1)
    researcher.run("vacate", checkpointed)
    researcher.wait_for_job(ClusterId=checkpointed, JobStatus=JobStatus.IDLE)
    wait_until(lambda: not workstation.scratch_folders(), "the vacated job to be wiped")
    researcher.wait_for_job(ClusterId=(undelivered := submit("undelivered")), NumJobStarts=1)
    (scratch,) = workstation.scratch_folders()
    running = submit("running")
    researcher.dismiss_shadow()
    (scratch / "work" / "go").touch()
    researcher.wait_for_job(ClusterId=undelivered, JobStatus=JobStatus.COMPLETED)
    researcher.wait_for_job(ClusterId=running, NumJobStarts=1)
    pool.manager.kill()


def _disguise_for(pool):
    swaps = {str(pool.folder): kept_files.ROOT, pool.manager.address: "127.0.0.1:9620"}
    for account in pool.accounts:
        credentials, key = load_credentials(account.home), f"test-key-of-{account.name}"
        swaps |= {credentials.home_key: key, home_id(credentials.home_key): home_id(key)}
        for role, token in credentials.tokens.items():
            swaps |= {token: f"test-token-of-{role}", _hashed(token): _hashed(f"test-token-of-{role}")}
    words = {socket.gethostname(): "host", account_name(this_account()): "administrator"}

    def disguise(text):
        for real, invented in swaps.items():
            text = text.replace(real, invented)
        for real, invented in words.items():
            text = re.sub(rf"(?<![\w/-]){re.escape(real)}(?![\w-])", invented, text)
        for telling in (sys.prefix, str(FIXTURES.parents[1]), tempfile.gettempdir() + os.sep):
            assert telling not in text, text
        return _TEST_KEY + text if "PRIVATE KEY" in text else text

    return disguise


def _hashed(token):
    return hashlib.sha256(token.encode()).hexdigest()


def main():
    target = FIXTURES / version("idlepool")
    samples = kept_messages.samples()
    with tempfile.TemporaryDirectory() as folder:
        with Pool(Path(folder)) as pool:
            _play(pool)
        shutil.rmtree(target, ignore_errors=True)
        disguise = _disguise_for(pool)
        for path in (path for pattern in _KEPT for path in pool.folder.glob(pattern)):
            kept_files.keep(path, target / "pool" / path.relative_to(pool.folder), disguise)
    lines = {
        part: ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in sorted(samples[part].items()))
        for part in ("routes", "structures")
    }
    parts = "".join(f',\n"{part}": {{\n{text}\n}}' for part, text in lines.items())
    (target / "messages.json").write_text(f'{{"protocol": "{samples["protocol"]}"{parts}}}\n')


if __name__ == "__main__":
    main()
