"""Running uv with the indexes that the job and its user name."""

import os
import re
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from idlepool.submitter.software.cache import Cache
from idlepool.submitter.software.messages import Request
from idlepool.submitter.software.platforms import OLDEST_MACOS
from idlepool.submitter.software.reasons import Unresolved, from_tool

NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)
MAX_SECONDS = 900
_LISTS = {
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
}
_ZIP_EPOCH = "315532800"


class Uv:
    def __init__(self, request: Request, cache: Cache) -> None:
        options = {key: value.split() for key, value in request.settings.pip.items()}
        self.other_options = []
        """The lines of a requirements file that say something else than where to look."""
        for line in request.wants.pip_options:
            key, value = [*re.split(r"[\s=]+", line.removeprefix("--"), maxsplit=1), "true"][:2]
            if key in (*_LISTS, "index-url", "no-index"):
                options.setdefault(key, []).append(value)
            else:
                self.other_options.append(line)
        self.local_folders = [place for place in options.get("find-links", ()) if os.path.isdir(place)]
        # Variables, since any account can read a command line, and an address may hold a password.
        self._variables = {
            "UV_SYSTEM_CERTS": "1",
            **({"UV_INDEX_STRATEGY": "unsafe-best-match"} if "extra-index-url" in options else {}),  # As pip chooses.
            **os.environ,
            "UV_CACHE_DIR": str(cache.tool_folder("uv")),
            "MACOSX_DEPLOYMENT_TARGET": ".".join(map(str, OLDEST_MACOS)),
            "SOURCE_DATE_EPOCH": _ZIP_EPOCH,  # So that the same source gives the same wheel.
        }
        for key, (variable, separator) in _LISTS.items():
            # pip passes over a folder that is not there, and uv would stop.
            values = [each for each in options.get(key, ()) if key != "find-links" or _may_exist(each)]
            if values := [*filter(None, [os.environ.get(variable)]), *values]:
                self._variables[variable] = separator.join(values)
        if "index-url" in options:
            self._variables.pop("UV_INDEX_URL", None)
            self._variables["UV_DEFAULT_INDEX"] = options["index-url"][-1]
        self._flags = ["--no-python-downloads", "--python", sys.executable, "--color", "never", "--quiet"]
        if options.get("no-index", ["no"])[-1].lower() in ("1", "true", "yes", "on"):
            self._flags.append("--no-index")

    def run(self, *arguments: str | Path, folder: Path) -> None:
        try:
            ended = subprocess.run(
                [find_uv_bin(), *arguments, *self._flags],
                cwd=folder,
                env=self._variables | {"UV_NO_WRAP": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=MAX_SECONDS,
                creationflags=NO_WINDOW,
            )
        except subprocess.TimeoutExpired:
            raise Unresolved(f"uv was still at work after {MAX_SECONDS // 60} minutes", is_passing=True) from None
        if ended.returncode:
            said = re.sub(r"(?m)^\s*(error: |cause: |[\xd7\u251c\u2570\u2502][\u2500\u25b6]* )", "", ended.stderr)
            has_no_solution = "No solution found" in said
            said = re.sub(r"No solution found when resolving dependencies:?\s*", "", said)
            raise from_tool(said, is_passing=not has_no_solution and "Failed to build" not in said)


def _may_exist(place: str) -> bool:
    return "://" in place or os.path.exists(place)
