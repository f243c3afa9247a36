"""makensis runs this to sign the uninstaller, which it keeps in a file with no suffix."""

import sys
from pathlib import Path

from installer import signing

uninstaller = Path(sys.argv[1])
named = uninstaller.rename(f"{uninstaller}.exe")
signing.sign_download(named)
named.rename(uninstaller)
