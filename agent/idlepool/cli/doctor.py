"""The command that tries this machine's sensors, limits and way to the manager."""

import sys
from collections.abc import Iterator

import click

from idlepool.cli.output import json_option, print_json
from idlepool.home import Home
from idlepool.text import printable
from idlepool.workstation.control.finding import agents_home
from idlepool.workstation.findings import Finding, Verdict

_MARKS = {
    Verdict.HOLDS: ("ok", "green"),
    Verdict.ABSENT: ("none", None),
    Verdict.WEAK: ("weak", "yellow"),
    Verdict.FAILS: ("FAILS", "red"),
}


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Try each sensor, each sandbox limit and the way to the manager, and say how to fix what does not hold."""
    findings = []
    for finding in _examine():
        findings.append(finding)
        if not as_json:
            click.echo(_line(finding))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    sys.exit(int(any(finding.verdict is Verdict.FAILS for finding in findings)))


def _examine() -> Iterator[Finding]:
    from idlepool.workstation.doctor.checkup import examine_machine

    home, lent = Home.current(), agents_home()
    if (home.manager_folder / "queue.sqlite").exists():
        from idlepool.app.hosting import examine_host

        return examine_host(home, lent)
    return examine_machine(lent)


def _line(finding: Finding) -> str:
    mark, colour = _MARKS[finding.verdict]
    words = f"{finding.sentence} Fix: {finding.fix}" if finding.fix else finding.sentence
    return f"{click.style(f'{mark:<5}', fg=colour)}  {finding.topic:<18} {printable(words)}"
