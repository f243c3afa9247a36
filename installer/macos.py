"""The menu-bar app, zipped, and the .pkg that installs it for the whole Mac."""

import platform
import plistlib
import subprocess
import tempfile
from pathlib import Path

from installer import staging
from installer.project import VERSION

IDENTIFIER = "org.idlepool.app"
_APP = "Applications/idlepool.app"


def app_properties() -> dict[str, str | bool]:
    return {
        "CFBundleShortVersionString": VERSION,
        "CFBundleVersion": VERSION,
        "LSUIElement": True,  # In the menu bar, and not in the Dock.
        "NSHighResolutionCapable": True,
        "NSLocalNetworkUsageDescription": "idlepool connects to the manager of your pool.",
    }


def build_downloads(app: Path, dist: Path) -> list[Path]:
    zipped, package = (dist / f"idlepool-{VERSION}-macos-{platform.machine()}.{kind}" for kind in ("zip", "pkg"))
    subprocess.run(["ditto", "-c", "-k", "--keepParent", app, zipped], check=True)
    with tempfile.TemporaryDirectory() as workshop:
        subprocess.run(["pkgbuild", *stage_package(app, Path(workshop)), package], check=True)
    return [zipped, package]


def stage_package(app: Path, workshop: Path) -> list[str]:
    """Returns the options for pkgbuild."""
    root, scripts, components = workshop / "root", workshop / "scripts", workshop / "components.plist"
    staging.copy_bundle(app, root / _APP)
    staging.make_readable_by_all(root)
    staging.copy_scripts("macos", scripts, "postinstall")
    # Left relocatable, the package would overwrite any other copy of the app, wherever its user had put it.
    component = {"RootRelativeBundlePath": _APP, "BundleIsRelocatable": False, "BundleOverwriteAction": "upgrade"}
    components.write_bytes(plistlib.dumps([component]))
    options = {
        "--root": root,
        "--component-plist": components,
        "--scripts": scripts,
        "--identifier": IDENTIFIER,
        "--version": VERSION,
        "--install-location": "/",
    }
    return [str(word) for option in options.items() for word in option]
