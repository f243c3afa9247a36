"""Why software could not be resolved, in few words and without anybody's password."""

import re

_MAX_LINES, _MAX_CHARACTERS = 12, 900
_UNREACHABLE = re.compile(
    r"error sending request|dns error|connection (refused|reset|closed)|timed out|error decoding response|tcp connect"
    r"|Request failed after|server error \(5|Could not connect",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"https?://([^/\s`'\")]+)")


class Unresolved(Exception):
    def __init__(self, reason: str, *, is_passing: bool = False) -> None:
        super().__init__(without_secrets(reason))
        self.is_passing = is_passing
        """It says nothing of the packages: another try may succeed."""


def without_secrets(text: str) -> str:
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    text = re.sub(r"(://[^/\s]+)/t/[^/\s]+", r"\1", text)  # A conda channel's token.
    return re.sub(r"(://[^?\s]+)\?[^\s`'\")]+", r"\1", text)


def from_tool(said: str, lead: str = "", *, is_passing: bool = False) -> Unresolved:
    said = without_secrets(said)
    if _UNREACHABLE.search(said):
        host = found[1] if (found := _ADDRESS.search(said)) else "the packages' server"
        if "certificate" in said.lower():
            return Unresolved(f"the certificate of {host} is not one that this computer trusts", is_passing=True)
        return Unresolved(f"cannot reach {host}. Check the network connection, and any proxy", is_passing=True)
    return Unresolved(lead + _shortened(said), is_passing=is_passing)


def _shortened(said: str) -> str:
    said = re.sub(r"(?:[^\s|]+ \| ){3,}", lambda versions: versions[0].split()[0] + " | ... | ", said)
    lines = [line.rstrip() for line in said.strip().splitlines() if line.strip()]
    if len(lines) > _MAX_LINES:
        lines = [*lines[: _MAX_LINES // 2], "...", *lines[-_MAX_LINES // 2 :]]
    text = "\n".join(lines)
    half = _MAX_CHARACTERS // 2  # A solver's conclusion comes last.
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:half]} ... {text[-half:]}"
