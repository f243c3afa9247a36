import pytest

from idlepool.classad import ClassAd
from idlepool.protocol.grants import Grants


def asked(folder, text):
    return [Grants.asked_by(ClassAd.from_json(job)) for job in folder.jobs(text)]


def test_a_job_asks_for_nothing_unless_it_says_so(folder):
    assert asked(folder, "queue\nwant_job_networking = True\nqueue") == [Grants(), Grants(network=True)]
    assert not folder.unsupported


@pytest.mark.parametrize(
    "typed",
    [
        "/lab/my data, /opt/env",
        "/lab//my data/,/opt/./env/, /opt/env,",
        '"/lab/my data, /opt/env"',
        "\"/lab/my data\", '/opt/env'",
        '{"/lab/my data", "/opt/env"}',
    ],
)
def test_folders_are_read_however_they_are_typed(folder, typed):
    both = ("/lab/my data", "/opt/env")
    assert asked(folder, f"readable_folders = {typed}\nwritable_folders = {typed}\nqueue") == [
        Grants(False, both, both)
    ]


def test_each_job_may_ask_for_a_folder_of_its_own_and_run_a_program_from_one(folder):
    text = "executable = /lab/0/fit\ntransfer_executable = false\nreadable_folders = /lab/$(Process)\nqueue 2"
    assert [each.readable for each in asked(folder, text)] == [("/lab/0",), ("/lab/1",)]
    assert not folder.unsupported


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("readable_folders = data", "not a folder's full path"),
        ("readable_folders = ~/data", "not a folder's full path"),
        ("writable_folders = /lab/../etc", "not a folder's full path"),
        ("readable_folders = /lab/a /lab/b", "Put commas"),
        ("readable_folders = /lab/a:/lab/b", "Put commas"),
        ("readable_folders = /lab/a # ours", "A comment needs a line of its own"),
        ("readable_folders = /lab/*", "not expanded"),
        ("readable_folders = \u201c/lab\u201d", "curly quote"),
        ("readable_folders = {1}", "not a list of folders"),
        ("want_job_networking = maybe", "neither true nor false"),
    ],
)
def test_a_request_that_no_machine_would_meet_as_meant_is_a_mistake(folder, line, said):
    mistake = folder.mistake(f"{line}\nqueue")
    assert said in f"{mistake.cause} {mistake.fix}"
