import csv
import io

import pytest

from idlepool.protocol.trends import Usage, UsageRow, Work
from idlepool.protocol.usage_csv import as_csv


def exported(name):
    return as_csv(Usage(0, 86400, [UsageRow(12345.678901, 2, 0.5, 7, 1, user=name, start=0, end=86400)], Work()))


def test_it_has_a_byte_order_mark_headings_and_plain_numbers():
    assert (
        exported("Zoë王")
        == b"\xef\xbb\xbf"
        + (
            "start_utc,end_utc,user,core_hours,kept_core_hours,lost_core_hours,runs_finished,evictions\r\n"
            "1970-01-01 00:00,1970-01-02 00:00,Zoë王,12345.6789,2.0000,0.5000,7,1\r\n"
        ).encode()
    )


@pytest.mark.parametrize(
    "name, cell",
    [
        *((name, f"'{name}") for name in ("=1+1", "+1", "-bob", "@SUM(A1)", " =1", "\uff1d1+1", '=A1","=B1')),
        ("\t=1", r"\t=1"),
        ("\r=1", r"\r=1"),
        ("a\n=1", r"a\n=1"),
        ("a,=1", "a,=1"),
        ("jean-luc@example.org", "jean-luc@example.org"),
    ],
)
def test_a_name_stays_text_in_one_cell(name, cell):
    _, row = csv.reader(io.StringIO(exported(name).decode("utf-8-sig"), newline=""))
    assert row[2] == cell and len(row) == 8
