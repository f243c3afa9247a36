import click
import pytest

from idlepool.cli.jobs import prio, rm
from idlepool.cli.queries import history, q
from idlepool.cli.status import status


def read(command, line):
    return command.make_context(command.name, line.split()).params


@pytest.mark.parametrize(
    ("command", "line", "expected"),
    [
        (q, "-nobatch", {"nobatch": True}),
        (q, "--nobatch", {"nobatch": True}),
        (q, "-nob -l", {"nobatch": True, "long": True}),
        (q, "-held -r -allusers", {"hold": True, "run": True, "everyone": True}),
        (q, "-const -1<0 3 bob", {"constraints": ("-1<0",), "words": ("3", "bob")}),
        (q, "--constraint=a==b:c", {"constraints": ("a==b:c",)}),
        (q, "1.0 -af:jr A B -all", {"words": ("1.0",), "columns": ("A", "B"), "style": "jr", "everyone": True}),
        (q, "-autoformat:, A", {"columns": ("A",), "style": ","}),
        (history, "-l -lim 3", {"long": True, "limit": 3}),
        (history, "-match 3", {"limit": 3}),
        (status, "-ser -av -cl", {"server": True, "avail": True, "claimed": True}),
        (rm, "-a -reason -all", {"all_mine": True, "reason": "-all"}),
        (rm, "-- -all", {"all_mine": False, "words": ("-all",)}),
        (prio, "-5 12", {"words": ("-5", "12"), "priority": None}),
        (prio, "-p -5 12", {"words": ("12",), "priority": -5}),
    ],
)
def test_htcondors_spellings_are_read(command, line, expected):
    assert expected.items() <= read(command, line).items()


@pytest.mark.parametrize(
    ("command", "line", "complaint"),
    [
        (q, "-nobtach", "Did you mean -nobatch?"),
        (q, "--wacth", "Did you mean -watch?"),
        (q, "-better-analyze 1.0", "idlepool why JOB"),
        (q, "-n elsewhere", "No such option '-n'"),
        (rm, "-name elsewhere 1", "No such option '-name'"),
        (status, "-c", "could be -claimed or -constraint"),
        (q, "-constraint", "needs a value"),
        (q, "-af -all", "needs the attributes"),
        (q, "-long:j", "nothing after a colon"),
    ],
)
def test_a_mistaken_option_is_refused_with_advice(command, line, complaint):
    with pytest.raises(click.UsageError) as refusal:
        read(command, line)
    assert complaint in refusal.value.message
