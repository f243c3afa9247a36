"""Commands that show what the pool has given, and let a monitor read its metrics."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import click

from idlepool.cli.output import json_option, print_bytes, print_json, print_lines, table
from idlepool.durable import replacing, write_file
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol import trends
from idlepool.protocol.api import Role
from idlepool.protocol.credentials import load_credentials
from idlepool.protocol.names import checked_name
from idlepool.protocol.pool_client import PoolClient
from idlepool.protocol.tls import MANAGER_NAME
from idlepool.protocol.usage_csv import as_csv, moment
from idlepool.text import parse_duration

_AMOUNTS = ("CORE-HOURS", "KEPT", "LOST", "FINISHED", "EVICTIONS")
_SCRAPE_CONFIG = """\
scrape_configs:
  - job_name: idlepool
    scheme: https
    authorization:
      credentials_file: {token}
    tls_config:
      ca_file: {authority}
      server_name: {server_name}
    static_configs:
      - targets: [{address}]"""


@click.command()
@click.option("--since", metavar="WHEN", help="A time such as 7d, or a day or month such as 2031-06.  [default: 30d]")
@click.option("--until", metavar="DATE", help="The last day or month to count.")
@click.option("--by", type=click.Choice(["day", "month"]), help="A row for each user in each day or month.")
@click.option("--csv", "wants_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@json_option
def usage(
    since: str | None, until: str | None, by: Literal["day", "month"] | None, wants_csv: bool, as_json: bool
) -> None:
    """Show the core-hours that each user has had, and how many were kept or lost. Dates are in UTC."""
    if wants_csv and as_json:
        raise click.UsageError("Give either --csv or --json.")
    query = trends.UsageQuery(by=by)
    if since is not None and (dates := _dates(since)):
        query.start = dates[0]
    elif since is not None or until is None:
        query.seconds = _seconds("30d" if since is None else since)
    if until is not None:
        if not (dates := _dates(until)):
            raise UserError(f"{until!r} is not a date", fix="Write it like 2031-06-30, or 2031-06 for a month.")
        query.end = dates[1]
    found = trends.usage(PoolClient(Home.current()), query)
    if wants_csv:
        print_bytes(as_csv(found))
    elif as_json:
        print_json(found)
    else:
        print_lines(_for_people(found, by))


def _dates(text: str) -> tuple[float, float] | None:
    """When that day or month starts and ends."""
    for form in ("%Y-%m-%d", "%Y-%m"):
        with suppress(ValueError):
            start = datetime.strptime(text.strip(), form).replace(tzinfo=UTC)
            if 1970 <= start.year < 3000:
                end = start + timedelta(days=1) if "%d" in form else (start + timedelta(days=31)).replace(day=1)
                return start.timestamp(), end.timestamp()
    return None


def _seconds(text: str) -> float:
    with suppress(UserError):
        return parse_duration(text)
    raise UserError(f"{text!r} is not a date or a duration", fix="Write it like 2031-06-30, 2031-06, or 365d.")


def _for_people(found: trends.Usage, by: str | None) -> list[str]:
    if not found.rows:
        return ["No job ran in that time."]

    def amounts(work: trends.Work) -> list[str]:
        hours = (work.core_hours, work.kept_core_hours, work.lost_core_hours)
        return [*(f"{each:,.2f}" for each in hours), f"{work.runs_finished:,}", f"{work.evictions:,}"]

    date_length = len("2031-06" if by == "month" else "2031-06-30")
    rows = [
        [str(by).upper(), "USER", *_AMOUNTS],
        *([moment(row.start)[:date_length], row.user, *amounts(row)] for row in found.rows),
        ["", "Total", *amounts(found.total)],
    ]
    headings, *body = (row if by else row[1:] for row in rows)
    return [*table(headings, body, _AMOUNTS), "", f"From {moment(found.start)} to {moment(found.end)} UTC."]


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option(
    "--name", default="prometheus", show_default=True, help="By which `members` lists it and `revoke` ends it."
)
def scraper(folder: Path, name: str) -> None:
    """Let Prometheus read the metrics: put a token and a certificate in FOLDER, and print its configuration."""
    client, credentials = PoolClient(Home.current(), Role.ADMIN), load_credentials(Home.current())
    token, authority = folder / f"idlepool-{checked_name(name)}.token", folder / "idlepool-ca.pem"
    folder.mkdir(parents=True, exist_ok=True)
    write_file(authority, credentials.authority.encode(), 0o644)
    with replacing(token) as file:
        file.write(trends.new_scraper(client, name).token.encode())
    values = {"token": token, "authority": authority, "server_name": MANAGER_NAME, "address": credentials.addresses[0]}
    quoted = {key: json.dumps(str(value), ensure_ascii=False) for key, value in values.items()}
    print_bytes(f"{_SCRAPE_CONFIG.format_map(quoted)}\n".encode())
    click.echo(
        f"Only you can read {token.name}: give it to the account that runs Prometheus. If that is on another machine,"
        f" copy both files there, and make the target this manager's address. `idlepool revoke {name}` ends it.",
        err=True,
    )
