"""Commands that show who is in the pool, from where they may call, and what they have done."""

from datetime import datetime

import click

from idlepool.cli.groups import group_called
from idlepool.cli.output import json_option, print_json, print_lines, table
from idlepool.home import Home
from idlepool.protocol.access import AccessChange, AuditQuery, Membership, audit_entries, change_access
from idlepool.protocol.access import members as list_members
from idlepool.protocol.administration import groups
from idlepool.protocol.api import Role
from idlepool.protocol.pool_client import PoolClient
from idlepool.text import parse_duration


def _admin() -> PoolClient:
    return PoolClient(Home.current(), Role.ADMIN)


def _when(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}"


@click.command()
@click.option("--all", "with_former", is_flag=True, help="Also those who have expired, left or been revoked.")
@click.option("--group", metavar="NAME", help="Only the machines in this group.")
@json_option
def members(with_former: bool, group: str | None, as_json: bool) -> None:
    """List the pool's machines, and each device of its users."""
    client = _admin()
    if group:
        group_called(group, groups(client))
    found = [each for each in list_members(client) if with_former or each.standing == "member"]
    found = [each for each in found if group in (None, each.group)]
    if as_json:
        print_json(found)
        return
    headings = ("ID", "ROLE", "NAME", "HOST", "GROUP", "VERSION", "SEEN", "STANDING", "UNTIL")
    print_lines(table(headings, ([cell or "-" for cell in _row(each)] for each in found)))


def _row(member: Membership) -> tuple[str, ...]:
    seen, until = "now" if member.connected else member.last_seen, _when(member.ends) if member.ends else ""
    return member.id, member.role, member.name, member.host, member.group, member.version, seen, member.standing, until


@click.command()
@click.option("--allow", multiple=True, metavar="NETWORK", help="Once any is allowed, all others are refused.")
@click.option("--deny", multiple=True, metavar="NETWORK", help="Refuse it, even within a network that is allowed.")
@click.option("--forget", multiple=True, metavar="NETWORK", help="Take it off the lists.")
@json_option
def access(allow: tuple[str, ...], deny: tuple[str, ...], forget: tuple[str, ...], as_json: bool) -> None:
    """Show or change which addresses may call the manager. NETWORK is like 192.0.2.7 or 2001:db8::/32."""
    lists = change_access(_admin(), AccessChange(list(allow), list(deny), list(forget)))
    if as_json:
        print_json(lists)
        return
    lines = [*(f"allow  {each}" for each in lists.allow), *(f"deny   {each}" for each in lists.deny)]
    if lines:
        others = "refused" if lists.allow else "allowed"
        lines += ["", f"Other addresses are {others}. The manager's own machine is always allowed."]
    if lists.cut_off:
        lines.append(f"Cut off just now: {', '.join(lists.cut_off)}.")
    print_lines(lines or ["Members may call from any address."])


@click.command()
@click.option("--since", metavar="DURATION", help="How far back to look, such as 7d.")
@click.option("--limit", type=click.IntRange(1, 1_000_000), help="The newest N.  [default: 100, or all with --since]")
@click.option("--no-refusals", is_flag=True, help="Only what was done.")
@json_option
def audit(since: str | None, limit: int | None, no_refusals: bool, as_json: bool) -> None:
    """Show who did what to the pool, from where and when."""
    seconds = None if since is None else parse_duration(since)
    entries = audit_entries(_admin(), AuditQuery(limit or (1_000_000 if seconds else 100), seconds, not no_refusals))
    if as_json:
        print_json(entries)
        return
    rows = [
        (
            *(_when(each.last_at), each.who or "-", each.address or "-", each.action),
            each.detail + (f" ({each.times:,} times since {_when(each.at)})" if each.times > 1 else ""),
        )
        for each in entries
    ]
    print_lines(table(("TIME", "WHO", "FROM", "ACTION", "DETAIL"), rows))
