"""A folder with a program in it, from which a test submits text."""

import itertools

import pytest

from idlepool.errors import UserError
from idlepool.formats.arguments import split_arguments
from idlepool.formats.submit import read_submit_file


class SubmitFolder:
    def __init__(self, path):
        self.path = path
        self.environ = {}
        self.add({"prog": "#!/bin/sh\n"})

    def add(self, files):
        """A name that ends in a slash is a folder."""
        for name, content in files.items():
            path = self.path / name
            (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            if not name.endswith("/"):
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, text, head="executable = prog\n", **options):
        self.add({"job.sub": head + text})
        return read_submit_file(self.path / "job.sub", folder=self.path, environ=self.environ, **options)

    def clusters(self, text, **options):
        file = self.read(text, **options)
        clusters = file.expand(itertools.count(7).__next__)
        self.warnings = [warning.removeprefix(f"{self.path}/") for warning in file.warnings]
        self.unsupported = file.unsupported
        return clusters

    def jobs(self, text, **options):
        return [job.to_json() for cluster in self.clusters(text, **options) for job in cluster.jobs()]

    def job(self, commands):
        [job] = self.jobs(f"{commands}\nqueue")
        return job

    def arguments(self, text):
        return [split_arguments(job["Arguments"]) for job in self.jobs(text)]

    def mistake(self, text, **options):
        with pytest.raises(UserError) as caught:
            self.jobs(text, **options)
        return caught.value
