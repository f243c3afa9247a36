from contextlib import contextmanager

from idlepool.classad import ClassAd
from idlepool.submitter.inputs import InputFinder


def test_an_input_that_jobs_reach_from_their_own_folders_is_read_once(tmp_path):
    @contextmanager
    def progress(label, total, unit):
        yield read.append

    read, finder = [], InputFinder(progress)
    (tmp_path / "common").write_bytes(b"12345")
    for number in range(3):
        (folder := tmp_path / str(number)).mkdir()
        job = {"Iwd": str(folder), "Cmd": "/bin/true", "TransferExecutable": False, "TransferInput": "../common"}
        assert [entry.size for entry in finder.inputs_of(ClassAd.from_json(job)).files] == [5]
    assert sum(read) == 5
