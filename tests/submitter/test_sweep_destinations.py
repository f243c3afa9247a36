import itertools

import pytest

from idlepool.formats.submit import read_submit_file
from idlepool.submitter.destination import Destination
from idlepool.submitter.sweeps import destinations_of


@pytest.mark.parametrize(
    "commands",
    [
        "arguments = $(Process)\noutput = out.$(Process)\nerror = a/../err.$(Process)\nlog = log\nqueue 3",
        "output = out\nerror = err.$(Process)\nqueue 2\noutput = /dev/null\nerror =\nqueue 2",
        "initialdir = $(folder)\noutput = out\nlog = log\nqueue folder in (a, b)",
        'transfer_output_files = r$(Process)\ntransfer_output_remaps = "r1 = a/r"\nqueue 2',
        "output = out.$(Process)\nlog = log.$(Process)\nqueue 3",
    ],
)
def test_a_sweeps_jobs_have_the_destinations_that_their_own_ads_give(tmp_path, commands):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    (tmp_path / "job.sh").write_text("#!/bin/sh\n")
    (path := tmp_path / "job.sub").write_text(f"executable = job.sh\n{commands}\n")
    (cluster,) = read_submit_file(path, folder=tmp_path, environ={}).expand(itertools.count(1).__next__)
    expected = [Destination.of(job, str(path)) for job in cluster.jobs()]
    assert list(destinations_of(cluster, str(path))) == expected and expected[0] != expected[-1]
