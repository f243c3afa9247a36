import pytest

from idlepool.classad import UNDEFINED, ClassAd, parse
from idlepool.formats.arguments import split_environment


def test_the_smallest_job(folder):
    assert folder.job("") == {
        "ClusterId": 7,
        "ProcId": 0,
        "JobUniverse": 5,
        "JobStatus": 1,
        "JobPrio": 0,
        "Cmd": f"{folder.path}/prog",
        "TransferExecutable": True,
        "Arguments": "",
        "Environment": "",
        "Iwd": str(folder.path),
        "In": "/dev/null",
        "Out": "/dev/null",
        "Err": "/dev/null",
        "ImageSize": 1,
        "RequestCpus": 1,
        "RequestMemory": 128,
        "RequestMemoryIsDefault": True,
        "RequestDisk": 128 * 1024,
        "Requirements": True,
        "Rank": 0.0,
    }
    assert (folder.warnings, folder.unsupported) == ([], [])


@pytest.mark.parametrize(
    ("commands", "attribute", "value"),
    [
        ("request_memory = 100", "RequestMemory", 100),
        ("request_memory = 1.5 gb", "RequestMemory", 1536),
        ("request_memory = 2GiB", "RequestMemory", 2048),
        ("request_memory = 1500K", "RequestMemory", 2),
        ("request_memory = 1024 * 2", "RequestMemory", 2048),
        ("RequestMemory = 2048.0", "RequestMemory", 2048),
        ("request_memory =", "RequestMemory", 128),
        ("+RequestMemory = 200\nrequest_memory = 100", "RequestMemory", 200),
        ("request_disk = 100", "RequestDisk", 100),
        ("request_disk = 20MB", "RequestDisk", 20480),
        ("request_cpus = 4", "RequestCpus", 4),
        ("request_gpus = 1", "RequestGpus", 1),
        ("priority = -3", "JobPrio", -3),
        ('batch_name = "a b"', "JobBatchName", "a b"),
        ('+JobBatchName = "a b"', "JobBatchName", "a b"),
        ("kill_sig = 2", "KillSig", "SIGINT"),
        ("kill_sig = usr1", "KillSig", "SIGUSR1"),
        ("job_max_vacate_time = 2 * 60", "JobMaxVacateTime", 120),
        ("hold = True", "JobStatus", 5),
        ("hold = no", "JobStatus", 1),
        ("requirements =", "Requirements", True),
        ('+Project = "x"', "Project", "x"),
        ("MY.Size = 1.5", "Size", 1.5),
        ('+Id = "$(Cluster)"\nbatch_name = $F(MY.Id)', "JobBatchName", "7"),
        ("+imagesize = 5", "ImageSize", 5),
    ],
)
def test_commands_set_attributes(folder, commands, attribute, value):
    got = folder.job(commands)[attribute]
    assert (got, type(got)) == (value, type(value))
    assert folder.unsupported == []


def test_expressions_stay_expressions(folder):
    [cluster] = folder.clusters(
        "request_memory = floor(MY.Bytes / 1048576)\nrequest_cpus = Cores\n+Bytes = 3145728\n+Cores = 2\n+Empty =\n"
        "requirements = TARGET.Memory > RequestMemory\nrank = Memory\nqueue"
    )
    [job] = cluster.jobs()
    got = parse("{RequestMemory, RequestCpus, Requirements, Rank, Empty}").evaluate(job, ClassAd({"Memory": 4}))
    assert list(got) == [3, 2, True, 4, UNDEFINED]


@pytest.mark.parametrize(
    ("commands", "words"),
    [
        ("arguments = one \t'two three' C:\\x > out", ["one", "'two", "three'", "C:\\x", ">", "out"]),
        ('arguments = \\"a b\\"', ['"a', 'b"']),
        ("""arguments = "a 'b  c' '' ""d"" 'it''s'" """, ["a", "b  c", "", '"d"', "it's"]),
        ('arguments = ""', []),
        ("args = a", ["a"]),
        ("arguments = a\u3000b", ["a\u3000b"]),
        ("ARGS = a\narguments = $(ARGS) b", ["a", "b"]),
        ("""+Arguments = "'a b' \\"c" """, ["a b", '"c']),
    ],
)
def test_both_styles_of_arguments(folder, commands, words):
    assert folder.arguments(f"{commands}\nqueue") == [words]


def test_shell_runs_a_command_line(folder):
    [job] = folder.jobs("shell = echo $(Process) > out\nqueue", head="")
    assert (job["Cmd"], job["TransferExecutable"], job["Arguments"]) == ("/bin/sh", False, "-c 'echo 0 > out'")


@pytest.mark.parametrize(
    ("commands", "variables"),
    [
        ("environment = A=1 B=2; C='3'", {"A": "1 B=2", "C": "'3'"}),
        ("""environment = "A=1 B='x y' C=""q"" D=a;b A=2" """, {"A": "2", "B": "x y", "C": '"q"', "D": "a;b"}),
        ("getenv = true\nenvironment = HOME=h", {"HOME": "h", "MY_A": "a b", "MY_KEY": "k"}),
        ("getenv = false", {}),
        ("getenv = my_*, !*KEY", {"MY_A": "a b"}),
    ],
)
def test_environment(folder, commands, variables):
    folder.environ = {"HOME": "/home/u", "MY_A": "a b", "MY_KEY": "k", "NOT_TEXT": "\udcff"}
    assert split_environment(folder.job(commands)["Environment"]) == variables


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("request_memory = 2 gigs", "such as 500MB"),
        ("request_memory = 1,5GB", "such as 500MB"),
        ('request_memory = "2GB"', "such as 500MB"),
        ("request_memory = -1", "cannot understand"),
        ("request_memory = lots", "$(lots)"),
        ("request_disk = 99999999999999999999P", "too large"),
        ("request_cpus = 4 # cores", "A comment needs a line of its own"),
        ("request_cpus = $$(Cpus)", "`$$()`"),
        ("priority = high", "whole number"),
        ("hold = maybe", "neither true nor false"),
        ("kill_sig = SIGNOPE", "not a signal"),
        ("universe = vanila", "Did you mean `vanilla`?"),
        ("universe = docker", "docker"),
        ("universe = container", "container_image"),
        ("should_transfer_files = yess", "Did you mean `YES`?"),
        ('arguments = -m "two words"', "double quote"),
        ('arguments = "a b" "c d"', "follows the closing double quote"),
        ('arguments = "it\'s"', "never closed"),
        ("arguments = \u201ca b\u201d", "curly"),
        ('environment = "A=1 B"', "NAME=value"),
        ("requirements = Memory >", "not an expression"),
        ('requirements = "Memory > 1"', "outer double quotes"),
        ('requirements = regxp("a", Machine)', "Did you mean `regexp`?"),
        ("+Project = two words", "double quotes"),
        ("+ProcId = 3", "cannot be set"),
        ("+Out = 3", "not text"),
        ("+a.b = 1", "cannot name an attribute"),
        ("shell = ls", "takes the place"),
    ],
)
def test_mistakes_name_their_line(folder, command, said):
    mistake = folder.mistake(f"{command}\nqueue")
    assert (said in str(mistake), mistake.line) == (True, 2), str(mistake)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("universe = java", "java universe"),
        ("output = out.$$(Name)", "`$$()`"),
        ("executable = prog.$$(OpSys)", "`$$()`"),
        ("transfer_input_files = lib.$$(Arch)", "`$$()`"),
        ("transfer_input_files = osdf://example.org/a", "osdf://"),
        ("input = https://example.org/a", "URL"),
        ("output_destination = results", "not a URL"),
        ("requirements = TARGET.Memroy > 100", "Did you mean `Memory`?"),
        ('requirements = Arhc == "X86_64"', "Did you mean `Arch`?"),
        ("requirements = OpSys == LINUX", 'Write "LINUX".'),
        ("requirements = X86_64 =?= TARGET.arch", 'Write "X86_64".'),
        ("rank = Machine == lab1.example.org", 'Write "lab1.example.org".'),
        ('transfer_output_remaps = "a = s3://bucket/a"', "URL"),
        ("transfer_output_files = ../a", "outside the job's folder"),
        ("transfer_output_files = a/x, b/x", "both come back"),
        ("transfer_input = false", "transfer_input"),
        ('+SingularityImage = "a.sif"', "container"),
        ("request_licences = 1", "kind of resource"),
        ("Arguements = a", "Did you mean `arguments`?"),
        ("request_memroy = 1GB", "Did you mean `request_memory`?"),
    ],
)
def test_what_would_run_wrongly_is_listed_as_unsupported(folder, command, said):
    folder.jobs(f"{command}\nqueue 3")
    [refusal] = folder.unsupported
    assert (said in str(refusal), refusal.line) == (True, 2), str(refusal)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("StreamOutput = true", "`stream_output` has no effect"),
        ("notify_user = a@example.org", "No mail is sent"),
        ("transfer_input_file = prog", "taken as `transfer_input_files`"),
        ("colour = red", "nothing uses it"),
        ("executable2 = other", "nothing uses it"),
        ("arguments = $(nosuch)", "$(nosuch) is not defined"),
        ("arguments = a # note", "part of the value"),
        ("output = out", "3 jobs write"),
    ],
)
def test_warnings_come_once(folder, command, said):
    folder.jobs(f"{command}\nqueue 3")
    [warning] = folder.warnings
    assert warning.startswith("job.sub:2: ")
    assert said in warning
    assert folder.unsupported == []


@pytest.mark.parametrize("queues", ["queue 2\nqueue", "queue\nqueue\nqueue", "queue 3 x in a"])
def test_jobs_that_share_a_stream_are_counted_across_queue_statements(folder, queues):
    folder.jobs(f"output = out$(x:)\n{queues}")
    [warning] = folder.warnings
    assert warning.startswith("job.sub:2: 3 jobs write their output to `out")


@pytest.mark.parametrize(
    "commands",
    [
        "requirements = HasMatlab && TotalGpus > 0 && Memory > RequestMemory && Machine != LastRemoteHost",
        'requirements = OpSys == Wanted\n+Wanted = "LINUX"',
        'requirements = OpSys == "LINUX" && Name != Machine',
    ],
)
def test_names_that_may_stand_for_something_are_no_slips(folder, commands):
    folder.job(commands)
    assert (folder.warnings, folder.unsupported) == ([], [])


def test_asking_for_what_happens_anyway_is_no_cause_for_warning(folder):
    folder.job(
        "universe = Vanilla\nshould_transfer_files = IF_NEEDED\nwhen_to_transfer_output = ON_EXIT\n"
        "notification = Never\nstream_output = false\noutputs = a\narguments = $(outputs)"
    )
    assert (folder.warnings, folder.unsupported) == ([], [])
