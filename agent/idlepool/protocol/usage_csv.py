"""Usage as CSV that a spreadsheet opens as it is."""

import csv
import io
import unicodedata
from datetime import UTC, datetime

from idlepool.protocol.trends import Usage
from idlepool.text import printable

_HEADINGS = (
    *("start_utc", "end_utc", "user", "core_hours", "kept_core_hours", "lost_core_hours"),
    *("runs_finished", "evictions"),
)
_STARTS_A_FORMULA = ("=", "+", "-", "@")


def as_csv(usage: Usage) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_HEADINGS)
    for row in usage.rows:
        hours = (f"{each:.4f}" for each in (row.core_hours, row.kept_core_hours, row.lost_core_hours))
        writer.writerow(
            (moment(row.start), moment(row.end), _inert(row.user), *hours, row.runs_finished, row.evictions)
        )
    # Without the byte order mark, Excel reads the system's code page.
    return text.getvalue().encode("utf-8-sig")


def moment(at: int) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}"


def _inert(name: str) -> str:
    """Tabs and line ends are spelled out. Some spreadsheets skip spaces first, or take a full-width sign for a sign."""
    name = printable(name)
    return "'" * unicodedata.normalize("NFKC", name).lstrip().startswith(_STARTS_A_FORMULA) + name
