"""The group's policy, as an agent keeps it."""

from idlepool.home import Home
from idlepool.protocol.channel import GroupPolicy
from idlepool.workstation.group_file import GroupFile


def test_it_is_kept_for_one_enrolment_and_a_damaged_file_counts_as_none(tmp_path):
    home, policy = Home.at(tmp_path), GroupPolicy("lab", {"MaxJobCpus": "2"})
    home.agent_folder.mkdir()
    GroupFile(home).save("token", policy)
    assert (GroupFile(home).load("token"), GroupFile(home).load("another")) == (policy, GroupPolicy())
    (file,) = home.agent_folder.iterdir()
    file.write_bytes(b'{"enrolment": "\xff')
    assert GroupFile(home).load("token") == GroupPolicy()
    GroupFile(home).save("token", GroupPolicy())
    assert not file.exists()
