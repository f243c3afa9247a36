import json
from pathlib import Path

import pytest

from idlepool.errors import UserError
from idlepool.formats.snakemake import read_job_script

COMMAND = (
    "cd /var && /lab/env/bin/python -m snakemake --snakefile '/lab/code/Snakefile' "
    "--configfiles /lab/a/one.yml /lab/b/two.yml --runtime-source-cache-path '/home/ada/.cache/x y' --mode 'remote'"
)


def read(properties, ending=" && exit 0 || exit 1"):
    text = f"#!/bin/sh\n# properties = {json.dumps(properties)}\n{COMMAND}{ending}\n"
    return read_job_script(text, Path("job.sh"), "/lab/my work", 0o002)


def test_a_rule_gives_its_job_folders_and_requests():
    files = {"input": ["near.txt", "/data/far.txt"], "output": ["/results/out.txt"], "log": ["/lab/my work/log/a"]}
    job = read({"rule": "fit $(x)", "threads": 4, "resources": {"mem_mb": 700, "disk_mb": 3, "runtime": 2}, **files})
    assert job.readable == ["/data", "/lab/a", "/lab/b", "/lab/code", "/lab/env", "/var"]
    assert job.writable == ["/lab/my work", "/results"]
    assert job.requests == {
        "request_cpus": 4,
        "request_memory": 700,
        "request_disk": 3072,
        "allowed_execute_duration": 120,
    }
    assert job.name == "fit___x_"
    assert job.text.startswith('#!/bin/sh\numask 002\nexport PATH=/lab/env/bin:"$PATH"\n')
    assert "two.yml --mode 'remote' && exit 0" in job.text


def test_what_snakemake_has_yet_to_work_out_is_left_to_the_pool():
    assert read({"input": None, "resources": {"mem_mb": "<TBD>"}}).requests == {}
    assert read({"resources": None}).requests == {"request_memory": 1024}


def test_a_workflow_without_a_status_command_is_refused():
    with pytest.raises(UserError, match="--cluster-generic-status-cmd"):
        read({}, " && touch '/lab/.snakemake/tmp.a/0.jobfinished'")


@pytest.mark.parametrize("text", ["", "executable = a\nqueue\n", "#!/bin/sh\n# properties = {nonsense}\n"])
def test_another_file_is_refused(text):
    with pytest.raises(UserError, match="not a job script of Snakemake's"):
        read_job_script(text, Path("job.sh"), "/lab", 0)
