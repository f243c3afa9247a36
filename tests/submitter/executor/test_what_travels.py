import importlib
import sys
import zipfile
from importlib.metadata import version

import pytest
import yaml

from idlepool import Executor, MissingPackageError
from idlepool.submitter.executor.own_modules import OwnModules
from idlepool.submitter.executor.packages import PYTHON, Packages
from idlepool.submitter.executor.pickling import pickled, unpickled


@pytest.fixture
def project(tmp_path, monkeypatch):
    files = {
        "lab/__init__.py": "",
        "lab/fit.py": "from . import units\ntry:\n    import click\nexcept ImportError:\n    pass\ndef fit(): pass\n",
        "lab/units.py": "def later():\n    import lab_tables\n",
        "lab/data/table.csv": "1,2\n",
        "lab/plots.py": "import lab_style\ndef plot(): pass\n",
        "lab_style.py": "import yaml\n",
        "lab_tables.py": "",
        "lab_unused.py": "",
        "colorsys.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in [name for name in sys.modules if name.partition(".")[0] in ("lab", "lab_style")]:
        del sys.modules[name]


def modules_for(thing, *packages):
    modules = OwnModules(Packages(packages))
    modules.add(pickled(thing).needs, "f")
    return modules


def test_a_package_travels_whole_with_the_modules_that_it_imports(project):
    modules_for(importlib.import_module("lab.fit").fit).write(project / "sent.zip")
    inside = ["__init__.py", "data/table.csv", "fit.py", "plots.py", "units.py"]
    assert zipfile.ZipFile(project / "sent.zip").namelist() == [*(f"lab/{name}" for name in inside), "lab_tables.py"]


def sent(modules, project):
    modules.write(project / "sent.zip")
    return {name for name in zipfile.ZipFile(project / "sent.zip").namelist() if not name.startswith("lab/")}


@pytest.mark.parametrize("statement", ["import lab.plots", "from lab import plots", "from . import plots"])
def test_an_import_in_a_function_is_followed(project, statement):
    exec(f"def f(): {statement}", names := {"__name__": "__main__", "__package__": "lab"})
    assert sent(modules_for(names["f"], "pyyaml"), project) == {"lab_style.py"}


def test_a_named_package_brings_what_any_part_of_it_imports(project):
    (modules := OwnModules(Packages([]))).add_named("lab")
    assert sent(modules, project) == {"lab_style.py", "lab_tables.py"}


def test_an_own_module_that_hides_a_standard_one_travels_and_the_standard_ones_do_not(project, monkeypatch):
    def imports():
        import colorsys, json, math, os, pprint, sys, zlib  # noqa: E401, F401, I001

    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    assert sent(modules_for(imports), project) == {"colorsys.py"}


def test_a_class_that_comes_back_leaves_the_callers_as_it_is():
    names = {"__name__": "__main__", "scale": 1}
    exec("class Point:\n    made = 0\n    def size(self): return scale", names)
    content = pickled(names["Point"]()).content
    names["scale"], names["Point"].made = 2, 9
    point = unpickled(content)
    assert (type(point), point.size(), point.made) == (names["Point"], 2, 9)


def test_a_named_package_that_the_job_lacks_is_not_said_to_be_unnamed():
    assert "yaml is among packages=['pyyaml'], but" in str(Packages(["pyyaml"]).missed_in_the_job("yaml"))


def test_a_package_that_an_own_module_needs_is_missed_every_time(project):
    modules, needs = OwnModules(Packages([])), pickled(importlib.import_module("lab.plots").plot).needs
    for _ in range(2):
        with pytest.raises(MissingPackageError, match=r"yaml \(of PyYAML\) is used by lab_style but is not in packa"):
            modules.add(needs, "f")


def test_a_package_is_missed_only_where_it_is_sure_to_be_needed():
    def inside():
        import yaml

        return yaml

    def guarded(wish):
        try:
            import click
        except ImportError:
            click = None
        if wish:
            import yaml
        return click, yaml

    for thing in (inside, lambda: yaml.safe_load("1"), [yaml.YAMLError()]):
        with pytest.raises(MissingPackageError, match=r"is used by f but is not in packages=\['psutil'\]"):
            modules_for(thing, "psutil")
        modules_for(thing, "pyyaml")
    modules_for(guarded)


def test_packages_and_their_dependencies_keep_the_callers_versions():
    files = Packages(["aiohttp", "click>=8"]).files()
    pins = [f"python=={PYTHON}.*", f"cloudpickle=={version('cloudpickle')}", "-c constraints.txt"]
    assert files["requirements.txt"].splitlines() == [*pins, f"aiohttp=={version('aiohttp')}", "click>=8"]
    assert f"yarl=={version('yarl')}" in files["constraints.txt"].splitlines()
    Packages(["aiohttp"]).require("yarl", "f")
    assert Packages(["aiohttp<2"]).files()["constraints.txt"] == ""


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"packages": "numpy"}, "must be a list"),
        ({"packages": ["numpy scipy"]}, "is not a package"),
        ({"memory": 4}, "needs its unit"),
        ({"commands": {"Args": "x"}}, "sets Args itself"),
        ({"modules": ["no_such_module"]}, "no module 'no_such_module'"),
    ],
)
def test_a_mistaken_option_is_named(options, words):
    with pytest.raises((TypeError, ValueError, ImportError), match=words):
        Executor(**options)
