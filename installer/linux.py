"""The .deb and the tarball. Both copy the one-folder build and leave the rest to `idlepool install`."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from installer import staging
from installer.project import SUMMARY, VERSION, BuildError

_CONTROL = """\
Package: idlepool
Version: {version}
Architecture: {architecture}
Maintainer: {maintainer}
Installed-Size: {kibibytes}
Depends: libc6 (>= {glibc}), libgcc-s1, libstdc++6, libexpat1, bubblewrap, libseccomp2, passwd, systemd
Recommends: libfontconfig1, libx11-6, libxext6, libxrender1, xdg-utils
Section: science
Priority: optional
Description: lends an idle workstation to a batch pool
 {summary}.
"""


def build_deb(bundle: Path, dist: Path, *, version: str = VERSION, compress: bool = True) -> Path:
    architecture = _output_of("dpkg", "--print-architecture").strip()
    package = dist / f"idlepool_{version}_{architecture}.deb"
    with tempfile.TemporaryDirectory() as workshop:
        root = Path(workshop)
        staging.copy_bundle(bundle, root / "usr/lib/idlepool")
        staging.link(root / "usr/bin/idlepool", "../lib/idlepool/idlepool")
        staging.link(root / "usr/share/doc/idlepool/licences", "../../../lib/idlepool/licences")
        staging.copy_scripts("deb", root / "DEBIAN", "postinst", "prerm", "postrm")
        control = _CONTROL.format(
            version=version,
            architecture=architecture,
            maintainer=os.environ.get("DEBFULLNAME", "idlepool") + f" <{os.environ.get('DEBEMAIL', 'root@localhost')}>",
            kibibytes=sum(file.lstat().st_size for file in bundle.rglob("*")) // 1024,
            glibc=glibc_needed(bundle),
            summary=SUMMARY.replace(", and", ",\n and"),
        )
        (root / "DEBIAN/control").write_text(control, encoding="utf-8")
        staging.make_readable_by_all(root)
        _output_of("dpkg-deb", "--root-owner-group", "-Zxz" if compress else "-Znone", "--build", root, package)
    return package


def build_tarball(bundle: Path, dist: Path, *, compress: bool = True) -> Path:
    name = f"idlepool-{VERSION}"
    tarball = dist / f"{name}-linux-{platform.machine()}.tar{'.gz' if compress else ''}"
    with tempfile.TemporaryDirectory() as workshop:
        root = Path(workshop, name)
        staging.copy_bundle(bundle, root / "program")
        staging.copy_scripts("tar", root, "install", GLIBC=glibc_needed(bundle), MACHINE=platform.machine())
        staging.copy_scripts("tar", root / "program", "uninstall")
        staging.make_readable_by_all(root)
        nobodys = ("--owner=0", "--group=0", "--numeric-owner")
        _output_of("tar", "--create", "--auto-compress", *nobodys, "--file", tarball, "--directory", workshop, name)
    return tarball


def glibc_needed(bundle: Path) -> str:
    """The newest version that any bundled program or library asks for."""
    binaries = [*bundle.glob("idlepool*"), *(file for file in bundle.rglob("*.so*") if not file.is_symlink())]
    minors = re.findall(r"\bGLIBC_2\.(\d+)", _output_of("objdump", "--private-headers", *binaries))
    return f"2.{max(map(int, minors))}"


def _output_of(program: str, *arguments: str | Path) -> str:
    if not shutil.which(program):
        raise BuildError(f"This build needs {program}: see docs/building.md.")
    return subprocess.check_output([program, *arguments], text=True)
