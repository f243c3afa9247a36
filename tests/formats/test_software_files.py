import pytest

from idlepool.errors import UserError
from idlepool.formats.software import Wants
from idlepool.formats.software_wishes import read_packages, read_software_file, wants_of

HASH = "sha256:" + "ab" * 32
SCRIPT = (
    '# /// script\n# requires-python = ">=3.11"\n#\n# dependencies = [\n#   "numpy>=2",\n# ]\n# ///\nimport numpy\n'
)
ENVIRONMENT = "name: a\nchannels:\n  - conda-forge\ndependencies:\n  - python=3.10\n  - numpy >=2\n"


class Files:
    def __init__(self, folder):
        self.folder, self.warnings = folder, []

    def write(self, name, content):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.folder / name

    def read(self, name, content):
        return read_software_file(self.write(name, content), self.warnings.append)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def test_requirements_are_read_as_pip_reads_them(files, monkeypatch):
    monkeypatch.setenv("MIRROR", "mirror.example.org")
    files.write("more/base.txt", "scipy  # with a comment\n-c limits.txt\n--find-links=my wheels\n")
    files.write("more/limits.txt", "scipy<2\n")
    (files.folder / "more/my wheels").mkdir()
    wheel = files.write("own-1.0-py3-none-any.whl", "")
    wants = files.read(
        "requirements.txt",
        f"# heading\n\n-i https://${{MIRROR}}/simple\n-r more/base.txt\nnumpy==2.1 \\\n    --hash={HASH}\n  # via\n"
        "pywin32 ; sys_platform == 'win32'\n./own-1.0-py3-none-any.whl\npython>=3.11\n--prefer-binary --pre\n",
    )
    assert wants == Wants(
        pypi=("scipy", f"numpy==2.1 --hash={HASH}", 'pywin32; sys_platform == "win32"', wheel.as_uri()),
        python=">=3.11",
        pip_options=(
            "--index-url https://mirror.example.org/simple",
            f"--find-links {files.folder / 'more/my wheels'}",
            "--pre",
        ),
        constraints=("scipy<2",),
    )


def test_a_project_may_be_a_folder_or_a_repository(files):
    wants = files.read("r.txt", "-e .[fast]\n-e git+https://example.org/a@v1#egg=a\nb @ https://example.org/b.zip\n")
    own = f"{files.folder.as_uri()}[fast]"
    assert wants.pypi == (own, "git+https://example.org/a@v1#egg=a", "b @ https://example.org/b.zip")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), [("r.txt", "numpy==2.1\nscipy\n"), ("e.yml", ENVIRONMENT)])
def test_a_file_that_windows_saved_reads_the_same(files, name, text, encoding):
    assert files.read(name, text.replace("\n", " \r\n").encode(encoding)) == files.read(name, text)


def test_an_environment_has_channels_packages_pip_and_variables(files):
    files.write("requirements.txt", "rich\n")
    wants = files.read(
        "environment.yml",
        "channels: [bioconda]\ndependencies:\n- python=3.10\n- libblas=*=*mkl\n- pip\n- pip:\n  - -r requirements.txt\n"
        "  - attrs>=25\nvariables:\n  LEVEL: 1.10\n",
    )
    assert wants == Wants(
        conda=("python=3.10", "libblas=*=*mkl", "pip"),
        channels=("bioconda",),
        pypi=("rich", "attrs>=25"),
        variables=(("LEVEL", "1.10"),),
    )
    assert files.warnings == []


def test_nodefaults_is_no_channel(files):
    assert files.read("e.yml", "channels: [own, nodefaults]\ndependencies: [a]").channels == ("own",)


def test_an_export_keeps_its_versions_and_loses_what_ties_it_to_one_system(files):
    wants = files.read(
        "environment.yml",
        "name: a\nchannels:\n  - defaults\ndependencies:\n  - _libgcc_mutex=0.1=main\n  - libgcc-ng=11.2.0=h1234567_1\n"
        "  - librosa=0.10.2=pyhd8ed1ab_0\n  - python=3.11.9=h955ad1f_0\nprefix: /home/a/miniconda3/envs/a\n",
    )
    assert wants == Wants(conda=("librosa=0.10.2", "python=3.11.9"), channels=("conda-forge",))
    assert "2 system libraries" in files.warnings[0] and ":3: conda-forge is used in place of" in files.warnings[1]


@pytest.mark.parametrize("text", [SCRIPT, "\ufeff" + SCRIPT.replace("\n", " \r\n"), f"#!/bin/python\n{SCRIPT}# ///\n"])
def test_a_script_lists_its_own_packages(files, text):
    assert files.read("a.py", text) == Wants(pypi=("numpy>=2",), python=">=3.11")


def test_a_block_ends_at_its_last_closing_line(files):
    text = '# /// script\n# dependencies = ["a"]\n# [tool.x]\n# y = """\n# ///\n# """\n# ///\n'
    assert files.read("a.py", text).pypi == ("a",)


def test_a_block_that_is_not_closed_is_ignored_with_a_warning(files):
    with pytest.raises(UserError, match="has no `# /// script` block"):
        files.read("a.py", '\n# /// script\n# dependencies = ["a"]\n')
    assert ":2: this block is not closed" in files.warnings[0]


@pytest.mark.parametrize(
    ("name", "text", "line", "said"),
    [
        ("r.txt", "a\nnumpy=2.1", 2, "Write =="),
        ("r.txt", "numpy=2.1=py312_0", 1, "conda's list"),
        ("r.txt", "Package Version\n------- ---", 1, "pip freeze"),
        ("r.txt", "a\nnumpy @ file:///croot/numpy_17/work", 2, "--format=freeze"),
        ("r.txt", "-e ./absent", 1, "no file or folder"),
        ("r.txt", "\n-r r.txt", 2, "includes itself"),
        ("r.txt", "-r absent.txt", 1, "cannot read"),
        ("r.txt", "a --hash=md5:00", 1, "not a hash"),
        ("r.txt", "--indx-url x", 1, "not an option"),
        ("r.txt", "-i https://${NOT_SET_ANYWHERE}/", 1, "is not set"),
        ("r.txt", "a\n" * 2001, 2001, "at most"),
        ("e.yml", "dependencies:\n\t- a", 2, "not tabs"),
        ("e.yml", "dependencies:\n  -numpy", 2, "a dash and a space"),
        ("e.yml", "dependencies:\n  - numpy scipy", 2, "one in each entry"),
        ("e.yml", "dependencies:\n  - numpy: 2.1", 2, "numpy=2.1"),
        ("e.yml", "dependencies: [a]\ndependencies: [b]", 2, "twice"),
        ("e.yml", "dependencies:\n- pip:\n  - a=1", 3, "Write =="),
        ("e.yml", "dependecies: [a]", None, "names no packages"),
        ("a.py", SCRIPT + SCRIPT, 9, "second"),
        ("a.py", SCRIPT.replace('"numpy>=2"', "numpy"), 5, "not TOML"),
        ("a.py", SCRIPT.replace("numpy>=2", "numpy 2"), 5, "not a package"),
        ("a.py", SCRIPT.replace("requires-", "requires_"), 2, "requires-python"),
        ("a.py", SCRIPT.replace(">=3.11", "new"), 2, "range of Python versions"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes_name_file_line_and_fix(files, name, text, line, said):
    with pytest.raises(UserError) as caught:
        files.read(name, text)
    assert (str(caught.value.file), caught.value.line) == (str(files.folder / name), line)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("text", "pypi", "python"),
    [
        ("numpy>=2, scipy", ("numpy>=2", "scipy"), ""),
        ("numpy >= 1, <3 dask[array,bag]", ("numpy<3,>=1", "dask[array,bag]"), ""),
        ("python=3.12,numpy=2.1", ("numpy==2.1.*",), "==3.12.*"),
        ("python>=3.11, python-dateutil", ("python-dateutil",), ">=3.11"),
        ("a; os_name == 'nt', b", ('a; os_name == "nt"', "b"), ""),
        ("'a>1' \"b\"", ("a>1", "b"), ""),
    ],
)
def test_packages_are_parted_by_commas_or_spaces(tmp_path, text, pypi, python):
    assert read_packages(text, "python3", tmp_path, print) == Wants(pypi=pypi, python=python)


def test_packages_for_r_may_have_their_names_on_cran(tmp_path):
    wants = read_packages("R=4.4, Rcpp, data.table>=1.15, r-sf, conda-forge::gdal", "Rscript", tmp_path, print)
    assert wants.conda == ("r-base=4.4", "r-rcpp", "r-data.table>=1.15", "r-sf", "conda-forge::gdal")


@pytest.mark.parametrize(
    ("text", "interpreter"),
    [
        ("a@https://ann:SECRET@example.org/a.zip", "python3"),
        ("git+https://SECRET@example.org/a.git", "python3"),
        ("https://example.org/a.zip?private_token=SECRET", "python3"),
        ("https://example.org/t/SECRET/lab::a", "Rscript"),
    ],
)
def test_a_login_among_the_packages_must_come_from_a_variable(tmp_path, monkeypatch, text, interpreter):
    with pytest.raises(UserError, match="holds a login") as caught:
        read_packages(text, interpreter, tmp_path, pytest.fail)
    assert "SECRET" not in str(caught.value)
    monkeypatch.setenv("LOGIN", "SECRET")
    wants = read_packages(text.replace("SECRET", "${LOGIN}"), interpreter, tmp_path, pytest.fail)
    assert "SECRET" in (wants.pypi or wants.conda)[0] and "SECRET" not in wants.origin


@pytest.mark.parametrize("text", ["git+https://example.org/a.git@v1", "git+ssh://git@example.org/a.git"])
def test_a_revision_or_an_ssh_account_is_no_login(tmp_path, text):
    assert read_packages(text, "python3", tmp_path, pytest.fail).pypi == (text,)


def test_a_channel_may_take_its_token_from_a_variable(files, monkeypatch):
    monkeypatch.setenv("TOKEN", "abc")
    wants = files.read("e.yml", "channels:\n- https://example.org/t/${TOKEN}/lab\ndependencies: [a]")
    assert wants.channels == ("https://example.org/t/abc/lab",)


@pytest.mark.parametrize(("text", "warns"), [("", True), ("# numpy\n--pre\n", True), ("python>=3.11", False)])
def test_requirements_that_name_nothing_draw_a_warning(files, text, warns):
    files.read("r.txt", text)
    assert files.warnings == [f"{files.folder / 'r.txt'}: the file names no packages"] * warns


def test_an_environment_is_made_to_hold_the_interpreter(files):
    file = str(files.write("e.yml", "dependencies: [ffmpeg]"))
    assert wants_of(file, "", "python3", files.folder, print).conda == ("ffmpeg", "python")
    assert wants_of("", "jsonlite", "Rscript", files.folder, print).conda == ("r-jsonlite", "r-base")
    assert wants_of(file, "rich", "", files.folder, print) == Wants(conda=("ffmpeg",), pypi=("rich",))
