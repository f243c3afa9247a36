import base64
import os
import platform
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgspec
import pytest

from idlepool.errors import UserError
from idlepool.formats.software import Wants
from idlepool.formats.systems import this_processor
from idlepool.home import Home
from idlepool.submitter.software import resolving
from idlepool.submitter.software.cache import IN_USE_SECONDS, Cache
from idlepool.submitter.software.resolving import Platform, resolve
from rigs.package_sources import metadata, package_sources, tar, wheel
from rigs.software_builds import BuiltUnderBubblewrap

LINUX, WINDOWS = Platform("LINUX", this_processor()), Platform("WINDOWS", "X86_64")


@pytest.fixture
def sources(request, monkeypatch):
    with package_sources(builds=bool(request.node.get_closest_marker("needs"))) as served:
        for name, value in served.env.items():
            monkeypatch.setenv(name, value)
        yield served


@pytest.fixture
def home(tmp_path):
    return Home.at(tmp_path / "home")


def wheels_of(resolution):
    assert not resolution.failures
    return [part.name[7:] for part in resolution.found[WINDOWS].parts if part.name.startswith("wheels/")]


def project(name, tag):
    """One whose build needs nothing, and gives a wheel with this tag."""
    file = f"{name}-1.0-{tag}.whl"
    files = {"PKG-INFO": metadata(name, "1.0"), "made": wheel(name, "1.0", tag=tag)}
    files["pyproject.toml"] = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    files["backend.py"] = (
        f"import shutil\ndef build_wheel(to, *_, **__): shutil.copy('made', to + '/{file}'); return '{file}'\n"
    )
    return tar({f"{name}-1.0/{path}": content for path, content in files.items()}, "w:gz")


@pytest.mark.needs("bubblewrap", "micromamba")
@pytest.mark.slow
def test_the_steps_build_offline_what_then_runs_read_only(sources, home, tmp_path):
    wants = Wants(conda=("greeter", "shapes=1"), pypi=("tinyplot", "shapes"), variables=(("MODE", "it's $fast"),))
    resolution = resolve(wants, [LINUX, WINDOWS], home)
    assert "greeter" in resolution.failures[WINDOWS]
    built = BuiltUnderBubblewrap(resolution.found[LINUX], resolution.sources, tmp_path)
    assert built.run("greet") == "hello from /software\n"
    assert built.run("python", "-c", "import shapes, tinynum; print(shapes.VERSION, tinynum.VERSION)") == "1.0 1.0\n"
    assert built.variables["MODE"] == "it's $fast"
    assert "/parts" not in str(built.variables)
    assert list(built.prefix.rglob("tinynum.*.pyc"))
    assert built.used_kib <= resolution.found[LINUX].disk_kib


@pytest.mark.needs("bubblewrap", "micromamba")
def test_post_link_scripts_run_once_in_turn_and_one_that_fails_ends_the_build(sources, home, tmp_path):
    script = 'echo "$PKG_NAME $PKG_VERSION $(greet)" | tee -a "$PREFIX/said"\n'
    sources.add_conda("first", "1.5", {"bin/.first-post-link.sh": script}, depends=["greeter"])
    sources.add_conda("data", "2", {"bin/.data-post-link.sh": f"{script}exit 7\n"}, depends=["first"])
    resolution = resolve(Wants(conda=("data",)), [LINUX], home)
    with pytest.raises(AssertionError, match="The post-link script of data failed"):
        BuiltUnderBubblewrap(resolution.found[LINUX], resolution.sources, tmp_path)
    assert (tmp_path / "prefix/said").read_text() == "first 1.5 hello from /software\ndata 2 hello from /software\n"


def test_submits_agree_for_a_day_and_go_on_without_a_network(sources, home, monkeypatch):
    wants = Wants(pypi=("tinynum",))
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(lambda _: resolve(wants, [WINDOWS], home), range(2))
    assert first == second
    sources.add_wheel("tinynum", "3.0")
    sources.server.requests.clear()
    assert resolve(wants, [WINDOWS], home) == first
    assert not sources.server.requests
    monkeypatch.setattr(resolving, "REMEMBERED_SECONDS", 0)
    later = resolve(wants, [WINDOWS], home)
    assert wheels_of(later) == ["tinynum-3.0-py3-none-any.whl"]
    sources.server.files.clear()
    sources.server.answers += [(403,)] * 100
    assert resolve(wants, [WINDOWS], home) == later


@pytest.mark.parametrize(
    ("wants", "words"),
    [
        (Wants(pypi=("tinyplot", "tinynum>=2")), "tinynum<2"),
        (Wants(conda=("shapes",), pypi=("shapes<2",)), "conda installs shapes 2.0"),
        (Wants(pypi=(f"tinynum==1.0 --hash=sha256:{'0' * 64}",)), "none of the hashes given for tinynum"),
    ],
)
def test_a_failure_gives_its_reason(sources, home, wants, words):
    assert words in resolve(wants, [WINDOWS], home).failures[WINDOWS]


def test_a_damaged_download_is_refused(sources, home):
    sources.server.files["/conda-forge/noarch/shapes-2.0-0.conda"] += b"!"
    assert "does not have the hash" in resolve(Wants(conda=("shapes",)), [WINDOWS], home).failures[WINDOWS]


def test_source_is_built_only_if_it_is_pure(sources, home):
    sources.add_file("pure", "pure-1.0.tar.gz", project("pure", "py3-none-any"))
    sources.add_file("native", "native-1.0.tar.gz", project("native", f"py3-none-linux_{platform.machine()}"))
    assert wheels_of(resolve(Wants(pypi=("pure",)), [WINDOWS], home)) == ["pure-1.0-py3-none-any.whl"]
    assert "native has no wheel" in resolve(Wants(pypi=("native",)), [WINDOWS], home).failures[WINDOWS]


@pytest.mark.slow
def test_a_project_of_ones_own_is_built_once_and_again_when_it_changes(sources, home, tmp_path):
    builds, wheels = tmp_path / "builds", tmp_path / "wheels"
    wheels.mkdir()

    def write_project(requires):
        (folder := tmp_path / "own").mkdir(exist_ok=True)
        (folder / "made").write_bytes(wheel("own", "1.0", requires))
        (folder / "pyproject.toml").write_text(
            f'[project]\nname = "own"\nversion = "1.0"\ndependencies = {requires}\n'
            '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        )
        (folder / "backend.py").write_text(
            "import shutil, tarfile\n"
            "def build_sdist(to, *_, **__):\n"
            f"    with open({str(builds)!r}, 'a') as log: log.write('x')\n"
            "    with tarfile.open(to + '/own-1.0.tar.gz', 'w:gz') as packed: packed.add('.', 'own-1.0')\n"
            "    return 'own-1.0.tar.gz'\n"
            "def build_wheel(to, *_, **__):\n"
            "    return shutil.copy('made', to + '/own-1.0-py3-none-any.whl').rpartition('/')[2]\n"
        )
        return Wants(pypi=(folder.as_uri(),), pip_options=(f"--find-links {wheels}",))

    assert "linuxonly" in resolve(write_project(["linuxonly"]), [LINUX, WINDOWS], home).failures[WINDOWS]
    builds.write_text("")
    mended = resolve(wants := write_project(["tinynum"]), [LINUX, WINDOWS], home)
    assert wheels_of(mended) == ["own-1.0-py3-none-any.whl", "tinynum-2.0-py3-none-any.whl"]
    assert builds.read_text() == "x"

    sources.add_wheel("tinynum", "3.0")
    (tmp_path / "own" / "job.log").write_text("A job has ended.")
    assert wheels_of(resolve(wants, [WINDOWS], home)) == wheels_of(mended)
    (wheels / "tinynum-4.0-py3-none-any.whl").write_bytes(wheel("tinynum", "4.0"))
    assert "tinynum-4.0-py3-none-any.whl" in wheels_of(resolve(wants, [WINDOWS], home))
    assert "tinyplot-1.0-py3-none-any.whl" in wheels_of(resolve(write_project(["tinyplot"]), [WINDOWS], home))


def test_python_is_the_newest_that_has_the_wheels(sources, home):
    sources.add_python("3.14.0")
    sources.add_python("3.13.0")
    sources.add_wheel("dated", "1.0", tag="cp313-cp313-win_amd64")
    assert wheels_of(resolve(Wants(pypi=("dated",)), [WINDOWS], home)) == ["dated-1.0-cp313-cp313-win_amd64.whl"]


def test_pips_index_is_used_and_its_password_stays_here(sources, home, tmp_path, monkeypatch):
    address = sources.index_url.replace("://", "://me:sesame@")
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {address}\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    totals = []

    @contextmanager
    def bar(label, total, unit):
        totals.append(unit)
        yield lambda amount: None

    resolution = resolve(Wants(pypi=("tinynum",)), [WINDOWS], home, bar)
    assert wheels_of(resolution) == ["tinynum-2.0-py3-none-any.whl"]
    assert "B" in totals
    assert sources.server.requests[-1]["Authorization"] == f"Basic {base64.b64encode(b'me:sesame').decode()}"
    sent = [
        msgspec.json.encode(resolution.found[WINDOWS]),
        *(file.read_bytes() for file in resolution.sources.values()),
    ]
    assert not any(b"sesame" in each for each in sent)


def test_a_bundle_says_how_to_get_the_solvers(home, monkeypatch):
    monkeypatch.setattr(resolving, "is_bundled", lambda: True)
    with pytest.raises(UserError, match=r"pipx install .*environments"):
        resolve(Wants(pypi=("tinynum",)), [WINDOWS], home)


def test_the_cache_drops_the_oldest_but_nothing_in_use(tmp_path):
    cache = Cache(tmp_path)
    files = [cache.path(cache.add("part", bytes([number]) * 10).sha256) for number in range(3)]
    for file, age in zip(files, (3, 2, 0), strict=True):
        os.utime(file, (time.time() - age * IN_USE_SECONDS,) * 2)
    cache.trim(max_bytes=20)
    assert [file.exists() for file in files] == [False, True, True]
    cache.trim(max_bytes=0)
    assert [file.exists() for file in files] == [False, False, True]
