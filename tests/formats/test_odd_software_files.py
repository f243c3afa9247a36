"""Lists of software that no tool would write."""

import pytest

from idlepool.errors import UserError
from idlepool.formats.software_wishes import read_software_file

SCRIPT = "# /// script\n# dependencies = [{}]\n# ///"


def read(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return read_software_file(folder / name, pytest.fail)


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("a.py", SCRIPT.format("9" * 5000), "a.py:2: .* number that is too long"),
        ("a.py", SCRIPT.format(r'"-r \u0000"'), "unseen character"),
        ("a.py", SCRIPT.format(r'"./a\nb"'), "line break"),
        ("a.py", SCRIPT.format(r'''"--only-binary 'a\n--pre'"'''), "line break"),
        ("a.txt", "file:~%00", "a.txt:1: there is no file"),
        ("a.txt", "python \u0663", "a.txt:1: .* not a range of Python versions"),
        ("a.txt", "a" + " " * 200_000 + "b", "a.txt:1: .* longer than 4,000"),
        ("a.txt", "a --hash=b" + " " * 200_000 + "c", "a.txt:1: .* not a hash"),
        ("a.yml", r'name: "\U99999999"', "a.yml: this is not YAML"),
        ("a.yml", r'name: "\U00110000"', "a.yml: this is not YAML"),
        ("a.yml", f"%YAML 1.{'9' * 5000}\n---\n", "a.yml: this is not YAML"),
    ],
    ids=lambda value: value[:40],
)
def test_each_is_refused_with_its_cause(tmp_path, name, text, says):
    with pytest.raises(UserError, match=says):
        read(tmp_path, name, text)


def test_a_package_may_have_hundreds_of_hashes(tmp_path):
    line = "numpy==2.1" + "".join(f" --hash=sha256:{number:064}" for number in range(300))
    assert read(tmp_path, "a.txt", line).pypi == (line,)


def test_requirements_files_include_each_other_twenty_deep(tmp_path):
    for number in range(1, 22):
        (tmp_path / f"{number}.txt").write_text(f"-r {number - 1}.txt" if number > 1 else "numpy")
    assert read(tmp_path, "a.txt", "-r 20.txt").pypi == ("numpy",)
    with pytest.raises(UserError, match="more than 20 deep"):
        read(tmp_path, "a.txt", "-r 21.txt")
