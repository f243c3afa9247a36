import pytest

from idlepool.formats.submit.command_line import CommandLine


def test_an_override_holds_from_the_first_line_to_the_last(folder):
    text = "n = 1\nif defined big\nrequest_cpus = 4\nendif\narguments = $(n)\nqueue $(n)"
    jobs = folder.jobs(text, command_line=CommandLine(["n=2", "big=1"]))
    assert [(job["Arguments"], job["RequestCpus"]) for job in jobs] == [("2", 4)] * 2


@pytest.mark.parametrize("line", ["request_memory = 1", "RequestMemory = 1", "+RequestMemory = 1"])
@pytest.mark.parametrize("added", [CommandLine(["requestmemory=2GB"]), CommandLine(appended=["request_memory = 2GB"])])
def test_the_command_line_wins_over_any_spelling(folder, line, added):
    [job] = folder.jobs(f"{line}\nqueue", command_line=added)
    assert (job["RequestMemory"], folder.warnings) == (2048, [])


def test_an_appended_line_counts_once_for_each_queue_statement(folder):
    added = CommandLine(appended=["arguments = $(arguments) -v"])
    assert [job["Arguments"] for job in folder.jobs("arguments = a\nqueue\nqueue", command_line=added)] == ["a -v"] * 2


def test_a_misspelt_override_is_refused(folder):
    folder.jobs("queue", command_line=CommandLine(["request_memroy=1GB"]))
    [refusal] = folder.unsupported
    assert (refusal.file, refusal.fix) == ("command line", "Did you mean `request_memory`? If not, remove the line.")


@pytest.mark.parametrize(
    ("added", "said"),
    [
        (CommandLine(queue="2"), "so has the command line"),
        (CommandLine(appended=["hold"]), "not of the form name=value"),
        (CommandLine(["a=b\\", "c=d"]), "ends in a backslash"),
        (CommandLine(["a=b\nqueue"]), "not one line"),
    ],
)
def test_mistakes_on_the_command_line(folder, added, said):
    assert said in str(folder.mistake("queue", command_line=added))
