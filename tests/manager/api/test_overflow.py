import pytest

from idlepool.errors import UserError
from idlepool.manager.api.overflow import check
from idlepool.protocol.overflow import Rule

SOUND = {"collector": "cm.example.org:9618", "schedd": "jobs@ap.example.org", "when": "isUndefined(Stay)", "most": 1}


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ({"collector": "https://cm.example.org"}, "not a collector's address"),
        ({"collector": "cm.example.org:99999"}, "not a collector's address"),
        ({"schedd": 'ap" || true || "'}, "not a schedd's name"),
        ({"when": "Go &&"}, "cannot be read"),
        ({"when": ""}, "cannot be read"),
        ({"when": "tiem() > 5"}, "calls tiem"),
        ({"when": '"Go == true"'}, "is text"),
        ({"when": "a" * 2001}, "the limit is 2,000"),
    ],
)
def test_a_rule_that_could_not_work_is_refused(flaw, message):
    check(Rule(**SOUND))
    with pytest.raises(UserError, match=message):
        check(Rule(**SOUND | flaw))
