"""The command that shows and sets users' quotas of storage."""

import re

import click

from idlepool.cli.output import json_option, print_json, print_lines, table
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Role
from idlepool.protocol.pool_client import PoolClient
from idlepool.protocol.storage import LARGEST_QUOTA, SetQuota, set_quota, storage
from idlepool.text import rough_size

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,15})?)\s*([KMGT])(?:I?B)?", re.IGNORECASE | re.ASCII)
_HEADINGS = ("USER", "INPUTS", "SOFTWARE", "CHECKPOINTS", "RESULTS", "USED", "QUOTA")


@click.command()
@click.option("--set", "size", metavar="SIZE", help="Set the quota, such as 200G or 2T, or `default`.")
@click.option("--user", metavar="NAME", help="With --set: for this user, in place of all who have none of their own.")
@json_option
def quota(size: str | None, user: str | None, as_json: bool) -> None:
    """Show how much the manager stores for you. An administrator sees everyone, and can set quotas."""
    if size is None and user is not None:
        raise click.UsageError("--user goes with --set SIZE.")
    if size is None:
        client = PoolClient(Home.current(), Role.ADMIN, Role.USER)
    else:
        change = SetQuota(user, _bytes(size))
        set_quota(client := PoolClient(Home.current(), Role.ADMIN), change)
    found = storage(client)
    if as_json:
        print_json(found)
        return
    rows = [
        (it.name, *map(rough_size, (it.inputs, it.software, it.checkpoints, it.results, it.used, it.quota)))
        for it in found
    ]
    print_lines(table(_HEADINGS, rows, _HEADINGS[1:]))


def _bytes(text: str) -> int | None:
    if text.lower() == "default":
        return None
    match = _SIZE.fullmatch(text.strip())
    size = round(float(match[1]) * 1024 ** ("KMGT".index(match[2].upper()) + 1)) if match else 0
    if not 0 < size <= LARGEST_QUOTA:
        raise UserError(f"{text!r} is not a quota", fix="Give a size with its unit, such as 200G or 2T, or `default`.")
    return size
