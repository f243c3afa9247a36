import subprocess

import pytest

from idlepool.formats.arguments import split_arguments, split_environment
from rigs.submit_folder import SubmitFolder


@pytest.fixture
def here(tmp_path):
    return SubmitFolder(tmp_path)


def asks(job):
    return job.get("WantJobNetworking"), job.get("WantReadableFolders"), job.get("WantWritableFolders")


def dask(here, command, more=""):
    return here.job(
        f"MY.DaskWorkerCores = 1\nExecutable = /bin/sh\nArguments = \"-c '{command} -m distributed'\"\n{more}"
    )


def parsl(here, start="", keys="{run}/htex/certificates", logs="{run}/htex", more=""):
    run = here.path / "run info" / "000"
    worker = f"process_worker_pool.py --cert_dir {keys} --logdir={logs} --block_id=0".format(run=run)
    here.add(
        {"run info/000/submit_scripts/a.script": f"{start}\necho {worker}\n", "run info/000/htex/certificates/": ""}
    )
    return here.job(
        "executable = /bin/bash\ntransfer_executable = false\narguments = a.script\n"
        f"transfer_input_files = {run}/submit_scripts/a.script\nenvironment = \"JOBNAME='parsl.a'\"\n{more}"
    )


@pytest.mark.parametrize(
    ("command", "more", "expected"),
    [
        ("/lab/env/bin/python3.11", "", (True, ["/lab/env"], None)),
        ('""/lab/my env/bin/python""', "", (True, ["/lab/my env"], None)),
        (". /lab/conda/etc/profile.d/conda.sh; /lab/conda/envs/a/bin/python", "", (True, ["/lab/conda"], None)),
        ("/usr/bin/python3", "", (True, None, None)),
        ("python", "packages = distributed", (True, None, None)),
        ("/opt/conda/bin/python", "container_image = docker://dask", (True, None, None)),
        ("/lab/env/bin/python", "readable_folders = /data", (True, ["/data", "/lab/env"], None)),
        ("/lab/env/bin/python", "writable_folders = /lab\nwant_job_networking = false", (False, None, ["/lab"])),
        ("/lab/env/bin/python", "universe = local", (None, None, None)),
    ],
)
def test_a_dask_worker_asks_for_the_network_and_its_python(here, command, more, expected):
    job = dask(here, command, more)
    assert asks(job) == expected and job["TransferExecutable"] is False


def test_a_virtual_environment_needs_the_python_that_it_was_made_from(here):
    here.add({"env/bin/": "", "env/pyvenv.cfg": "home = /lab/named/bin\n"})
    (here.path / "env/bin/python").symlink_to("python3")
    (here.path / "env/bin/python3").symlink_to("/lab/linked/bin/python3.11")
    assert set(dask(here, f"{here.path}/env/bin/python")["WantReadableFolders"]) == {
        *("/lab/linked", "/lab/named", f"{here.path}/env")
    }


def test_a_dask_of_the_users_own_is_found_from_the_systems_python(here):
    here.add({".local/lib/python3.11/site-packages/distributed/": ""})
    here.environ["HOME"] = str(here.path)
    job, own = dask(here, "/usr/bin/python3"), f"{here.path}/.local"
    assert (job["WantReadableFolders"], split_environment(job["Environment"])) == ([own], {"PYTHONUSERBASE": own})
    assert dask(here, "/lab/env/bin/python")["WantReadableFolders"] == ["/lab/env"]


def test_another_job_asks_for_nothing(here):
    job = here.job("arguments = /lab/env/bin/python -m distributed a.script")
    assert asks(job) == (None, None, None) and "SubmittingClient" not in job


def test_a_script_with_nextflows_name_asks_for_nothing_outside_a_tasks_folder(here):
    here.add({".command.run": "#!/bin/sh\n"})
    job = here.job("executable = .command.run")
    assert asks(job) == (None, None, None) and "SubmittingClient" not in job


def test_a_parsl_block_gets_the_submitters_parsl_unless_it_names_or_brings_another(here):
    here.add({"env/bin/process_worker_pool.py": "#!/bin/sh\n"})
    (here.path / "env/bin/process_worker_pool.py").chmod(0o755)
    here.environ["PATH"] = f"{here.path}/env/bin"
    job = parsl(here)
    variables = split_environment(job["Environment"])
    assert asks(job) == (True, [f"{here.path}/env"], None) and variables["PATH"].startswith(f"{here.path}/env/bin:")
    assert (job["RequestMemory"], variables["PARSL_CORES"]) == (1024, "1")
    assert asks(parsl(here, "source /lab/env/bin/activate")) == (True, ["/lab/env"], None)
    job = parsl(here, more="packages = parsl\nRequestMemory = 2048.0\nRequestCpus = 2")
    assert (asks(job), job["RequestMemory"], job["Environment"]) == ((True, None, None), 2048, "JOBNAME=parsl.a")


@pytest.mark.parametrize(
    ("given", "seen", "writable"),
    [
        ({}, "--cert_dir {scratch}/certificates --logdir={scratch}", None),
        ({"keys": "None"}, "--cert_dir None --logdir={scratch}", None),
        ({"logs": "/lab/logs"}, "--cert_dir {scratch}/certificates --logdir=/lab/logs", ["/lab/logs"]),
    ],
)
@pytest.mark.needs("bash")
def test_a_parsl_block_finds_its_keys_and_writes_its_logs_in_scratch(here, given, seen, writable):
    job, scratch = parsl(here, **given), here.path / "run info/000/submit_scripts"
    said = subprocess.check_output(["bash", *split_arguments(job["Arguments"])], cwd=scratch, text=True)
    assert said == f"process_worker_pool.py {seen.format(scratch=scratch)} --block_id=0\n"
    assert job["TransferInput"].endswith("htex/certificates") and asks(job)[2] == writable


def test_a_nextflow_task_runs_in_its_own_folder(tmp_path):
    task = SubmitFolder(tmp_path / "work/ab/cdef")
    links = f"    ln -s /lab/reads/a.fq a.fq\n    ln -s {tmp_path}/work/12/3456/b.txt b.txt\n"
    task.add({".command.run": f"#!/bin/bash\n{links}"})
    job = task.job("executable = .command.run\nlog = .command.log\ngetenv = true")
    assert asks(job) == (None, ["/lab/reads"], [f"{tmp_path}/work"]) and job["ShouldTransferFiles"] == "NO"
