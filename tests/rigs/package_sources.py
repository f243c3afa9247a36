"""A tiny conda channel and wheel index on loopback, which stand in for conda-forge and PyPI.

    with package_sources() as sources:
        ...  # Submit with `sources.env` among the variables.

On Linux the environments really build and run: `micromamba` is the one on the PATH (so mark such a test
`needs("micromamba")`), and `python` is the system's, made into a virtual environment. Other platforms only resolve.

| From conda | |
|---|---|
| python | The system's version, for linux, win-64 and osx-arm64 |
| greeter 1.0 | Linux only. Its program `greet` prints $GREETING, which its activation sets to "hello from PREFIX" |
| shapes 1.0, 2.0 | A Python module with `VERSION` |

| From the index | |
|---|---|
| tinynum 1.0, 2.0 | A Python module with `VERSION` |
| tinyplot 1.0 | Needs tinynum<2 |
| linuxonly 1.0 | Has a wheel only for Linux |
"""

import hashlib
import io
import json
import os
import platform
import shutil
import subprocess
import tarfile
import zipfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import zstandard

from rigs.web_server import web_server

LINUX_SUBDIR = "linux-aarch64" if platform.machine() == "aarch64" else "linux-64"
_SUBDIRS = (LINUX_SUBDIR, "win-64", "osx-arm64")
_SYSTEM_PYTHON = "/usr/bin/python3"


class Link(str):
    """As a file's content: a symbolic link to this."""


class NamesPrefix(str):
    """As a file's content: text in which the installer puts the prefix for `PLACEHOLDER`."""

    PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"


class PackageSources:
    def __init__(self, server):
        self.server = server
        self.index_url = f"{server.url}/simple"
        self.env = {
            "CONDA_CHANNEL_ALIAS": server.url,
            "UV_DEFAULT_INDEX": self.index_url,
            "PIP_CONFIG_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
        }
        self._records = {}
        self._links = {}

    def add_conda(self, name, version, files, *, subdir="noarch", depends=(), channel="conda-forge", **more):
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": list(depends)}
        index |= {"subdir": subdir, **({"noarch": "generic"} if subdir == "noarch" else {}), **more}
        file_name, content = f"{name}-{version}-0.conda", _conda_package(index, files)
        self.server.files[f"/{channel}/{subdir}/{file_name}"] = content
        record = index | {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}
        self._records.setdefault((channel, subdir), {})[file_name] = record
        for each in ("noarch", *_SUBDIRS):
            listing = {
                "info": {"subdir": each},
                "packages": {},
                "packages.conda": self._records.get((channel, each), {}),
            }
            self.server.files[f"/{channel}/{each}/repodata.json"] = json.dumps(listing).encode()

    def add_python(self, version):
        """Whatever `version` says, it runs the system's."""
        short = ".".join(version.split(".")[:2])
        pip = _pip_wheel()
        files = {"bin/python": Link(_SYSTEM_PYTHON), "bin/python3": Link(_SYSTEM_PYTHON)}
        files |= {"pyvenv.cfg": "home = /usr/bin\n", f"lib/python{short}/site-packages/README.txt": "Packages\n"}
        files[f"lib/python{short}/ensurepip/_bundled/pip-0-py3-none-any.whl"] = pip
        self.add_conda("python", version, files, subdir=LINUX_SUBDIR)
        for subdir in _SUBDIRS[1:]:
            files = {"python.exe": "not a program", "Lib/ensurepip/_bundled/pip-0-py3-none-any.whl": subdir}
            self.add_conda("python", version, files, subdir=subdir)

    def add_wheel(self, name, version, *, requires=(), tag="py3-none-any"):
        """Gives its SHA-256."""
        return self.add_file(name, f"{name}-{version}-{tag}.whl", wheel(name, version, requires, tag))

    def add_file(self, project, file_name, content):
        sha256 = hashlib.sha256(content).hexdigest()
        self.server.files[f"/files/{file_name}"] = content
        links = self._links.setdefault(project, {})
        links[file_name] = f'<a href="/files/{file_name}#sha256={sha256}">{file_name}</a>'
        self.server.files[f"/simple/{project}/"] = "\n".join(links.values()).encode()
        return sha256


def metadata(name, version, requires=()):
    return f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n" + "".join(
        f"Requires-Dist: {each}\n" for each in requires
    )


def wheel(name, version, requires=(), tag="py3-none-any"):
    info = f"{name}-{version}.dist-info"
    files = {f"{name}.py": f"VERSION = {version!r}\n", f"{info}/METADATA": metadata(name, version, requires)}
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    return _zip(files | {f"{info}/RECORD": "".join(f"{file},,\n" for file in (*files, f"{info}/RECORD"))})


def tar(files, mode="w"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.mode = 0o755 if name.startswith("bin/") else 0o644
            if isinstance(content, Link):
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
            else:
                member.size = len(_bytes(content))
            archive.addfile(member, io.BytesIO(_bytes(content)))
    return buffer.getvalue()


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def _zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def _conda_package(index, files):
    paths = [
        {"_path": name, "path_type": "softlink", "size_in_bytes": 0}
        if isinstance(content, Link)
        else {"_path": name, "path_type": "hardlink", "size_in_bytes": len(_bytes(content))}
        | {"sha256": hashlib.sha256(_bytes(content)).hexdigest()}
        | ({"prefix_placeholder": content.PLACEHOLDER, "file_mode": "text"} if isinstance(content, NamesPrefix) else {})
        for name, content in files.items()
    ]
    info = {"info/index.json": json.dumps(index), "info/paths.json": json.dumps({"paths": paths, "paths_version": 1})}
    stem = f"{index['name']}-{index['version']}-0"
    halves = {
        f"{half}-{stem}.tar.zst": zstandard.compress(tar(inside), 1)
        for half, inside in (("info", info), ("pkg", files))
    }
    return _zip({"metadata.json": '{"conda_pkg_format_version": 2}', **halves})


@cache
def _pip_wheel():
    import pip

    top = Path(pip.__file__).parent
    files = sorted(file for file in top.rglob("*") if file.is_file() and file.suffix not in (".pyc", ".exe"))
    return _zip({file.relative_to(top.parent).as_posix(): file.read_bytes() for file in files})


@cache
def python_version():
    if not os.path.exists(_SYSTEM_PYTHON):
        return platform.python_version()
    return subprocess.run([_SYSTEM_PYTHON, "-V"], capture_output=True, text=True, check=True).stdout.split()[1]


@contextmanager
def package_sources(*, builds=True):
    """Without `builds`, Linux too only resolves, which is quicker."""
    with web_server() as server:
        sources = PackageSources(server)
        micromamba = builds and shutil.which("micromamba")
        program = Path(micromamba).read_bytes() if micromamba else "not a program"
        sources.add_conda("micromamba", "2.0", {"bin/micromamba": program}, subdir=LINUX_SUBDIR)
        sources.add_conda("micromamba", "2.0", {"bin/micromamba": "not a program"}, subdir="osx-arm64")
        sources.add_python(python_version())
        greeter = {"bin/greet": '#!/bin/sh\necho "$GREETING"\n'}
        greeter["etc/conda/activate.d/greeter.sh"] = 'echo activating\nexport GREETING="hello from $CONDA_PREFIX"\n'
        sources.add_conda("greeter", "1.0", greeter, subdir=LINUX_SUBDIR)
        for version in ("1.0", "2.0"):
            files = {"site-packages/shapes.py": f"VERSION = {version!r}\n"}
            files[f"site-packages/shapes-{version}.dist-info/METADATA"] = metadata("shapes", version)
            sources.add_conda("shapes", version, files, depends=["python"], noarch="python")
            sources.add_wheel("tinynum", version)
        sources.add_wheel("tinyplot", "1.0", requires=["tinynum<2"])
        sources.add_wheel("linuxonly", "1.0", tag=f"py3-none-manylinux2014_{platform.machine()}")
        yield sources
