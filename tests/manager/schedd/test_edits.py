import pytest

from idlepool.errors import UserError
from idlepool.manager.schedd import edits


@pytest.mark.parametrize(("name", "instead"), [("Args", "Arguments"), ("env", "Environment")])
def test_an_edit_that_the_job_would_never_see_is_refused(name, instead):
    with pytest.raises(UserError, match="no effect") as refusal:
        edits.check({name: "a=1"}, any_local=False)
    assert instead in refusal.value.fix


@pytest.mark.parametrize("name", ["Arguments", "environment"])
def test_arguments_and_environment_must_stay_text(name):
    edits.check({name: "a=5"}, any_local=False)
    with pytest.raises(UserError, match="must be text"):
        edits.check({name: 5}, any_local=False)
