"""The owner's policy file as the tray and the window see it: which preset it is, and whether they may change it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from idlepool.errors import UserError
from idlepool.workstation.slots import policy_presets

READ_ONLY = "Only an administrator of this machine can change its policy."


class Preset(NamedTuple):
    name: str
    title: str


class PolicyChoice(NamedTuple):
    presets: tuple[Preset, ...] = ()
    in_use: str | None = None
    """None when the file is the owner's own work."""
    writable: bool = True


def read_choice(policy_file: Path) -> PolicyChoice:
    presets, in_use = _presets(policy_file, version_of(policy_file))
    return PolicyChoice(presets, in_use, is_writable(policy_file))


def version_of(path: Path) -> tuple[int, ...]:
    """Differs after any change to the file."""
    with suppress(OSError):
        found = path.stat()
        return found.st_ino, found.st_size, found.st_ctime_ns, found.st_mtime_ns
    return ()


def is_writable(policy_file: Path) -> bool:
    """A change replaces the file, so its folder counts too."""
    folder = next(parent for parent in policy_file.absolute().parents if os.path.exists(parent))
    return all(os.access(path, os.W_OK) for path in (policy_file, folder) if os.path.exists(path))


@contextmanager
def changing(policy_file: Path) -> Iterator[None]:
    if not is_writable(policy_file):
        raise UserError(READ_ONLY)
    try:
        yield
    except OSError as failure:
        raise UserError(f"Cannot write {policy_file}: {failure.strerror}.") from None


def choose_preset(preset: Preset, policy_file: Path) -> tuple[str, ...]:
    """Returns what the owner should be told."""
    with changing(policy_file):
        return policy_presets.use_preset(preset.name, policy_file)


@lru_cache(maxsize=1)
def _presets(policy_file: Path, _version: tuple[int, ...]) -> tuple[tuple[Preset, ...], str | None]:
    presets = tuple(Preset(name, policy_presets.preset_title(name)) for name in policy_presets.preset_names())
    with suppress(UserError, OSError):
        return presets, policy_presets.preset_in_use(policy_file)
    return presets, None
