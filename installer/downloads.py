"""Builds, packs, signs and weighs one kind of installer."""

from pathlib import Path

from installer import bundle, linux, macos, signing, windows
from installer.project import BuildError

KINDS = ("deb", "tar", "windows", "macos")
MOST_BYTES = 40_000_000


def make(kind: str, dist: Path) -> list[Path]:
    dist.mkdir(parents=True, exist_ok=True)
    match kind:
        case "deb":
            downloads = [linux.build_deb(bundle.build("linux"), dist)]
        case "tar":
            downloads = [linux.build_tarball(bundle.build("linux"), dist)]
        case "windows":
            downloads = [windows.build_setup(bundle.build("windows"), dist)]
        case _:
            downloads = macos.build_downloads(bundle.build("macos"), dist)
    for download in downloads:
        refuse_if_too_big(download)
        signing.sign_download(download)
    return downloads


def refuse_if_too_big(download: Path) -> None:
    if (size := download.stat().st_size) > MOST_BYTES:
        download.unlink()
        raise BuildError(f"{download.name} came to {size:,} bytes, and a download may have at most {MOST_BYTES:,}.")
