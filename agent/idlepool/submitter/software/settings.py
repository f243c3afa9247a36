"""Where this user gets packages. uv reads its own settings, but neither solver reads pip's or conda's."""

import configparser
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
import yaml
from msgspec import Struct

_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert", "proxy")
_UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
_ADDRESS = re.compile(r"https?://[^\s\"',]+")


class Settings(Struct, frozen=True):
    pip: dict[str, str]
    """By pip's names. Empty if uv was told of an index itself."""
    uv_addresses: tuple[str, ...]
    channel_alias: str
    channel_addresses: dict[str, str]
    """By a channel's name."""
    network: dict[str, str]
    """Variables that give the solvers the proxies and certificates named in those files."""


def read_settings() -> Settings:
    pip, conda = _pip_settings(), _conda_settings()
    uv_addresses = _uv_addresses()
    addresses = {name: f"{str(base).rstrip('/')}/{name}" for name, base in _table(conda, "custom_channels").items()}
    for name, mirrors in _table(conda, "mirrored_channels").items():
        if mirrors and isinstance(mirrors, list):
            addresses[name] = str(mirrors[0])
    proxies, bundle = _table(conda, "proxy_servers"), conda.get("ssl_verify")
    network = {
        "HTTP_PROXY": proxies.get("http") or pip.get("proxy"),
        "HTTPS_PROXY": proxies.get("https") or pip.get("proxy"),
        "SSL_CERT_FILE": bundle if isinstance(bundle, str) and os.path.isfile(bundle) else pip.get("cert"),
    }
    uv_knows = uv_addresses or any(os.environ.get(name) for name in _UV_INDEX_VARIABLES)
    return Settings(
        pip={} if uv_knows else pip,
        uv_addresses=uv_addresses,
        channel_alias=os.environ.get("CONDA_CHANNEL_ALIAS") or str(conda.get("channel_alias") or ""),
        channel_addresses=addresses,
        network={
            name: str(value)
            for name, value in network.items()
            if value and name not in os.environ and name.lower() not in os.environ
        },
    )


def _folders(tool: str) -> list[Path]:
    """The system's first, since the later file wins."""
    folders = platformdirs.PlatformDirs(tool, appauthor=False, roaming=True)
    posix = [] if sys.platform == "win32" else [Path("/etc") / tool, Path.home() / ".config" / tool]
    return [folders.site_config_path, *posix, folders.user_config_path]


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def _pip_settings() -> dict[str, str]:
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    system, *others = _folders("pip")
    files = [folder / name for folder in (Path("/etc"), system, Path.home() / ".pip", *others, Path(sys.prefix))]
    if chosen := os.environ.get("PIP_CONFIG_FILE"):
        files = [] if chosen == os.devnull else [*files, Path(chosen)]
    found: dict[str, str] = {}
    for file in files:
        parser = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error):
            parser.read_string(_text(file))
        for section in filter(parser.has_section, ("global", "install")):
            found |= {key.replace("_", "-"): value for key, value in parser.items(section)}
    values = {key: os.environ.get(f"PIP_{key.upper().replace('-', '_')}") or found.get(key) for key in _PIP_KEYS}
    return {key: value for key, value in values.items() if value}


def _uv_addresses() -> tuple[str, ...]:
    files = [folder / "uv.toml" for folder in _folders("uv")]
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        files = [Path(chosen)]
    lines = [line for file in files for line in _text(file).splitlines() if not line.lstrip().startswith("#")]
    return tuple(_ADDRESS.findall(" ".join([*lines, *(os.environ.get(name, "") for name in _UV_INDEX_VARIABLES)])))


def _conda_settings() -> dict[str, Any]:
    folders = [*_folders("conda"), Path.home() / ".conda", Path.home()]
    files = [folder / name for folder in folders for name in (".condarc", "condarc", ".mambarc")]
    found: dict[str, Any] = {}
    for file in (*files, *(Path(os.environ[name]) for name in ("CONDARC", "MAMBARC") if os.environ.get(name))):
        with suppress(yaml.YAMLError):
            if isinstance(content := yaml.safe_load(os.path.expandvars(_text(file))), dict):
                found |= content
    return found


def _table(settings: dict[str, Any], key: str) -> dict[str, Any]:
    table = settings.get(key)
    return {str(name): value for name, value in table.items()} if isinstance(table, dict) else {}
