"""Which jobs a command line means."""

import re
from collections.abc import Sequence

import click

from idlepool.cli.ad_text import all_of
from idlepool.cli.completion import complete_jobs
from idlepool.protocol.api import Selection
from idlepool.protocol.ids import JobPattern
from idlepool.protocol.names import checked_name

jobs_argument = click.argument("words", nargs=-1, metavar="[JOB|USER]...", shell_complete=complete_jobs)


def selection_of(words: Sequence[str], constraints: Sequence[str]) -> Selection:
    patterns = dict.fromkeys(map(JobPattern.parse, filter(is_meant_as_id, words)))
    users = [checked_name(word) for word in words if not is_meant_as_id(word)]
    return Selection(list(patterns), users=users, constraint=all_of(constraints))


def is_meant_as_id(word: str) -> bool:
    return bool(re.fullmatch(r"[-+0-9.,\s]*", word))
