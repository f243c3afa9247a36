"""What one program prints for a person to carry to another is read back whole."""

from hypothesis import given, settings
from hypothesis import strategies as st

from idlepool.protocol.ids import AttemptId, JobPattern
from idlepool.protocol.invite import Invite

NUMBERS = st.integers(0, 10**15 - 1)
INVITES = st.builds(Invite, st.lists(st.text(), max_size=3).map(tuple), st.binary(), st.text())


@settings(max_examples=50)
@given(st.builds(JobPattern, NUMBERS, st.none() | NUMBERS), st.builds(AttemptId, *[NUMBERS] * 4))
def test_an_id_reads_back(pattern, attempt):
    assert JobPattern.parse(f" {pattern}\r\n") == pattern
    assert AttemptId.parse(str(attempt)) == attempt


@settings(max_examples=50)
@given(INVITES, st.integers(1, 80), st.sampled_from(["\r\n", "\n> ", "\u200b", " "]), st.booleans())
def test_any_invite_survives_being_broken_into_lines(invite, width, between, in_capitals):
    text = str(invite).upper() if in_capitals else str(invite)
    assert Invite.parse(between.join(text[at : at + width] for at in range(0, len(text), width))) == invite
