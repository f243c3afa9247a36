import subprocess
import sys

import pytest

from idlepool.formats.submit.file_lists import parse_remaps, split_file_list


def test_only_commas_part_a_list_of_files():
    assert split_file_list(" a.txt,, my data/ ,b,") == ["a.txt", "my data/", "b"]


def test_remaps_take_escaped_separators_and_keep_other_backslashes():
    assert parse_remaps(r"a = out\a ; x\=1\;2=y=z;") == {"a": r"out\a", "x=1;2": "y=z"}
    assert parse_remaps("") == {}


@pytest.mark.parametrize("text", ["a", "a =", "= b", "a = b; a = c"])
def test_bad_remaps_are_refused(text):
    with pytest.raises(ValueError, match="name"):
        parse_remaps(text)


def test_importing_file_lists_does_not_load_the_submit_language():
    program = "import sys, idlepool.formats.submit.file_lists; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"idlepool.classad", "idlepool.formats.macros"} & set(loaded)
