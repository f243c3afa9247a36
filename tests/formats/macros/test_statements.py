from itertools import takewhile

import pytest

from idlepool.errors import UserError
from idlepool.formats.macros import MAX_FILE_BYTES, Directive, Macro, MacroTable, Place, StatementReader


def values(text, **options):
    statements = StatementReader(MacroTable(), **options).read_text(text, "f")
    return {each.name: each.text for each in statements if isinstance(each, Macro)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a = 1\r\nb=2\rc =", {"a": "1", "b": "2", "c": ""}),
        ("a\xa0=\xa01\xa02", {"a": "1 2"}),
        ("a = x # data", {"a": "x # data"}),
        ("a = x \\ \n   y\\\nz \\\n# gone \\\n w\\", {"a": "x yz w"}),
        ("a = x \\\n\nb = y", {"a": "x", "b": "y"}),
        ("# comment \\\na = seen", {"a": "seen"}),
        ('+Project = "x"\nerror = e.txt', {"MY.Project": '"x"', "error": "e.txt"}),
        ("a @=end\n one\n if two\n@end\nb = 1", {"a": "one\nif two", "b": "1"}),
        ("if false\na @=end\nendif\n@end\nendif", {}),
        ("if false\nif $INT(bad)\nelse\na = 1\nendif\nelif true\na = 2\nelif true\na = 3\nendif", {"a": "2"}),
    ],
)
def test_reads(text, expected):
    assert values(text) == expected


def test_the_colon_form_is_an_option():
    assert values("START : True") == {}
    assert values("START : True\nuse POLICY : Desktop", colon_assigns=True) == {"START": "True"}


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        *[(text, True) for text in ("$(n)", "Yes", "defined n", "! defined x", "defined $(n)", "version >= 8.0")],
        *[(text, False) for text in ("0", "$(x)", "defined empty", "defined $(x)", "version < 8.1.6", "!true")],
        ('$(n) > 1 && "a" == "A"', True),
        ("!($(n) == 2)", False),
    ],
)
def test_conditions(condition, holds):
    assert values(f"n = 2\nempty =\nif {condition}\nr = True\nelse\nr = False\nendif")["r"] == str(holds)


def test_the_caller_may_take_the_lines_after_a_directive():
    table = MacroTable()
    statements = StatementReader(table).read_text("Queue x from (\n a=1\n\n endif\n)\nb = 2", "f")
    queue = next(statements)
    assert isinstance(queue, Directive)
    assert (queue.keyword, queue.rest, "b" in table) == ("queue", "x from (", False)
    assert [line.text for line in takewhile(lambda line: line.text != ")", queue.following)] == ["a=1", "endif"]
    assert list(statements) == [Macro("b", "2", Place("f", 6))]


def test_includes_are_found_beside_their_file_and_listed(tmp_path):
    main, common = tmp_path / "main", tmp_path / "common"
    main.write_text("name = common\ninclude : $(name)\ninclude ifexist : absent\nwarning : mind $(a)", "utf-8-sig")
    common.write_text("\na = 1")
    reader = StatementReader(MacroTable())
    assert list(reader.read_file(main))[-1] == Macro("a", "1", Place(str(common), 2))
    assert reader.sources == [main, common, tmp_path / "absent"]
    assert reader.warnings == [f"{main}:4: mind 1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\nif true\n", "main:2: this `if` is never closed.*endif"),
        (b"endif", "main:1: `endif` has no `if`"),
        (b"if true\nelse\nelse\nendif", "main:3: `else` comes after"),
        (b"if true\nelse if false\nendif", "main:2: .*elif"),
        (b"if maybe\nendif", "neither true nor false"),
        (b"a @=end\n", "main:1: .*never closed"),
        (b"include command : date", "include command"),
        (b"include : date |", "include command"),
        (b"include : absent", "main:1: cannot include"),
        (b"include : main", "include itself"),
        (b"error : not here", "main:1: .*not here"),
        (b"a = 1\nb = caf\xe9", "main:2: .*not UTF-8"),
        ("a = 1".encode("utf-16-le"), "not UTF-8"),
        pytest.param(b"#" * (MAX_FILE_BYTES + 1), "larger than the limit", id="huge"),
    ],
)
def test_refuses(tmp_path, content, message):
    (tmp_path / "main").write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(StatementReader(MacroTable()).read_file(tmp_path / "main"))
