# PyInstaller runs this file for installer/bundle.py, which passes the target.
import json
import os
import sys
import sysconfig
from pathlib import Path

from PyInstaller.utils.hooks import copy_metadata

sys.path.append(str(Path(SPECPATH).parent))
from installer import contents
from installer.project import ROOT

target = sys.argv[1]
programs = ROOT / "installer" / "programs"
main = Analysis(
    [str(programs / "main.py")],
    pathex=[str(ROOT / "agent")],
    datas=[*contents.DATA, *copy_metadata("idlepool")],
    hiddenimports=contents.imported_by_name(target),
    excludes=contents.excluded(target),
    module_collection_mode=dict.fromkeys(contents.REPLACEABLE, "py"),
)
datas = [entry for entry in main.datas if not contents.is_needless(entry[0])]
binaries = [entry for entry in main.binaries if not contents.is_left_to_the_system(entry[0])]
modules = PYZ(main.pure)


def program(name, scripts=main.scripts, modules=modules, **options):
    return EXE(modules, scripts, [("X utf8", None, "OPTION")], name=name, exclude_binaries=True, upx=False, **options)


if target == "linux":
    launcher = Analysis(
        [str(programs / "launch.py")],
        pathex=[str(ROOT / "agent" / "idlepool" / "workstation" / "sandbox")],
        excludes=contents.excluded(target),
    )
    # Without PyInstaller's start-up hooks, which import much and would delay every job.
    scripts = [script for script in launcher.scripts if not script[0].startswith("pyi_rth_")]
    executables = [program("idlepool"), program("idlepool-launcher", scripts, PYZ(launcher.pure))]
elif target == "windows":
    icon = ROOT / "assets" / "idlepool.ico"
    look = {"icon": str(icon) if icon.exists() else "NONE"}
    executables = [program("idlepool", **look), program("idlepoolw", console=False, **look)]
else:
    datas.append(("uninstall", str(ROOT / "installer" / "scripts" / "macos" / "uninstall"), "DATA"))
    identity = os.environ.get("IDLEPOOL_SIGN_APP")
    executables = [program("idlepool", console=False, codesign_identity=identity)]

folder = COLLECT(*executables, binaries, datas, name="idlepool", strip=target == "linux", upx=False)
if target == "macos":
    from installer import macos

    BUNDLE(folder, name="idlepool.app", bundle_identifier=macos.IDENTIFIER, info_plist=macos.app_properties())

origins = {
    "prefix": sys.base_prefix,
    "standard_library": sysconfig.get_path("stdlib"),
    "packages": sysconfig.get_path("purelib"),
    "files": sorted({source for _, source, kind in (*main.pure, *binaries, *datas) if kind != "SYMLINK"} - {"-"}),
}
Path(DISTPATH, "origins.json").write_text(json.dumps(origins), encoding="utf-8")
