"""The shipped policy files, and putting one in place as the owner's."""

from itertools import count
from pathlib import Path

from idlepool import durable, shipped
from idlepool.errors import UserError

DEFAULT_PRESET = "desktop"


def preset_file(name: str) -> Path:
    presets = {path.stem: path for path in sorted(shipped.policy_folder().glob("*.conf"))}
    if name.lower() not in presets:
        raise UserError(f"there is no preset named {name!r}", fix=f"Choose one of: {', '.join(presets)}.")
    return presets[name.lower()]


def preset_summary(name: str) -> str:
    """A preset's first line says in one sentence what it does."""
    return preset_file(name).read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")


def create_if_absent(policy_file: Path) -> None:
    if not policy_file.exists():
        use_preset(DEFAULT_PRESET, policy_file)


def use_preset(name: str, policy_file: Path) -> Path | None:
    """Returns where the file that was there is kept, if it differed. No earlier backup is overwritten."""
    content = preset_file(name).read_bytes()
    durable.private_folder(policy_file.parent)
    backup = None
    if policy_file.exists() and (earlier := policy_file.read_bytes()) != content:
        candidates = (policy_file.with_name(f"{policy_file.name}.{number}.bak") for number in count(1))
        backup = next(path for path in candidates if not path.exists() or path.read_bytes() == earlier)
        durable.write_file(backup, earlier)
    durable.write_file(policy_file, content)
    return backup
