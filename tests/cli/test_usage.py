from datetime import datetime

import pytest

from idlepool.cli import usage
from idlepool.errors import UserError
from idlepool.protocol.trends import Usage, UsageQuery, Work


def at(day):
    return datetime.fromisoformat(f"{day}T00:00Z").timestamp()


@pytest.fixture
def query_for(monkeypatch):
    asked = []
    monkeypatch.setattr(usage, "PoolClient", lambda home: None)
    monkeypatch.setattr(usage.trends, "usage", lambda _, query: asked.append(query) or Usage(0, 0, [], Work()))
    return lambda *words: usage.usage.main(list(words), standalone_mode=False) or asked.pop()


@pytest.mark.parametrize(
    "words, query",
    [
        ("", UsageQuery(seconds=30 * 86400)),
        ("--since 12h", UsageQuery(seconds=43200)),
        ("--since 2031-06-30 --until 2031-06-30", UsageQuery(start=at("2031-06-30"), end=at("2031-07-01"))),
        ("--since 2031-2 --until 2031-12", UsageQuery(start=at("2031-02-01"), end=at("2032-01-01"))),
        ("--until 2032-02 --by day", UsageQuery(end=at("2032-03-01"), by="day")),
    ],
)
def test_a_day_or_a_month_counts_whole(query_for, words, query):
    assert query_for(*words.split()) == query


@pytest.mark.parametrize("option", ["--since", "--until"])
@pytest.mark.parametrize("when", ["", "June", "30/06/2031", "2031-02-30", "0001-01", "9999-12-31", "30"])
def test_what_is_no_date_is_refused_with_an_example(query_for, option, when):
    with pytest.raises(UserError, match=r"is not a date.*2031-06-30"):
        query_for(option, when)
