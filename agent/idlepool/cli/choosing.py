"""Which jobs a command line means."""

import re
from collections.abc import Sequence

import click

from idlepool.cli.ad_text import all_of
from idlepool.cli.completion import complete_jobs
from idlepool.protocol.api import Selection
from idlepool.protocol.ids import JobPattern

jobs_argument = click.argument("words", nargs=-1, metavar="[JOB|USER]...", shell_complete=complete_jobs)


def selection_of(words: Sequence[str], constraints: Sequence[str]) -> Selection:
    """A word is a user's name unless it is, or was surely meant as, a job id."""
    ids = [word for word in words if re.fullmatch(r"[-+0-9.,\s]*|[0-9]+\..*", word)]
    users = [word for word in words if word not in ids]
    return Selection(list(dict.fromkeys(map(JobPattern.parse, ids))), users=users, constraint=all_of(constraints))
