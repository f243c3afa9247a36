"""However an editor saves a file, and however its author spaces it, it means the same."""

from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlepool.errors import UserError
from idlepool.formats.config import Config
from idlepool.formats.dag import read_dag, rescued, write_rescue
from idlepool.formats.macros import MacroTable
from idlepool.formats.software_wishes import read_software_file
from rigs.submit_folder import SubmitFolder

# A _ may be any blanks or none, and a ~ must be at least one.
FILES = {
    "job.sub": """executable_=_prog
_arguments_=_"$(a) 'b  c'"
_request_memory_=_2_GB
_+Sample_=_"\xe9"
_transfer_output_files_=_x_,_y
_queue~2~a_,_b~from~(
_1_,_2
_3~4
_)""",
    "pool.conf": """A_=_1
_if~defined~A
_B_:_$(A) \\
_and \xe9
_else
_B_=_none
_endif""",
    "x.dag": """JOB~A~a.sub~DIR~d
_JOB~B~b.sub
_PARENT~A~CHILD~B
_VARS~B~x_=_"1 \xe9"~y="2"
_SCRIPT~POST~A~check~$RETURN
_RETRY~A~2~UNLESS-EXIT~3""",
    "x.dag.rescue001": "DONE~A\n_RETRY~B~4",
    "requirements.txt": """numpy_>=_2_,_<3~# \xe9
_--index-url~https://index.example/simple
_scipy[a]_==_1.1_;_os_name_==_"posix"
_python_>=_3.11""",
    "environment.yml": """channels:
  - bioconda
dependencies:
  - numpy>=2
  - pip:
    - scipy_==_1.1
variables:
  A: \xe9""",
    "script.py": '# /// script\n# dependencies_=_["numpy",_"scipy"_]\n# requires-python_=_">=3.11"\n# ///',
}
NAMES_WITH_A_BAR = ("request_memory", "transfer_output_files", "os_name")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return SubmitFolder(tmp_path_factory.mktemp("saved"))


def meaning(folder, name, content):
    folder.add({name: content})
    path = folder.path / name
    if name == "job.sub":
        return folder.jobs(content, head=b"")
    if name == "pool.conf":
        (config := Config(MacroTable())).read_file(path)
        return config.table.value("B")
    if name.startswith("x.dag"):
        if name != "x.dag":
            folder.add({"x.dag": "JOB A a\nJOB B b"})
        dag = read_dag(folder.path / "x.dag", folder=folder.path)
        dag = dag if name == "x.dag" else rescued(dag, path)
        return [(msgspec.structs.replace(node, line=0), dag.descendants(at)) for at, node in enumerate(dag.nodes)]
    return read_software_file(path, pytest.fail)


def spaced(text, blanks):
    for name in NAMES_WITH_A_BAR:
        text = text.replace(name, name.replace("_", "\0"))
    return "".join(blanks(each) if each in "_~" else each for each in text).replace("\0", "_")


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=25)
@given(st.randoms(use_true_random=True), st.sampled_from(["\n", "\r\n"]), st.booleans(), st.booleans())
def test_line_endings_a_byte_order_mark_spaces_and_comments_change_nothing(folder, name, chance, end, mark, last):
    choices = [" ", "  ", "\xa0"] + ["\t"] * (name != "environment.yml")  # YAML has its own rules for tabs.
    lines = spaced(FILES[name], lambda kind: chance.choice(choices + [""] * (kind == "_"))).split("\n")
    asides = ["", f"{end}# a note", end * (name != "script.py")]
    lines = [line if line.endswith("\\") else line + chance.choice(["", *choices]) for line in lines]
    lines = [line if line.endswith("\\") or name == "script.py" else line + chance.choice(asides) for line in lines]
    saved = "\ufeff" * mark + end.join(lines) + end * last
    clean = spaced(FILES[name], lambda kind: " " * (kind == "~"))
    assert meaning(folder, name, saved.encode()) == meaning(folder, name, clean.encode())


@settings(max_examples=40)
@given(st.lists(st.text("aB1.-$#\xe9", min_size=1, max_size=3).map("n{}".format), min_size=1, unique=True), st.data())
def test_a_rescue_file_reads_back_as_it_was_written(folder, names, data):
    folder.add({"r.dag": "".join(f"JOB {name} a.sub\n" for name in names)})
    dag, nodes = read_dag(folder.path / "r.dag", folder=folder.path), st.integers(0, len(names) - 1)
    done, retries = data.draw(st.sets(nodes)), data.draw(st.dictionaries(nodes, st.integers(0, 99)))
    after = rescued(dag, write_rescue(dag, done, retries_left=retries))
    expected = [(at in done, 0 if at in done else retries.get(at, 0)) for at in range(len(names))]
    assert [(node.done, node.retries) for node in after.nodes] == expected


PIECES = [*"[]{}()\"';:,=<>@#&*!|- \t", "numpy", "python", "pip", "1", "9" * 5000, "\xb2", "\u0663", "file:", "%00"]
PIECES += [
    "-r ",
    "-f ",
    "-e ",
    "--hash=",
    "${NOT_SET}",
    "prog",
    "(" * 600,
    ' os_name == "a"',
    "https://a.example",
    "\n",
]
FRAMES = {
    "any.txt": "{}",
    "any.yml": "dependencies:\n- {}",
    "any.yaml": "dependencies:\n- pip:\n  - {}",
    "any.py": "# /// script\n# dependencies = [{}]\n# ///",
    "quoted.py": '# /// script\n# dependencies = ["{0}"]\n# requires-python = "{0}"\n# ///',
}


@settings(max_examples=120)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_any_list_of_software_is_read_or_refused(folder, text):
    for name, frame in FRAMES.items():
        folder.add({name: frame.format(text)})
        with suppress(UserError):
            assert msgspec.json.encode(read_software_file(folder.path / name, str))
