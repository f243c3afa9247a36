"""python3 dev.py installer deb|tar|windows|macos"""

import argparse
import subprocess
import sys

from installer.downloads import KINDS, make
from installer.project import ROOT, BuildError

parser = argparse.ArgumentParser(prog="python3 dev.py installer", description="Build installers into dist/.")
parser.add_argument("kinds", nargs="+", choices=KINDS)
try:
    for kind in parser.parse_args().kinds:
        for download in make(kind, ROOT / "dist"):
            print(f"{download.relative_to(ROOT)}  {download.stat().st_size / 1e6:.1f} MB")
except (BuildError, subprocess.CalledProcessError) as failure:
    sys.exit(str(failure))
