import textwrap

import pytest

from idlepool.errors import UserError
from idlepool.protocol.invite import Invite

INVITE = Invite(("manager.example:9620", "[::1]:9620"), bytes(range(32)), "Mixed-Case_secret")
TEXT = str(INVITE)
LINES = textwrap.wrap(TEXT, 40)
PASTED = {
    "as printed": TEXT,
    "padded": f" \t{TEXT}\r\n",
    "wrapped": "\r\n  ".join(LINES),
    "in capitals": TEXT.upper(),
    "in backticks": f"`{TEXT}`.",
    "in curly quotes": f"\u201c{TEXT}\u201d,",
    "quoted in a reply": "".join(f"> {line}\n" for line in LINES),
    "with invisible breaks": "\ufeff" + "\u200b\u00ad".join(LINES),
    "with a typeset hyphen": TEXT.replace("-", "\u2011"),
    "with its command": f"idlepool join {TEXT}",
}


@pytest.mark.parametrize("how", PASTED)
def test_an_invite_survives_pasting(how):
    assert Invite.parse(PASTED[how]) == INVITE


def test_an_invite_cut_anywhere_is_called_damaged():
    for end in range(len("idlepool1-"), len(TEXT)):
        with pytest.raises(UserError, match="cut short or damaged"):
            Invite.parse(TEXT[:end])


def test_a_mistyped_letter_never_gives_another_address_or_secret():
    for position in range(len("idlepool1-"), len(TEXT)):
        wrong = "a" if TEXT[position] >= "q" or TEXT[position].isdigit() else "q"
        with pytest.raises(UserError, match="cut short or damaged"):
            Invite.parse(TEXT[:position] + wrong + TEXT[position + 1 :])


@pytest.mark.parametrize("text", ["", "hello", TEXT[3:]])
def test_other_text_is_not_an_invite(text):
    with pytest.raises(UserError, match="not an invite"):
        Invite.parse(text)
